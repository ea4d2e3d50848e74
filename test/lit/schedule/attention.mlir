// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s

// Neither the scores nor the transposed keys are ever a tensor.
// CHECK-LABEL: func.func @attention
// CHECK:       entry_points = [@attention_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @attention(%q: !torch.vtensor<[2,?,32],f32>)
    -> !torch.vtensor<[2,?,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %t = torch.operator "onnx.Transpose"(%q) {torch.onnx.perm = [0 : si64, 2 : si64, 1 : si64]}
      : (!torch.vtensor<[2,?,32],f32>) -> !torch.vtensor<[2,32,?],f32>
  %s = torch.operator "onnx.MatMul"(%q, %t)
      : (!torch.vtensor<[2,?,32],f32>, !torch.vtensor<[2,32,?],f32>) -> !torch.vtensor<[2,?,?],f32>
  %p = torch.operator "onnx.Softmax"(%s)
      : (!torch.vtensor<[2,?,?],f32>) -> !torch.vtensor<[2,?,?],f32>
  %y = torch.operator "onnx.MatMul"(%p, %q)
      : (!torch.vtensor<[2,?,?],f32>, !torch.vtensor<[2,?,32],f32>) -> !torch.vtensor<[2,?,32],f32>
  return %y : !torch.vtensor<[2,?,32],f32>
}
