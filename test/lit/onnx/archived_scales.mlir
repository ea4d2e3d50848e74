// RUN: torchlin-opt %s --allow-unregistered-dialect --convert-torch-to-linalg=guards=false --mlir-print-local-scope | FileCheck %s

// A scale from an archive is checked, and the layer goes from bytes to bytes as with a constant.
// CHECK-LABEL: func @main
// CHECK-NOT:   xf32>
// CHECK:       "reduction"]} ins(%arg0, {{.*}} : tensor<4x16xi8>, tensor<16x8xi8>) outs({{.*}} : tensor<4x8xi32>)
// CHECK:       cf.assert {{.*}}is not positive
// CHECK-NOT:   xf32>
// CHECK:       return {{.*}} : tensor<4x8xi8>
ml_program.global private @s(#flow.parameter.named<"s"> : tensor<f32>) : tensor<f32>
ml_program.global private @w(#flow.parameter.named<"w"> : tensor<16x8xi8>) : tensor<16x8xi8>
func.func @main(%x: !torch.vtensor<[4,16],ui8>) -> !torch.vtensor<[4,8],ui8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %0 = ml_program.global_load_const @s : tensor<f32>
  %1 = ml_program.global_load_const @w : tensor<16x8xi8>
  %s = torch_c.from_builtin_tensor %0 : tensor<f32> -> !torch.vtensor<[],f32>
  %w = torch_c.from_builtin_tensor %1 : tensor<16x8xi8> -> !torch.vtensor<[16,8],si8>
  %a = torch.operator "onnx.DequantizeLinear"(%x, %s) : (!torch.vtensor<[4,16],ui8>, !torch.vtensor<[],f32>) -> !torch.vtensor<[4,16],f32>
  %b = torch.operator "onnx.DequantizeLinear"(%w, %s) : (!torch.vtensor<[16,8],si8>, !torch.vtensor<[],f32>) -> !torch.vtensor<[16,8],f32>
  %p = torch.operator "onnx.MatMul"(%a, %b) : (!torch.vtensor<[4,16],f32>, !torch.vtensor<[16,8],f32>) -> !torch.vtensor<[4,8],f32>
  %y = torch.operator "onnx.QuantizeLinear"(%p, %s) : (!torch.vtensor<[4,8],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[4,8],ui8>
  return %y : !torch.vtensor<[4,8],ui8>
}
