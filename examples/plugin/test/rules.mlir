// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @soft_clip
// CHECK:       linalg.generic
// CHECK:         arith.divf
// CHECK-NEXT:    math.tanh
// CHECK-NEXT:    arith.mulf
!t = !torch.vtensor<[?,4],f32>
func.func @soft_clip(%x: !t) -> !t {
  %limit = torch.constant.float 3.0
  %y = torch.operator "torch.example.soft_clip"(%x, %limit) : (!t, !torch.float) -> !t
  return %y : !t
}

// -----

!t = !torch.vtensor<[4],f32>
func.func @no_limit(%x: !t) -> !t {
  %limit = torch.constant.float 0.0
  // expected-error @below {{the limit must be positive}}
  %y = torch.operator "torch.example.soft_clip"(%x, %limit) : (!t, !torch.float) -> !t
  return %y : !t
}
