// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @identity_leaves_no_trace
// CHECK-NEXT:  return %arg0 :
func.func @identity_leaves_no_trace(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Identity"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @unsigned_integers_convert_without_sign
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0 : tensor<?xi8>)
// CHECK:         arith.uitofp %{{.+}} : i8 to f32
// CHECK:       return %[[Y]] :
func.func @unsigned_integers_convert_without_sign(%x: !torch.vtensor<[?],ui8>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Cast"(%x) {torch.onnx.to = 1 : si64} : (!torch.vtensor<[?],ui8>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @nan_is_true
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[Y:.+]] = arith.cmpf une, %{{.+}}, %[[ZERO]] :
// CHECK:       linalg.yield %[[Y]] : i1
func.func @nan_is_true(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Cast"(%x) {torch.onnx.to = 9 : si64} : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @cast_like_reads_only_a_type
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0 : tensor<4xf32>)
// CHECK:         arith.truncf %{{.+}} : f32 to f16
// CHECK:       return %[[Y]] : tensor<4xf16>
func.func @cast_like_reads_only_a_type(%x: !torch.vtensor<[4],f32>, %like: !torch.vtensor<[7],f16>)
    -> !torch.vtensor<[4],f16> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.CastLike"(%x, %like)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[7],f16>) -> !torch.vtensor<[4],f16>
  return %y : !torch.vtensor<[4],f16>
}

// -----

// CHECK-LABEL: func @bit_cast_keeps_the_bits
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK-NEXT:    %[[BITS:.+]] = arith.bitcast %[[X]] : f32 to i32
// CHECK-NEXT:    linalg.yield %[[BITS]] :
func.func @bit_cast_keeps_the_bits(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si32>
    attributes {torch.onnx_meta.opset_version = 26 : si64} {
  %y = torch.operator "onnx.BitCast"(%x) {torch.onnx.to = 6 : si64}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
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

func.func @bit_cast_keeps_the_width(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si64>
    attributes {torch.onnx_meta.opset_version = 26 : si64} {
  // expected-error @below {{f32 and si64 differ in width}}
  %y = torch.operator "onnx.BitCast"(%x) {torch.onnx.to = 7 : si64} : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

func.func @cast_to_strings(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{to names the element type 8, which is not supported}}
  %y = torch.operator "onnx.Cast"(%x) {torch.onnx.to = 8 : si64} : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
