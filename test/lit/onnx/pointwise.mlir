// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @unsigned_comparison
// CHECK:       arith.cmpi ult
func.func @unsigned_comparison(%a: !torch.vtensor<[4],ui32>, %b: !torch.vtensor<[],ui32>) -> !torch.vtensor<[4],i1>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Less"(%a, %b) : (!torch.vtensor<[4],ui32>, !torch.vtensor<[],ui32>) -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @a_cast_weight_stays_a_constant
// CHECK-NEXT:  %[[WIDE:.+]] = arith.constant dense<[1.500000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT:  return %[[WIDE]]
func.func @a_cast_weight_stays_a_constant() -> !torch.vtensor<[2],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<[1.5, 2.0]> : tensor<2xf16>} : () -> !torch.vtensor<[2],f16>
  %y = torch.operator "onnx.Cast"(%w) {torch.onnx.to = 1 : si64} : (!torch.vtensor<[2],f16>) -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @float8_is_stored_as_bytes
// CHECK-SAME:    -> (tensor<4xi8> {torchlin.dtype = "float8_e4m3fn"})
// CHECK:       arith.bitcast {{.*}} : f32 to i32
// CHECK:       arith.trunci {{.*}} : i32 to i8
func.func @float8_is_stored_as_bytes(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f8E4M3FN>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Cast"(%x) {torch.onnx.to = 17 : si64} : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f8E4M3FN>
  return %y : !torch.vtensor<[4],f8E4M3FN>
}

// -----

// CHECK:       ml_program.global private mutable @[[DRAWS:[a-z_]+]](0 : i64)
// CHECK-LABEL: func @each_draw_is_counted
// CHECK:       %[[OLD:.+]] = ml_program.global_load @[[DRAWS]]
// CHECK:       %[[NEW:.+]] = arith.addi %[[OLD]]
// CHECK:       ml_program.global_store @[[DRAWS]] = %[[NEW]]
func.func @each_draw_is_counted() -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RandomUniform"() {torch.onnx.shape = [5 : si64]} : () -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

func.func @bit_cast_keeps_the_width(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si64>
    attributes {torch.onnx_meta.opset_version = 26 : si64} {
  // expected-error @below {{f32 and si64 differ in width}}
  %y = torch.operator "onnx.BitCast"(%x) {torch.onnx.to = 7 : si64} : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}
