// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s

// CHECK-LABEL: func @computed_table_is_read_through_a_reshape
// CHECK:       %[[ROWS:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x8x12xf32>)
// CHECK:       %[[RESHAPED:.+]] = tensor.reshape %[[ROWS]]
// CHECK:       %[[VIEW:.+]] = tensor.collapse_shape %[[RESHAPED]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x4x12xf32>)
// CHECK:         tensor.extract %[[VIEW]]
// CHECK:       return %[[Y]]
func.func @computed_table_is_read_through_a_reshape(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,12],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 0.5, 1.5]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      {torch.onnx.mode = "cubic", torch.onnx.antialias = 1 : si64}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,3,4,12],f32>
  return %y : !torch.vtensor<[1,3,4,12],f32>
}
