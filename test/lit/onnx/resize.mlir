// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @doubling_is_a_broadcast
// CHECK-NOT:   tensor.extract %
// CHECK:       %[[COPIES:.+]] = linalg.generic {{.*}} tensor<1x3x8x2x8x2xf32>
// CHECK-NOT:   tensor.extract %
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[COPIES]]
// CHECK:       return %[[Y]]
func.func @doubling_is_a_broadcast(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,16,16],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 2.0, 2.0]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,3,16,16],f32>
  return %y : !torch.vtensor<[1,3,16,16],f32>
}

// -----

// CHECK-LABEL: func @nearest_cells_are_a_constant_table
// CHECK:       %[[CELLS:.+]] = arith.constant dense<[0, 2, 4, 6]>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[CELLS]]
// CHECK:         tensor.extract
// CHECK:       return %[[Y]]
func.func @nearest_cells_are_a_constant_table(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,8,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 1.0, 0.5]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,3,8,4],f32>
  return %y : !torch.vtensor<[1,3,8,4],f32>
}

// -----

// CHECK-LABEL: func @linear_filters_one_axis_at_a_time
// CHECK:       %[[ROWS:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x8x12xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x4x12xf32>)
// CHECK:         tensor.extract %[[ROWS]][
// CHECK:       return %[[Y]]
func.func @linear_filters_one_axis_at_a_time(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,12],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 0.5, 1.5]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      {torch.onnx.mode = "linear"}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,3,4,12],f32>
  return %y : !torch.vtensor<[1,3,4,12],f32>
}

// -----

// CHECK-LABEL: func @aligned_corners_keep_both_ends
// CHECK:       %[[CELLS:.+]] = arith.constant dense<[0, 4, 7]>
// CHECK:       linalg.generic {{.*}}ins(%[[CELLS]] :
// CHECK:         tensor.extract %arg0[
func.func @aligned_corners_keep_both_ends(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[3]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes)
      {torch.onnx.coordinate_transformation_mode = "align_corners", torch.onnx.nearest_mode = "ceil"}
      : (!torch.vtensor<[8],f32>, !torch.none, !torch.none, !torch.vtensor<[1],si64>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @aspect_ratio_may_be_kept
// CHECK-DAG:   %[[ROWS:.+]] = arith.constant dense<[0, 2, 4, 6]>
// CHECK-DAG:   %[[COLUMNS:.+]] = arith.constant dense<[0, 2]>
// CHECK:       linalg.generic {{.*}}ins(%[[ROWS]], %[[COLUMNS]] {{.*}}outs(%{{.+}} : tensor<4x2xf32>)
func.func @aspect_ratio_may_be_kept(%x: !torch.vtensor<[8,4],f32>) -> !torch.vtensor<[4,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[4, 4]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes) {torch.onnx.keep_aspect_ratio_policy = "not_larger"}
      : (!torch.vtensor<[8,4],f32>, !torch.none, !torch.none, !torch.vtensor<[2],si64>) -> !torch.vtensor<[4,2],f32>
  return %y : !torch.vtensor<[4,2],f32>
}

// -----

// CHECK-LABEL: func @run_time_scales_are_checked
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 :
// CHECK:       %[[SCALE:.+]] = tensor.extract %arg1[
// CHECK:       cf.assert %{{.+}}, "a scale is not positive, or too large"
// CHECK:       cf.assert %{{.+}}, "an empty axis cannot be resized"
// CHECK:       %[[CELLS:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?xi64>)
// CHECK:         %[[CENTRE:.+]] = arith.addf %{{.+}}, %[[HALF]] :
// CHECK:         %[[SCALED:.+]] = arith.divf %[[CENTRE]], %[[SCALE]] :
// CHECK:         arith.subf %[[SCALED]], %[[HALF]] :
// CHECK:         math.floor
// CHECK:       linalg.generic {{.*}}ins(%[[CELLS]] :
// CHECK:         tensor.extract %arg0[
func.func @run_time_scales_are_checked(%x: !torch.vtensor<[?],f32>, %scales: !torch.vtensor<[1],f32>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.Resize"(%x, %none, %scales) {torch.onnx.nearest_mode = "floor"}
      : (!torch.vtensor<[?],f32>, !torch.none, !torch.vtensor<[1],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// The sources are 2, 4 and 6, and the axis ends at 4.
// CHECK-LABEL: func @crop_fills_what_is_outside
// CHECK-DAG:   %[[FILLER:.+]] = arith.constant 9.000000e+00 :
// CHECK-DAG:   %[[LAST:.+]] = arith.constant 4.000000e+00 :
// CHECK-DAG:   %[[CELLS:.+]] = arith.constant dense<[2, 4, 4]>
// CHECK:       %[[READ:.+]] = linalg.generic {{.*}}ins(%[[CELLS]] :
// CHECK:       %[[OUTSIDE:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3xi1>)
// CHECK:         arith.cmpf ogt, %{{.+}}, %[[LAST]] :
// CHECK:       linalg.generic {{.*}}ins(%[[READ]], %[[OUTSIDE]] :
// CHECK-NEXT:  ^bb0(%[[KEPT:[^:]+]]: f32, %[[OUT:[^:]+]]: i1
// CHECK:         arith.select %[[OUT]], %[[FILLER]], %[[KEPT]] :
func.func @crop_fills_what_is_outside(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %roi = torch.vtensor.literal(dense<[0.5, 1.5]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[3]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Resize"(%x, %roi, %none, %sizes)
      {torch.onnx.coordinate_transformation_mode = "tf_crop_and_resize", torch.onnx.extrapolation_value = 9.0 : f32}
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[2],f32>, !torch.none, !torch.vtensor<[1],si64>)
      -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @upsample_rounds_down_from_the_corner
// CHECK:       %[[CELLS:.+]] = arith.constant dense<[0, 0, 1, 2, 2, 3]>
// CHECK:       linalg.generic {{.*}}ins(%[[CELLS]] :
// CHECK:         tensor.extract %arg0[
func.func @upsample_rounds_down_from_the_corner(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[6],f32>
    attributes {torch.onnx_meta.opset_version = 9 : si64} {
  %scales = torch.vtensor.literal(dense<[1.5]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  %y = torch.operator "onnx.Upsample"(%x, %scales)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[1],f32>) -> !torch.vtensor<[6],f32>
  return %y : !torch.vtensor<[6],f32>
}

// -----

// A tap of weight 0 is not multiplied, so that an infinite neighbour gives no NaN.
// CHECK-LABEL: func @linear_sums_two_taps_weighted_by_distance
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<4x2xf32>)
// CHECK:         %[[DISTANCE:.+]] = math.absf
// CHECK:         arith.subf %[[ONE]], %[[DISTANCE]] :
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<4xf32>)
// CHECK:         %[[WEIGHT:.+]] = tensor.extract %[[WEIGHTS]][
// CHECK:         %[[UNUSED:.+]] = arith.cmpf oeq, %[[WEIGHT]], %[[ZERO]] :
// CHECK:         %[[CELL:.+]] = tensor.extract %arg0[
// CHECK:         %[[USED:.+]] = arith.select %[[UNUSED]], %[[ZERO]], %[[CELL]] :
// CHECK:         arith.mulf %[[USED]], %[[WEIGHT]] :
func.func @linear_sums_two_taps_weighted_by_distance(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[4]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes) {torch.onnx.mode = "linear"}
      : (!torch.vtensor<[2],f32>, !torch.none, !torch.none, !torch.vtensor<[1],si64>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @scales_for_too_few_axes(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,16,16],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<2.0> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  // expected-error @below {{either scales or sizes must be given, for 4 axes}}
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[2],f32>) -> !torch.vtensor<[1,3,16,16],f32>
  return %y : !torch.vtensor<[1,3,16,16],f32>
}

// -----

func.func @unknown_mode(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,16,16],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 2.0, 2.0]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  // expected-error @below {{the mode 'area' is not known}}
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      {torch.onnx.mode = "area"}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,3,16,16],f32>
  return %y : !torch.vtensor<[1,3,16,16],f32>
}

// -----

func.func @unknown_rounding(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[2.0]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  // expected-error @below {{the rounding 'even' is not known}}
  %y = torch.operator "onnx.Resize"(%x, %none, %scales) {torch.onnx.nearest_mode = "even"}
      : (!torch.vtensor<[4],f32>, !torch.none, !torch.vtensor<[1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_policy(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[2]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{keep_aspect_ratio_policy is 'fit'}}
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes) {torch.onnx.keep_aspect_ratio_policy = "fit"}
      : (!torch.vtensor<[4],f32>, !torch.none, !torch.none, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @repeated_axis(%x: !torch.vtensor<[4,4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[2, 2]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{an axis is repeated}}
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes) {torch.onnx.axes = [0 : si64, 0 : si64]}
      : (!torch.vtensor<[4,4],f32>, !torch.none, !torch.none, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @scale_of_zero(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[0.0]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  // expected-error @below {{a scale is not positive}}
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      : (!torch.vtensor<[4],f32>, !torch.none, !torch.vtensor<[1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @negative_size(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %sizes = torch.vtensor.literal(dense<[-2]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{a size is negative}}
  %y = torch.operator "onnx.Resize"(%x, %none, %none, %sizes)
      : (!torch.vtensor<[4],f32>, !torch.none, !torch.none, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @cubic_upsample(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 9 : si64} {
  %scales = torch.vtensor.literal(dense<[2.0]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  // expected-error @below {{the mode 'cubic' is not known}}
  %y = torch.operator "onnx.Upsample"(%x, %scales) {torch.onnx.mode = "cubic"}
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
