// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s
// CHECK: arith.maximumf
func.func @relu(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.relu %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}
