// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @image_of_each_region_is_checked
// CHECK:       cf.assert %{{.+}}, "an index is out of range
// CHECK:       call @pool_regions(%arg0, {{.*}} -> tensor<5x3x1x1xf32>
func.func @image_of_each_region_is_checked(%x: !torch.vtensor<[1,3,8,8],f32>, %boxes: !torch.vtensor<[5,4],f32>, %images: !torch.vtensor<[5],si64>) -> !torch.vtensor<[5,3,1,1],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RoiAlign"(%x, %boxes, %images)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[5,4],f32>, !torch.vtensor<[5],si64>) -> !torch.vtensor<[5,3,1,1],f32>
  return %y : !torch.vtensor<[5,3,1,1],f32>
}

// -----

// CHECK-LABEL: func @nearest_point_rounds_to_even_and_is_zero_outside
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK-DAG:   %[[LAST:.+]] = arith.constant 8.000000e+00 :
// CHECK-DAG:   %[[SIZE:.+]] = arith.constant 9.000000e+00 :
// CHECK:       %[[POINT:.+]] = tensor.extract %arg1[
// CHECK:       arith.addf %[[POINT]], %[[ONE]] :
// CHECK:       %[[PLACE:.+]] = arith.mulf %{{.+}}, %[[LAST]] :
// CHECK:       math.roundeven %[[PLACE]] :
// CHECK:       %[[FROM_START:.+]] = arith.cmpf oge, %[[CELL:[a-z0-9_]+]], %[[ZERO]] :
// CHECK:       %[[BEFORE_END:.+]] = arith.cmpf olt, %[[CELL]], %[[SIZE]] :
// CHECK:       %[[INSIDE:.+]] = arith.andi %[[FROM_START]], %[[BEFORE_END]] :
// CHECK:       %[[READ:.+]] = tensor.extract %arg0[
// CHECK:       arith.select %[[INSIDE]], %[[READ]], %[[ZERO]] :
func.func @nearest_point_rounds_to_even_and_is_zero_outside(%x: !torch.vtensor<[1,3,9],f32>,
    %grid: !torch.vtensor<[1,5,1],f32>) -> !torch.vtensor<[1,3,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GridSample"(%x, %grid) {torch.onnx.mode = "nearest", torch.onnx.align_corners = 1 : si64}
      : (!torch.vtensor<[1,3,9],f32>, !torch.vtensor<[1,5,1],f32>) -> !torch.vtensor<[1,3,5],f32>
  return %y : !torch.vtensor<[1,3,5],f32>
}

// -----

// Row i of 4 is at (2 i - 3) / 4. Theta's columns are for x, y and 1.
// CHECK-LABEL: func @affine_grid_maps_the_centres_of_cells
// CHECK-DAG:   %[[ROWS:.+]] = arith.constant 4.000000e+00 :
// CHECK-DAG:   %[[COLUMNS:.+]] = arith.constant 2.000000e+00 :
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<1x4x2x2xf32>)
// CHECK:         %[[PART:.+]] = linalg.index 3
// CHECK:         tensor.extract %arg0[%{{.+}}, %[[PART]], %c2]
// CHECK:         arith.addi %{{.+}}, %c-3 :
// CHECK:         %[[Y:.+]] = arith.divf %{{.+}}, %[[ROWS]] :
// CHECK:         %[[BY_Y:.+]] = tensor.extract %arg0[%{{.+}}, %[[PART]], %c1]
// CHECK:         arith.mulf %[[BY_Y]], %[[Y]] :
// CHECK:         %[[X:.+]] = arith.divf %{{.+}}, %[[COLUMNS]] :
// CHECK:         %[[BY_X:.+]] = tensor.extract %arg0[%{{.+}}, %[[PART]], %c0]
// CHECK:         arith.mulf %[[BY_X]], %[[X]] :
func.func @affine_grid_maps_the_centres_of_cells(%theta: !torch.vtensor<[1,2,3],f32>) -> !torch.vtensor<[1,4,2,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %size = torch.vtensor.literal(dense<[1, 3, 4, 2]> : tensor<4xsi64>) : !torch.vtensor<[4],si64>
  %y = torch.operator "onnx.AffineGrid"(%theta, %size)
      : (!torch.vtensor<[1,2,3],f32>, !torch.vtensor<[4],si64>) -> !torch.vtensor<[1,4,2,2],f32>
  return %y : !torch.vtensor<[1,4,2,2],f32>
}

// -----

// The first column names the image. An empty bin gives 0.
// CHECK-LABEL: func @region_maximum_scales_its_boxes
// CHECK-DAG:   %[[SCALE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       tensor.extract_slice %arg1[0, 1] [5, 4]
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 1"
// CHECK:         arith.mulf %{{.+}}, %[[SCALE]] :
// CHECK:       call @pool_regions(%arg0,
// CHECK:       func private @pool_regions(
// CHECK:         %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:         %[[TERM:.+]] = arith.select %{{.+}}, %{{.+}}, %[[ZERO]] :
// CHECK:         arith.maximumf %{{.+}}, %[[TERM]] :
func.func @region_maximum_scales_its_boxes(%x: !torch.vtensor<[1,3,8,8],f32>, %regions: !torch.vtensor<[5,5],f32>)
    -> !torch.vtensor<[5,3,2,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxRoiPool"(%x, %regions)
      {torch.onnx.pooled_shape = [2 : si64, 2 : si64], torch.onnx.spatial_scale = 0.25 : f32}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[5,5],f32>) -> !torch.vtensor<[5,3,2,2],f32>
  return %y : !torch.vtensor<[5,3,2,2],f32>
}

// -----

func.func @grid_with_three_coordinates_for_an_image(%x: !torch.vtensor<[1,3,8,8],f32>, %grid: !torch.vtensor<[1,2,2,3],f32>) -> !torch.vtensor<[1,3,2,2],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{the coordinates of a point and the spatial axes differ: 3 and 2}}
  %y = torch.operator "onnx.GridSample"(%x, %grid)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[1,2,2,3],f32>) -> !torch.vtensor<[1,3,2,2],f32>
  return %y : !torch.vtensor<[1,3,2,2],f32>
}

// -----

func.func @unknown_interpolation(%x: !torch.vtensor<[1,3,9],f32>, %grid: !torch.vtensor<[1,5,1],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the mode 'area' is not known}}
  %y = torch.operator "onnx.GridSample"(%x, %grid) {torch.onnx.mode = "area"}
      : (!torch.vtensor<[1,3,9],f32>, !torch.vtensor<[1,5,1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_pooling_of_regions(%x: !torch.vtensor<[1,3,8,8],f32>, %boxes: !torch.vtensor<[5,4],f32>,
    %images: !torch.vtensor<[5],si64>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the mode 'min' is not known}}
  %y = torch.operator "onnx.RoiAlign"(%x, %boxes, %images) {torch.onnx.mode = "min"}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[5,4],f32>, !torch.vtensor<[5],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}
