// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @nearest_sample_is_zero_outside
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x5x9xf32>, %[[GRID:[^:]+]]: tensor<?x2x2x2xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[ONE_F32:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[ONE_INDEX:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       cf.assert %{{.+}}, "the batch sizes of the input and the grid differ"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?x3x2x2xf32>)
// CHECK:         %[[V:.+]] = tensor.extract %[[GRID]][%{{.+}}, %[[ONE_INDEX]]]
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[V]], %[[ONE_F32]] : f32
// CHECK:         %[[UNIT:.+]] = arith.divf %[[SHIFTED]], %[[TWO]] : f32
// CHECK:         %[[DOWN:.+]] = arith.mulf %[[UNIT]], %[[FOUR]] : f32
// CHECK:         tensor.extract %[[GRID]][%{{.+}}, %[[ZERO_INDEX]]]
// CHECK:         %[[ROW:.+]] = math.roundeven %[[DOWN]] : f32
// CHECK:         %[[NOT_ABOVE:.+]] = arith.cmpf oge, %[[ROW]], %[[ZERO_F32]] : f32
// CHECK:         %[[NOT_BELOW:.+]] = arith.cmpf olt, %[[ROW]], %[[FIVE]] : f32
// CHECK:         %[[ROW_INSIDE:.+]] = arith.andi %[[NOT_ABOVE]], %[[NOT_BELOW]] : i1
// CHECK:         %[[INSIDE:.+]] = arith.andi %[[ROW_INSIDE]], %{{.+}} : i1
// CHECK:         %[[CELL:.+]] = tensor.extract %[[X]][%{{.+}}]
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[INSIDE]], %[[CELL]], %[[ZERO_F32]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @nearest_sample_is_zero_outside(
    %x: !torch.vtensor<[?,3,5,9],f32>, %grid: !torch.vtensor<[?,2,2,2],f32>) -> !torch.vtensor<[?,3,2,2],f32> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %y = torch.aten.grid_sampler %x, %grid, %int1, %int0, %true
      : !torch.vtensor<[?,3,5,9],f32>, !torch.vtensor<[?,2,2,2],f32>, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[?,3,2,2],f32>
  return %y : !torch.vtensor<[?,3,2,2],f32>
}

// -----

// CHECK-LABEL: func @affine_grid_multiplies_by_theta
// CHECK-SAME:    %[[THETA:[^:]+]]: tensor<1x2x3xf32>
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[TWO_F32:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[TWO_INDEX:.+]] = arith.constant 2 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x5x2xf32>)
// CHECK:         %[[COORDINATE:.+]] = linalg.index 3
// CHECK:         %[[OFFSET:.+]] = tensor.extract %[[THETA]][%[[ZERO]], %[[COORDINATE]], %[[TWO_INDEX]]]
// CHECK:         %[[V:.+]] = arith.divf %{{.+}}, %[[TWO_F32]] : f32
// CHECK:         %[[BY_V:.+]] = tensor.extract %[[THETA]][%[[ZERO]], %[[COORDINATE]], %[[ONE]]]
// CHECK:         %[[DOWN:.+]] = arith.mulf %[[BY_V]], %[[V]] : f32
// CHECK:         %[[PARTIAL:.+]] = arith.addf %[[OFFSET]], %[[DOWN]] : f32
// CHECK:         %[[U:.+]] = arith.divf %{{.+}}, %[[FOUR]] : f32
// CHECK:         %[[BY_U:.+]] = tensor.extract %[[THETA]][%[[ZERO]], %[[COORDINATE]], %[[ZERO]]]
// CHECK:         %[[ACROSS:.+]] = arith.mulf %[[BY_U]], %[[U]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[PARTIAL]], %[[ACROSS]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @affine_grid_multiplies_by_theta(%theta: !torch.vtensor<[1,2,3],f32>) -> !torch.vtensor<[1,3,5,2],f32> {
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %int5 = torch.constant.int 5
  %true = torch.constant.bool true
  %list_1_1_3_5 = torch.prim.ListConstruct %int1, %int1, %int3, %int5 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.affine_grid_generator"(%theta, %list_1_1_3_5, %true)
      : (!torch.vtensor<[1,2,3],f32>, !torch.list<int>, !torch.bool) -> !torch.vtensor<[1,3,5,2],f32>
  return %y : !torch.vtensor<[1,3,5,2],f32>
}

// -----

// CHECK-LABEL: func @roi_align_averages_its_samples
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 2"
// CHECK:       %[[SUMS:.+]] = call @pool_regions(%arg0, {{.*}}tensor<4x2x4xi64>, tensor<4x2x4xf32>, tensor<4x2xi64>) -> tensor<4x3x2x2xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.divf %{{.+}}, %[[FOUR]] : f32
// CHECK:       return %[[Y]] :
// CHECK:       func private @pool_regions({{.*}} attributes {combiner = "sum"
// CHECK:         arith.addf
func.func @roi_align_averages_its_samples(
    %x: !torch.vtensor<[2,3,8,8],f32>, %rois: !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[4,3,2,2],f32> {
  %float0.5 = torch.constant.float 0.5
  %int2 = torch.constant.int 2
  %true = torch.constant.bool true
  %y = torch.torchvision.roi_align %x, %rois, %float0.5, %int2, %int2, %int2, %true
      : !torch.vtensor<[2,3,8,8],f32>, !torch.vtensor<[4,5],f32>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[4,3,2,2],f32>
  return %y : !torch.vtensor<[4,3,2,2],f32>
}

// -----

// CHECK-LABEL: func @roi_pool_takes_the_maximum_of_each_bin
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 2"
// CHECK:       %[[Y:.+]] = call @pool_regions(%arg0, {{.*}} -> tensor<4x3x2x2xf32>
// CHECK:       return %[[Y]] :
// CHECK:       func private @pool_regions({{.*}} attributes {combiner = "max"
// CHECK:         scf.for
// CHECK:           arith.maximumf
func.func @roi_pool_takes_the_maximum_of_each_bin(
    %x: !torch.vtensor<[2,3,8,8],f32>, %rois: !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[4,3,2,2],f32> {
  %float0.5 = torch.constant.float 0.5
  %int2 = torch.constant.int 2
  %y:2 = torch.torchvision.roi_pool %x, %rois, %float0.5, %int2, %int2
      : !torch.vtensor<[2,3,8,8],f32>, !torch.vtensor<[4,5],f32>, !torch.float, !torch.int, !torch.int
      -> !torch.vtensor<[4,3,2,2],f32>, !torch.vtensor<[4,3,2,2],si32>
  return %y#0 : !torch.vtensor<[4,3,2,2],f32>
}

// -----

// CHECK-LABEL: func @deformed_convolution_multiplies_sampled_columns
// CHECK-SAME:    %{{[^:]+}}: tensor<1x3x4x4xf32>, %[[W:[^:]+]]: tensor<5x3x2x2xf32>, %{{[^:]+}}: tensor<1x8x3x3xf32>, %[[MASK:[^:]+]]: tensor<1x4x3x3xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SAMPLES:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x2x2x3x3xf32>)
// CHECK:         %[[SCALE:.+]] = tensor.extract %[[MASK]][%[[ZERO]], %{{.+}}]
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %{{.+}}, %[[SCALE]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       %[[COLUMNS:.+]] = tensor.collapse_shape %[[SAMPLES]] {{\[}}[0], [1, 2, 3], [4], [5]]
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[W]] {{\[}}[0], [1, 2, 3]]
// CHECK:       %[[FILTERS:.+]] = tensor.expand_shape %[[FLAT]] {{\[}}[0], [1, 2, 3]] {{.*}} into tensor<5x12x1x1xf32>
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[COLUMNS]], %[[FILTERS]] : {{.*}}) outs({{.*}} : tensor<1x5x3x3xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32, %[[ELEMENT:[^:]+]]: f32
// CHECK:         arith.addf %[[SUMS_I]], %[[ELEMENT]] : f32
// CHECK:       return %[[Y]] :
func.func @deformed_convolution_multiplies_sampled_columns(
    %x: !torch.vtensor<[1,3,4,4],f32>, %w: !torch.vtensor<[5,3,2,2],f32>, %offsets: !torch.vtensor<[1,8,3,3],f32>,
    %mask: !torch.vtensor<[1,4,3,3],f32>, %bias: !torch.vtensor<[5],f32>)
    -> !torch.vtensor<[1,5,3,3],f32> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %y = torch.torchvision.deform_conv2d %x, %w, %offsets, %mask, %bias, %int1, %int1, %int0, %int0, %int1, %int1, %int1, %int1, %true
      : !torch.vtensor<[1,3,4,4],f32>, !torch.vtensor<[5,3,2,2],f32>, !torch.vtensor<[1,8,3,3],f32>, !torch.vtensor<[1,4,3,3],f32>, !torch.vtensor<[5],f32>, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[1,5,3,3],f32>
  return %y : !torch.vtensor<[1,5,3,3],f32>
}

// -----

func.func @unknown_interpolation(%x: !torch.vtensor<[1,3,5,5],f32>, %grid: !torch.vtensor<[1,2,2,2],f32>) {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  // expected-error @below {{the interpolation mode 3 or the padding mode 0 is not known}}
  %y = torch.aten.grid_sampler %x, %grid, %int3, %int0, %true
      : !torch.vtensor<[1,3,5,5],f32>, !torch.vtensor<[1,2,2,2],f32>, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[1,3,2,2],f32>
  return
}

// -----

func.func @regions_without_an_image_index(%x: !torch.vtensor<[2,3,8,8],f32>, %rois: !torch.vtensor<[4,4],f32>) {
  %float0.5 = torch.constant.float 0.5
  %int2 = torch.constant.int 2
  %true = torch.constant.bool true
  // expected-error @below {{the columns of the regions and their expected number differ}}
  %y = torch.torchvision.roi_align %x, %rois, %float0.5, %int2, %int2, %int2, %true
      : !torch.vtensor<[2,3,8,8],f32>, !torch.vtensor<[4,4],f32>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[4,3,2,2],f32>
  return
}
