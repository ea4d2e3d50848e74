// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// Nothing is sorted.
// CHECK-LABEL: // add_rows:
// CHECK-NOT:   general
// CHECK:       scatter {{.*}} sum
// CHECK-NOT:   general
func.func @add_rows(%x: !torch.vtensor<[100,32],f32>, %i: !torch.vtensor<[?,1],si64>, %u: !torch.vtensor<[?,32],f32>)
    -> !torch.vtensor<[100,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %e = torch.operator "onnx.Exp"(%u) : (!torch.vtensor<[?,32],f32>) -> !torch.vtensor<[?,32],f32>
  %y = torch.operator "onnx.ScatterND"(%x, %i, %e) {torch.onnx.reduction = "add"}
      : (!torch.vtensor<[100,32],f32>, !torch.vtensor<[?,1],si64>, !torch.vtensor<[?,32],f32>) -> !torch.vtensor<[100,32],f32>
  return %y : !torch.vtensor<[100,32],f32>
}
