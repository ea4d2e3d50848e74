// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @q8_0_is_a_half_scale_times_signed_bytes
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<2x34xi8>
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<2x32xf32>)
// CHECK:         %[[BLOCK:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         tensor.extract %[[BLOCKS]][%[[BLOCK]], %c0]
// CHECK:         tensor.extract %[[BLOCKS]][%[[BLOCK]], %c1]
// CHECK:         %[[SCALE:.+]] = arith.extf %{{.+}} : f16 to f32
// CHECK:         %[[AT:.+]] = arith.addi %[[J]], %c2 :
// CHECK:         tensor.extract %[[BLOCKS]][%[[BLOCK]], %[[AT]]]
// CHECK:         %[[NUMBER:.+]] = arith.sitofp %{{.+}} : i8 to f32
// CHECK:         arith.mulf %[[SCALE]], %[[NUMBER]] :
func.func @q8_0_is_a_half_scale_times_signed_bytes(%x: !torch.vtensor<[68],ui8>) -> !torch.vtensor<[64],f32>
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  %y = torch.operator "onnx.DequantizePacked"(%x) {torch.onnx.format = "gguf:q8_0", torch.onnx.shape = [64 : si64]}
      : (!torch.vtensor<[68],ui8>) -> !torch.vtensor<[64],f32>
  return %y : !torch.vtensor<[64],f32>
}

// -----

// The first 16 elements of a block are the low nibbles, and the others the high ones.
// CHECK-LABEL: func @q4_0_has_nibbles_about_eight
// CHECK:       tensor.expand_shape %arg0 {{.*}}into tensor<2x18xi8>
// CHECK:       %[[J:.+]] = linalg.index 1
// CHECK:       %[[SCALE:.+]] = arith.extf %{{.+}} : f16 to f32
// CHECK:       arith.remui %[[J]], %c16 :
// CHECK:       %[[HALF:.+]] = arith.divui %[[J]], %c16 :
// CHECK:       arith.muli %[[HALF]], %c4 :
// CHECK:       %[[NIBBLE:.+]] = arith.andi %{{.+}}, %c15_i32
// CHECK:       %[[CENTRED:.+]] = arith.subi %[[NIBBLE]], %c8_i32
// CHECK:       %[[NUMBER:.+]] = arith.sitofp %[[CENTRED]] :
// CHECK:       arith.mulf %[[SCALE]], %[[NUMBER]] :
func.func @q4_0_has_nibbles_about_eight(%x: !torch.vtensor<[36],ui8>) -> !torch.vtensor<[2,32],f32>
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  %y = torch.operator "onnx.DequantizePacked"(%x)
      {torch.onnx.format = "gguf:q4_0", torch.onnx.shape = [2 : si64, 32 : si64]}
      : (!torch.vtensor<[36],ui8>) -> !torch.vtensor<[2,32],f32>
  return %y : !torch.vtensor<[2,32],f32>
}

// -----

func.func @unknown_format(%x: !torch.vtensor<[18],ui8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  // expected-error @below {{the format 'gguf:q9' is not supported}}
  %y = torch.operator "onnx.DequantizePacked"(%x) {torch.onnx.format = "gguf:q9", torch.onnx.shape = [32 : si64]}
      : (!torch.vtensor<[18],ui8>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @part_of_a_block(%x: !torch.vtensor<[18],ui8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  // expected-error @below {{a shape whose last size is a multiple of 32}}
  %y = torch.operator "onnx.DequantizePacked"(%x) {torch.onnx.format = "gguf:q4_0", torch.onnx.shape = [30 : si64]}
      : (!torch.vtensor<[18],ui8>) -> !torch.vtensor
  return %y : !torch.vtensor
}
