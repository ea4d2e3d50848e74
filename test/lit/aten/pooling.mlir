// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @unused_indices_cost_nothing
// CHECK:       %[[MAX:.+]] = linalg.pooling_nchw_max
// CHECK-NEXT:  return %[[MAX]]
func.func @unused_indices_cost_nothing(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y, %indices = torch.aten.max_pool2d_with_indices %x, %list_2_2, %list_2_2, %list_0_0, %list_1_1, %false
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool
      -> !torch.vtensor<[1,3,4,4],f32>, !torch.vtensor<[1,3,4,4],si64>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

// CHECK-LABEL: func @half_average_sums_in_f32
// CHECK:       %[[SUMS:.+]] = linalg.pooling_nchw_sum {{.*}} -> tensor<1x3x4x4xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.truncf
// CHECK:       return %[[MEAN]]
func.func @half_average_sums_in_f32(%x: !torch.vtensor<[1,3,8,8],f16>) -> !torch.vtensor<[1,3,4,4],f16> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool2d %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %none
      : !torch.vtensor<[1,3,8,8],f16>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[1,3,4,4],f16>
  return %y : !torch.vtensor<[1,3,4,4],f16>
}

// -----

// CHECK-LABEL: func @even_adaptive_pool_is_a_plain_pool
// CHECK:       linalg.pooling_nchw_sum {{.*}} strides = dense<[4, 2]>
func.func @even_adaptive_pool_is_a_plain_pool(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,2,4],f32> {
  %int2 = torch.constant.int 2
  %int4 = torch.constant.int 4
  %list_2_4 = torch.prim.ListConstruct %int2, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool2d %x, %list_2_4
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>
      -> !torch.vtensor<[1,3,2,4],f32>
  return %y : !torch.vtensor<[1,3,2,4],f32>
}

// -----

// CHECK-LABEL: func @maximum_pads_with_minus_infinity
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x8x8xf32>
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]] low[0, 0, 1, 1] high[0, 0, 0, 0]
// CHECK:         tensor.yield %[[MINUS_INF]] : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[MINUS_INF]] : {{.*}}) outs({{.*}} : tensor<?x3x4x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.pooling_nchw_max {dilations = dense<1> {{.*}} strides = dense<2>{{.*}}} ins(%[[PADDED]], %{{.+}} : {{.*}}) outs(%[[START]] : tensor<?x3x4x4xf32>)
// CHECK:       return %[[Y]] :
func.func @maximum_pads_with_minus_infinity(%x: !torch.vtensor<[?,3,8,8],f32>) -> !torch.vtensor<[?,3,4,4],f32> {
  %int3 = torch.constant.int 3
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %list_3_3 = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.max_pool2d %x, %list_3_3, %list_2_2, %list_1_1, %list_1_1, %false
      : !torch.vtensor<[?,3,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool
      -> !torch.vtensor<[?,3,4,4],f32>
  return %y : !torch.vtensor<[?,3,4,4],f32>
}

// -----

// CHECK-LABEL: func @missing_stride_is_the_kernel_and_the_divisor_is_kept
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x8x9xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.pooling_nchw_sum {dilations = dense<1> {{.*}} strides = dense<[2, 3]>{{.*}}} ins(%[[X]], %{{.+}} : {{.*}}) outs({{.*}} : tensor<1x3x4x3xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[SUMS_I]], %[[FIVE]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @missing_stride_is_the_kernel_and_the_divisor_is_kept(
    %x: !torch.vtensor<[1,3,8,9],f32>) -> !torch.vtensor<[1,3,4,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %int5 = torch.constant.int 5
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.avg_pool2d %x, %list_2_3, %empty, %list_0_0, %false, %true, %int5
      : !torch.vtensor<[1,3,8,9],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.int
      -> !torch.vtensor<[1,3,4,3],f32>
  return %y : !torch.vtensor<[1,3,4,3],f32>
}

// -----

// CHECK-LABEL: func @adaptive_maximum_of_even_cells_is_a_plain_pool
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x8x8xf32>
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[MINUS_INF]] : {{.*}}) outs({{.*}} : tensor<1x3x2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.pooling_nchw_max {dilations = dense<1> {{.*}} strides = dense<[4, 2]>{{.*}}} ins(%[[X]], %{{.+}} : {{.*}}) outs(%[[START]] : tensor<1x3x2x4xf32>)
// CHECK:       return %[[Y]] :
func.func @adaptive_maximum_of_even_cells_is_a_plain_pool(
    %x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,2,4],f32> {
  %int2 = torch.constant.int 2
  %int4 = torch.constant.int 4
  %list_2_4 = torch.prim.ListConstruct %int2, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y:2 = torch.aten.adaptive_max_pool2d %x, %list_2_4
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int> -> !torch.vtensor<[1,3,2,4],f32>, !torch.vtensor<[1,3,2,4],si64>
  return %y#0 : !torch.vtensor<[1,3,2,4],f32>
}

// -----

// CHECK-LABEL: func @fractional_windows_start_where_the_samples_say
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x1x8x8xf32>, %[[SAMPLES:[^:]+]]: tensor<1x1x2xf32>
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[PHASES:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x1x2xf32>)
// CHECK:         %[[OTHER:.+]] = arith.subi %[[ONE]], %{{.+}} : index
// CHECK:         tensor.extract %[[SAMPLES]][%[[ZERO]], %[[ZERO]], %[[OTHER]]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x1x3x3xf32>)
// CHECK:         %[[ROW:.+]] = linalg.index 2
// CHECK:         %[[PHASE:.+]] = tensor.extract %[[PHASES]][%[[ZERO]], %[[ZERO]], %[[ZERO]]]
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[ROW]] :
// CHECK:         %[[POSITION:.+]] = arith.sitofp %[[CAST]] : i64 to f32
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[PHASE]], %[[POSITION]] : f32
// CHECK:         arith.mulf %[[SHIFTED]], %[[THREE]] : f32
// CHECK:             %[[CELL:.+]] = tensor.extract %[[X]][%[[ZERO]], %[[ZERO]], %{{.+}}]
// CHECK:             arith.maximumf %{{.+}}, %[[CELL]] : f32
// CHECK:       return %[[Y]] :
func.func @fractional_windows_start_where_the_samples_say(
    %x: !torch.vtensor<[1,1,8,8],f32>, %samples: !torch.vtensor<[1,1,2],f32>) -> !torch.vtensor<[1,1,3,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_3_3 = torch.prim.ListConstruct %int3, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %y:2 = torch.operator "torch.aten.fractional_max_pool2d"(%x, %list_2_2, %list_3_3, %samples)
      : (!torch.vtensor<[1,1,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.vtensor<[1,1,2],f32>)
      -> (!torch.vtensor<[1,1,3,3],f32>, !torch.vtensor<[1,1,3,3],si64>)
  return %y#0 : !torch.vtensor<[1,1,3,3],f32>
}

// -----

// CHECK-LABEL: func @unpool_checks_its_indices_against_the_plane
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x2x2xf32>, %[[AT:[^:]+]]: tensor<1x3x2x2xi64>
// CHECK:       tensor.collapse_shape %[[AT]] {{\[}}[0], [1], [2, 3]]
// CHECK:       tensor.collapse_shape %[[X]] {{\[}}[0], [1], [2, 3]]
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 16"
// CHECK:       %[[Y:.+]] = tensor.expand_shape %{{.+}} {{\[}}[0], [1], [2, 3]] {{.*}} into tensor<1x3x4x4xf32>
// CHECK:       return %[[Y]] :
func.func @unpool_checks_its_indices_against_the_plane(
    %x: !torch.vtensor<[1,3,2,2],f32>, %at: !torch.vtensor<[1,3,2,2],si64>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int4 = torch.constant.int 4
  %list_4_4 = torch.prim.ListConstruct %int4, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.max_unpool2d %x, %at, %list_4_4
      : !torch.vtensor<[1,3,2,2],f32>, !torch.vtensor<[1,3,2,2],si64>, !torch.list<int> -> !torch.vtensor<[1,3,4,4],f32>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

func.func @divisor_of_zero(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  // expected-error @below {{the divisor is 0}}
  %y = torch.aten.avg_pool2d %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %int0
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.int
      -> !torch.vtensor<[1,3,4,4],f32>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

func.func @output_size_for_other_axes(%x: !torch.vtensor<[1,3,8,8],f32>) {
  %int2 = torch.constant.int 2
  %list_2_2_2 = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{output_size has 3 entries, for 2 spatial axes}}
  %y = torch.aten.adaptive_avg_pool2d %x, %list_2_2_2
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int> -> !torch.vtensor<[1,3,2,2],f32>
  return
}

// -----

// CHECK-LABEL: func @average_in_three_dimensions_is_a_named_op
// CHECK:       %[[LAST:.+]] = linalg.transpose {{.*}} permutation = [0, 2, 3, 4, 1]
// CHECK:       %[[SUMS:.+]] = linalg.pooling_ndhwc_sum {{.*}} ins(%[[LAST]],
// CHECK:       linalg.transpose ins(%[[SUMS]] {{.*}} permutation = [0, 4, 1, 2, 3]
func.func @average_in_three_dimensions_is_a_named_op(%x: !torch.vtensor<[2,3,4,6,8],f32>) -> !torch.vtensor<[2,3,2,3,4],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %false = torch.constant.bool false
  %none = torch.constant.none
  %twos = torch.prim.ListConstruct %int2, %int2, %int2 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %zeros = torch.prim.ListConstruct %int0, %int0, %int0 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.avg_pool3d %x, %twos, %twos, %zeros, %false, %false, %none
      : !torch.vtensor<[2,3,4,6,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[2,3,2,3,4],f32>
  return %y : !torch.vtensor<[2,3,2,3,4],f32>
}
