// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @each_layer_is_one_grouped_product_of_two_rows_a_token
// CHECK:       call @grouped_matmul{{.*}}(tensor<6x8xf32>, tensor<4x8x16xf32>, tensor<4xi64>) -> tensor<6x16xf32>
// CHECK:       call @grouped_matmul{{.*}}(tensor<6x16xf32>, tensor<4x16x8xf32>, tensor<4xi64>) -> tensor<6x8xf32>
func.func @each_layer_is_one_grouped_product_of_two_rows_a_token(
    %x: !torch.vtensor<[3,8],f32>, %router: !torch.vtensor<[3,4],f32>, %up: !torch.vtensor<[4,16,8],f32>, %down: !torch.vtensor<[4,8,16],f32>)
    -> !torch.vtensor<[3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.MoE"(%x, %router, %up, %none, %down)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.k = 2 : si64}
      : (!torch.vtensor<[3,8],f32>, !torch.vtensor<[3,4],f32>, !torch.vtensor<[4,16,8],f32>, !torch.none, !torch.vtensor<[4,8,16],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @accuracy_level_4_lets_the_back_end_round
// CHECK:       arith.shr
// CHECK:       func private @grouped_matmul{{.*}}may_round
func.func @accuracy_level_4_lets_the_back_end_round(
    %x: !torch.vtensor<[3,8],f32>, %router: !torch.vtensor<[3,4],f32>, %codes: !torch.vtensor<[4,8,4],ui8>, %scales: !torch.vtensor<[4,8],f32>)
    -> !torch.vtensor<[3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.QMoE"(%x, %router, %codes, %scales, %none, %codes, %scales)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.accuracy_level = 4 : si64}
      : (!torch.vtensor<[3,8],f32>, !torch.vtensor<[3,4],f32>, !torch.vtensor<[4,8,4],ui8>, !torch.vtensor<[4,8],f32>, !torch.none, !torch.vtensor<[4,8,4],ui8>, !torch.vtensor<[4,8],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}
