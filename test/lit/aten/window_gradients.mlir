// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @bias_gradient_sums_all_but_the_channels
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<2x4x6xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1)>
// CHECK-SAME:      ins(%[[GRAD]] : {{.*}}) outs(%[[ZEROS]] : tensor<4xf32>)
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SO_FAR]], %[[GRAD_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @bias_gradient_sums_all_but_the_channels(
    %grad: !torch.vtensor<[2,4,6],f32>, %x: !torch.vtensor<[2,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>)
    -> !torch.vtensor<[4],f32> {
  %int4 = torch.constant.int 4
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %list_false_false_true = torch.prim.ListConstruct %false, %false, %true : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %y:3 = torch.aten.convolution_backward %grad, %x, %w, %list_4, %list_1, %list_0, %list_1, %false, %list_0, %int1, %list_false_false_true
      : !torch.vtensor<[2,4,6],f32>, !torch.vtensor<[2,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int, !torch.list<bool>
      -> !torch.vtensor<[2,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.vtensor<[4],f32>
  return %y#2 : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @weight_gradient_convolves_the_input_with_the_gradient
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<2x4x6xf32>, %[[X:[^:]+]]: tensor<2x3x8xf32>
// CHECK:       %[[INPUTS:.+]] = tensor.expand_shape %[[X]] {{\[}}[0, 1], [2], [3]] {{.*}} into tensor<2x1x3x8xf32>
// CHECK:       %[[SLOPES:.+]] = tensor.expand_shape %[[GRAD]] {{\[}}[0, 1], [2], [3]] {{.*}} into tensor<2x1x4x6xf32>
// CHECK:       %[[SUMS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d0, d2, d3 + d5)>
// CHECK-SAME:      affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d0, d1, d5)>
// CHECK-SAME:      affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>
// CHECK-SAME:      ins(%[[INPUTS]], %[[SLOPES]] : {{.*}}) outs({{.*}} : tensor<1x4x3x3xf32>)
// CHECK-NEXT:  ^bb0(%[[INPUTS_I:[^:]+]]: f32, %[[SLOPES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[INPUTS_I]], %[[SLOPES_I]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SO_FAR]], %[[PRODUCT]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[SUMS]] {{\[}}[0, 1], [2], [3]]
// CHECK:       return %[[Y]] :
func.func @weight_gradient_convolves_the_input_with_the_gradient(
    %grad: !torch.vtensor<[2,4,6],f32>, %x: !torch.vtensor<[2,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>)
    -> !torch.vtensor<[4,3,3],f32> {
  %int4 = torch.constant.int 4
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %list_false_true_false = torch.prim.ListConstruct %false, %true, %false : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %y:3 = torch.aten.convolution_backward %grad, %x, %w, %list_4, %list_1, %list_0, %list_1, %false, %list_0, %int1, %list_false_true_false
      : !torch.vtensor<[2,4,6],f32>, !torch.vtensor<[2,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int, !torch.list<bool>
      -> !torch.vtensor<[2,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.vtensor<[4],f32>
  return %y#1 : !torch.vtensor<[4,3,3],f32>
}

// -----

// CHECK-LABEL: func @average_gradient_is_shared_among_the_cells
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<1x3x2x2xf32>
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK:       %[[SHARES:.+]] = linalg.generic {{.*}} ins(%[[GRAD]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32
// CHECK:         arith.divf %[[GRAD_I]], %[[FOUR]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x4x4xf32>)
// CHECK:             %[[SHARE:.+]] = tensor.extract %[[SHARES]][%[[ZERO_INDEX]], %{{.+}}]
// CHECK:             %[[TERM:.+]] = arith.select %{{.+}}, %[[SHARE]], %[[ZERO_F32]] : f32
// CHECK:             arith.addf %{{.+}}, %[[TERM]] : f32
// CHECK:       return %[[Y]] :
func.func @average_gradient_is_shared_among_the_cells(
    %grad: !torch.vtensor<[1,3,2,2],f32>, %x: !torch.vtensor<[1,3,4,4],f32>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.avg_pool2d_backward %grad, %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %none
      : !torch.vtensor<[1,3,2,2],f32>, !torch.vtensor<[1,3,4,4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[1,3,4,4],f32>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

// CHECK-LABEL: func @adaptive_gradient_is_divided_by_the_cell_size
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<?x3x2x2xf32>
// CHECK:       %[[SHARES:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[ELEMENT:[^:]+]]: i64, %[[ELEMENT2:[^:]+]]: i64
// CHECK:         %[[CELLS:.+]] = arith.muli %[[ELEMENT]], %[[ELEMENT2]] : i64
// CHECK:         %[[COUNT:.+]] = arith.sitofp %[[CELLS]] : i64 to f32
// CHECK:         arith.divf %[[GRAD_I]], %[[COUNT]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?x3x4x6xf32>)
// CHECK:         %[[SHARE:.+]] = tensor.extract %[[SHARES]][%{{.+}}]
// CHECK-NEXT:    linalg.yield %[[SHARE]] : f32
// CHECK:       return %[[Y]] :
func.func @adaptive_gradient_is_divided_by_the_cell_size(
    %grad: !torch.vtensor<[?,3,2,2],f32>, %x: !torch.vtensor<[?,3,4,6],f32>) -> !torch.vtensor<[?,3,4,6],f32> {
  %y = torch.aten._adaptive_avg_pool2d_backward %grad, %x
      : !torch.vtensor<[?,3,2,2],f32>, !torch.vtensor<[?,3,4,6],f32> -> !torch.vtensor<[?,3,4,6],f32>
  return %y : !torch.vtensor<[?,3,4,6],f32>
}

// -----

// CHECK-LABEL: func @maximum_gradient_adds_up_at_the_indices
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<1x3x2x2xf32>, %{{[^:]+}}: tensor<1x3x4x4xf32>, %[[AT:[^:]+]]: tensor<1x3x2x2xi64>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK:         %[[WINNER:.+]] = tensor.extract %[[AT]]
// CHECK:         arith.cmpi eq, %[[WINNER]]
// CHECK:         %[[SLOPE:.+]] = tensor.extract %[[GRAD]]
// CHECK:         arith.select %{{.+}}, %[[SLOPE]]
// CHECK:       return %[[Y]] :
func.func @maximum_gradient_adds_up_at_the_indices(
    %grad: !torch.vtensor<[1,3,2,2],f32>, %x: !torch.vtensor<[1,3,4,4],f32>, %at: !torch.vtensor<[1,3,2,2],si64>)
    -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.max_pool2d_with_indices_backward %grad, %x, %list_2_2, %list_2_2, %list_0_0, %list_1_1, %false, %at
      : !torch.vtensor<[1,3,2,2],f32>, !torch.vtensor<[1,3,4,4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.vtensor<[1,3,2,2],si64>
      -> !torch.vtensor<[1,3,4,4],f32>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

// CHECK-LABEL: func @nearest_gradient_adds_up_in_each_source
// CHECK:       %[[SOURCES:.+]] = arith.constant dense<{{.*}}[0, 0, 1, 1, 2, 2, 3, 3]]]> : tensor<1x1x8xi64>
// CHECK:       call @scatter(%{{.+}}, %[[SOURCES]], %arg0)
// CHECK:       return {{.*}} : tensor<1x3x4xf32>
// CHECK:       combiner = "sum"
func.func @nearest_gradient_adds_up_in_each_source(%grad: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,4],f32> {
  %int8 = torch.constant.int 8
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %list_8 = torch.prim.ListConstruct %int8 : (!torch.int) -> !torch.list<int>
  %list_1_3_4 = torch.prim.ListConstruct %int1, %int3, %int4 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.upsample_nearest1d_backward"(%grad, %list_8, %list_1_3_4, %none)
      : (!torch.vtensor<[1,3,8],f32>, !torch.list<int>, !torch.list<int>, !torch.none) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}

// -----

func.func @gradient_of_another_pool(%grad: !torch.vtensor<[1,3,3,3],f32>, %x: !torch.vtensor<[1,3,4,4],f32>) {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{the sizes of the gradient and of the pool's result differ}}
  %y = torch.aten.avg_pool2d_backward %grad, %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %none
      : !torch.vtensor<[1,3,3,3],f32>, !torch.vtensor<[1,3,4,4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[1,3,4,4],f32>
  return
}

// -----

// CHECK-LABEL: func @linear_gradient_hands_each_tap_its_share
// CHECK:       -> tensor<1x3x8x2xf32>
// CHECK:         arith.addf
// CHECK:       return {{.*}} : tensor<1x3x4xf32>
func.func @linear_gradient_hands_each_tap_its_share(%grad: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,4],f32> {
  %int8 = torch.constant.int 8
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %int4 = torch.constant.int 4
  %false = torch.constant.bool false
  %none = torch.constant.none
  %output = torch.prim.ListConstruct %int8 : (!torch.int) -> !torch.list<int>
  %input = torch.prim.ListConstruct %int1, %int3, %int4 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.upsample_linear1d_backward"(%grad, %output, %input, %false, %none)
      : (!torch.vtensor<[1,3,8],f32>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.none) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}
