// Passes as flags, with one dash or two, or in a pipeline at any depth.
// RUN: torchlin-opt %s -convert-torch-to-linalg -canonicalize | FileCheck %s
// RUN: torchlin-opt --pass-pipeline='builtin.module(func.func(cse, convert-torch-to-linalg{allow-non-finites=true}), canonicalize{max-iterations=2})' < %s | FileCheck %s

// Bytecode out and in again.
// RUN: torchlin-opt %s --torch-backend-to-linalg-on-tensors-backend-pipeline --emit-bytecode -o %t.mlirbc
// RUN: torchlin-opt %t.mlirbc | FileCheck %s

// RUN: torchlin-opt %s --convert-torch-to-linalg --mlir-print-local-scope --mlir-print-debuginfo --mlir-print-ir-after-all --mlir-timing -o %t.mlir 2>&1 | FileCheck %s --check-prefix=DUMP

// CHECK-LABEL: func @product(%arg0: tensor<2x4xf32>, %arg1: tensor<4x5xf32>) -> tensor<2x5xf32>
// CHECK:       linalg.matmul

// DUMP: IR Dump After convert-torch-to-linalg
// DUMP: linalg.matmul {{.*}} loc("{{.*}}command_line.mlir":19:8)
// DUMP: Execution time report
// DUMP: convert-torch-to-linalg
func.func @product(%a: !torch.vtensor<[2,4],f32>, %b: !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[2,5],f32> attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %b) : (!torch.vtensor<[2,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[2,5],f32>
  return %y : !torch.vtensor<[2,5],f32>
}
