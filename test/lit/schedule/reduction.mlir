// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s

// CHECK-LABEL: // layer_norm:
// CHECK-NEXT:  reduce output_0:f32[?,100] <- input_0, input_1 ? tasks + reduce add
// CHECK-NEXT:  weights:
func.func @layer_norm(%x: !torch.vtensor<[?,100],f32>, %s: !torch.vtensor<[100],f32>)
    -> !torch.vtensor<[?,100],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LayerNormalization"(%x, %s, %s)
      : (!torch.vtensor<[?,100],f32>, !torch.vtensor<[100],f32>, !torch.vtensor<[100],f32>) -> !torch.vtensor<[?,100],f32>
  return %y : !torch.vtensor<[?,100],f32>
}

// -----

// CHECK-LABEL: // softmax:
// CHECK-NEXT:  reduce output_0:f32[5,?] <- input_0 ? tasks + reduce max, sub, exp, reduce add, div
// CHECK-NEXT:  weights:
func.func @softmax(%x: !torch.vtensor<[5,?],f32>)
    -> !torch.vtensor<[5,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Softmax"(%x)
      : (!torch.vtensor<[5,?],f32>) -> !torch.vtensor<[5,?],f32>
  return %y : !torch.vtensor<[5,?],f32>
}
