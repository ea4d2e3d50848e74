// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s

// CHECK-LABEL: func.func @layer_norm
// CHECK:       entry_points = [@reduce_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @layer_norm(%x: !torch.vtensor<[?,100],f32>, %s: !torch.vtensor<[100],f32>)
    -> !torch.vtensor<[?,100],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LayerNormalization"(%x, %s, %s)
      : (!torch.vtensor<[?,100],f32>, !torch.vtensor<[100],f32>, !torch.vtensor<[100],f32>) -> !torch.vtensor<[?,100],f32>
  return %y : !torch.vtensor<[?,100],f32>
}

// -----

// CHECK-LABEL: func.func @softmax
// CHECK:       entry_points = [@reduce_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @softmax(%x: !torch.vtensor<[5,?],f32>)
    -> !torch.vtensor<[5,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Softmax"(%x)
      : (!torch.vtensor<[5,?],f32>) -> !torch.vtensor<[5,?],f32>
  return %y : !torch.vtensor<[5,?],f32>
}
