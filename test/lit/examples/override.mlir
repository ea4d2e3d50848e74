// RUN: torchlin-opt %s --load-patterns %root/examples/override.py --convert-torch-to-linalg | FileCheck %s --check-prefix=USER
// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s --check-prefix=BUILT-IN

// USER:         arith.constant -1.702
// BUILT-IN:     func @gelu
// BUILT-IN-NOT: arith.constant -1.702
func.func @gelu(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %none = torch.constant.str "none"
  %y = torch.aten.gelu %x, %none : !torch.vtensor<[8],f32>, !torch.str -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}
