// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @tensor_keeps_its_type
// CHECK-SAME:  torchlin.dtype = "uint8"
// CHECK-NEXT:  %[[Y:.+]] = arith.constant dense<[1, 2]> : tensor<2xi8>
// CHECK-NEXT:  return %[[Y]] :
func.func @tensor_keeps_its_type() -> !torch.vtensor<[2],ui8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Constant"() {torch.onnx.value = dense<[1, 2]> : tensor<2xui8>}
      : () -> !torch.vtensor<[2],ui8>
  return %y : !torch.vtensor<[2],ui8>
}

// -----

// CHECK-LABEL: func @one_float_has_rank_zero
// CHECK-NEXT:  %[[Y:.+]] = arith.constant dense<1.500000e+00> : tensor<f32>
// CHECK-NEXT:  return %[[Y]] :
func.func @one_float_has_rank_zero() -> !torch.vtensor<[],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Constant"() {torch.onnx.value_float = 1.5 : f32} : () -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @list_of_integers_is_i64
// CHECK-NEXT:  %[[Y:.+]] = arith.constant dense<[3, 4]> : tensor<2xi64>
// CHECK-NEXT:  return %[[Y]] :
func.func @list_of_integers_is_i64() -> !torch.vtensor<[2],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Constant"() {torch.onnx.value_ints = [3 : si64, 4 : si64]} : () -> !torch.vtensor<[2],si64>
  return %y : !torch.vtensor<[2],si64>
}

// -----

func.func @constant_without_a_value() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it has no value}}
  %y = torch.operator "onnx.Constant"() : () -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @constant_string() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the attribute value_string is not supported}}
  %y = torch.operator "onnx.Constant"() {torch.onnx.value_string = "a"} : () -> !torch.vtensor
  return %y : !torch.vtensor
}
