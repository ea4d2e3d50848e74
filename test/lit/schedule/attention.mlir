// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s

// Neither the scores nor the transposed keys are ever a tensor.
// CHECK-LABEL: // attention:
// CHECK-NEXT:  attention output_0:f32[2,?,32] <- input_0 prefill fma 6x64
// CHECK-NEXT:  weights:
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

// -----

// One query reads each key once for its group of heads, and a prompt passes over hidden keys.
// CHECK-LABEL: // decoder:
// CHECK:       attention {{.*}} fma 6x64 skips hidden keys
// CHECK-NEXT:  attention {{.*}} decode heads in 3s
// CHECK-NEXT:  attention {{.*}} joins blocks
func.func @decoder(%q: !torch.vtensor<[1,6,?,32],f32>, %kv: !torch.vtensor<[1,2,?,32],f32>)
    -> !torch.vtensor<[1,6,?,32],f32> attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %y = torch.operator "onnx.Attention"(%q, %kv, %kv) {torch.onnx.is_causal = 1 : si64}
      : (!torch.vtensor<[1,6,?,32],f32>, !torch.vtensor<[1,2,?,32],f32>, !torch.vtensor<[1,2,?,32],f32>)
      -> !torch.vtensor<[1,6,?,32],f32>
  return %y : !torch.vtensor<[1,6,?,32],f32>
}
