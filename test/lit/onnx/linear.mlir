// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file | FileCheck %s

// CHECK-LABEL: func @half_matmul_accumulates_in_f32
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}} -> tensor<?x5xf32>
// CHECK:       %[[HALF:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.truncf
// CHECK:       return %[[HALF]]
func.func @half_matmul_accumulates_in_f32(%a: !torch.vtensor<[?,4],f16>, %b: !torch.vtensor<[4,5],f16>) -> !torch.vtensor<[?,5],f16>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %b) : (!torch.vtensor<[?,4],f16>, !torch.vtensor<[4,5],f16>) -> !torch.vtensor<[?,5],f16>
  return %y : !torch.vtensor<[?,5],f16>
}
