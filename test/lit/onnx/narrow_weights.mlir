// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @bytes_are_unpacked_and_scaled_in_one_op
// CHECK-SAME:    %[[A:.+]]: tensor<?x64xf32>, %[[BYTES:.+]]: tensor<8x2x16xi8> {{.*}}, %[[SCALES:.+]]: tensor<8x2xf32>
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} ins(%[[BYTES]], %[[SCALES]] {{.*}}torchlin.activation_bits = 8
// CHECK:         arith.shrsi
// CHECK:         arith.andi
// CHECK:         arith.subi
// CHECK:         arith.mulf
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %[[WEIGHTS]] {{.*}} into tensor<8x64xf32>
// CHECK:       %[[COLUMNS:.+]] = linalg.transpose ins(%[[ROWS]]
// CHECK:       linalg.matmul {{.*}}ins(%[[A]], %[[COLUMNS]]
func.func @bytes_are_unpacked_and_scaled_in_one_op(%a: !torch.vtensor<[?,64],f32>, %b: !torch.vtensor<[8,2,16],ui8>, %s: !torch.vtensor<[8,2],f32>)
    -> !torch.vtensor<[?,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.accuracy_level = 4 : si64}
      : (!torch.vtensor<[?,64],f32>, !torch.vtensor<[8,2,16],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @rows_are_gathered_while_they_are_packed
// CHECK:       tensor.extract {{.*}} : tensor<100x16xi8>
// CHECK:       -> tensor<?x16xi8>
// CHECK:       arith.shrsi
// CHECK-NOT:   tensor<100x32xf32>
// CHECK:       return {{.*}} : tensor<?x32xf32>
func.func @rows_are_gathered_while_they_are_packed(%table: !torch.vtensor<[100,16],ui8>, %ids: !torch.vtensor<[?],si64>, %s: !torch.vtensor<[100,2],f32>)
    -> !torch.vtensor<[?,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,16],ui8>, !torch.vtensor<[?],si64>, !torch.vtensor<[100,2],f32>) -> !torch.vtensor<[?,32],f32>
  return %y : !torch.vtensor<[?,32],f32>
}

// -----

func.func @three_bits(%a: !torch.vtensor<[1,64],f32>, %b: !torch.vtensor<[8,2,12],ui8>, %s: !torch.vtensor<[8,2],f32>)
    -> !torch.vtensor<[1,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{bits must be 2, 4 or 8}}
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.bits = 3 : si64}
      : (!torch.vtensor<[1,64],f32>, !torch.vtensor<[8,2,12],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}
