// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @the_residual_comes_before_the_activation
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.addf
// CHECK:       linalg.generic {{.*}} ins(%[[TOTAL]]
// CHECK:         arith.maximumf
func.func @the_residual_comes_before_the_activation(%x: !torch.vtensor<[1,2,5,5],f32>, %w: !torch.vtensor<[4,2,3,3],f32>, %z: !torch.vtensor<[1,4,3,3],f32>)
    -> !torch.vtensor<[1,4,3,3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.FusedConv"(%x, %w, %none, %z)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "Relu"}
      : (!torch.vtensor<[1,2,5,5],f32>, !torch.vtensor<[4,2,3,3],f32>, !torch.none, !torch.vtensor<[1,4,3,3],f32>) -> !torch.vtensor<[1,4,3,3],f32>
  return %y : !torch.vtensor<[1,4,3,3],f32>
}

// -----

// CHECK-LABEL: func @alpha_scales_the_product
// CHECK:       %[[RIGHT:.+]] = linalg.transpose
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}}, %[[RIGHT]] :
// CHECK:       linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.mulf
func.func @alpha_scales_the_product(%a: !torch.vtensor<[?,4],f32>, %b: !torch.vtensor<[5,4],f32>)
    -> !torch.vtensor<[?,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.FusedMatMul"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.transB = 1 : si64, torch.onnx.alpha = 0.5 : f32}
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[5,4],f32>) -> !torch.vtensor<[?,5],f32>
  return %y : !torch.vtensor<[?,5],f32>
}

// -----

func.func @missing_parameter(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],f32>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{LeakyRelu takes 1 parameters, not 0}}
  %y = torch.operator "onnx.FusedGemm"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "LeakyRelu"}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}
