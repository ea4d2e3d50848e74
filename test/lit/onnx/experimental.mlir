// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @crop_is_a_slice
// CHECK:       %[[ROWS:.+]] = tensor.extract_slice %arg0[0, 0, 2, 0] [1, 3, 5, 8]
// CHECK:       %[[Y:.+]] = tensor.extract_slice %[[ROWS]][0, 0, 0, 1] [1, 3, 5, 4]
// CHECK:       return %[[Y]]
func.func @crop_is_a_slice(%x: !torch.vtensor<[1,3,7,8],f32>) -> !torch.vtensor<[1,3,5,4],f32>
    attributes {torch.onnx_meta.opset_version = 7 : si64} {
  %y = torch.operator "onnx.Crop"(%x) {torch.onnx.border = [1 : si64, 2 : si64, 3 : si64, 0 : si64]}
      : (!torch.vtensor<[1,3,7,8],f32>) -> !torch.vtensor<[1,3,5,4],f32>
  return %y : !torch.vtensor<[1,3,5,4],f32>
}

// -----

// CHECK-LABEL: func @image_scaler_has_a_bias_for_each_channel
// CHECK:       cf.assert %{{.+}}, "the numbers of channels and of biases differ"
// CHECK:       arith.mulf
// CHECK:       arith.addf
func.func @image_scaler_has_a_bias_for_each_channel(%x: !torch.vtensor<[1,?,4,4],f32>) -> !torch.vtensor<[1,?,4,4],f32>
    attributes {torch.onnx_meta.opset_version = 7 : si64} {
  %y = torch.operator "onnx.ImageScaler"(%x) {torch.onnx.scale = 0.5 : f32, torch.onnx.bias = [1.0 : f32, 2.0 : f32]}
      : (!torch.vtensor<[1,?,4,4],f32>) -> !torch.vtensor<[1,?,4,4],f32>
  return %y : !torch.vtensor<[1,?,4,4],f32>
}
