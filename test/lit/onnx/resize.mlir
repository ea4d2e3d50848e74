// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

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
// CHECK:       %[[RESHAPED:.+]] = tensor.reshape %[[ROWS]]
// CHECK:       %[[VIEW:.+]] = tensor.collapse_shape %[[RESHAPED]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x4x12xf32>)
// CHECK:         tensor.extract %[[VIEW]]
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
