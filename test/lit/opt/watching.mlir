// RUN: torchlin-opt %s --cse --canonicalize --mlir-print-ir-before=cse --mlir-print-ir-after=canonicalize,convert-torch-to-linalg -o %t 2>&1 | FileCheck %s --check-prefix=CHOSEN
// CHOSEN:     IR Dump Before cse
// CHOSEN:     torch.constant.int 7
// CHOSEN-NOT: IR Dump {{After cse|Before canonicalize}}
// CHOSEN:     IR Dump After canonicalize
// CHOSEN-NOT: torch.constant.int 7

// RUN: torchlin-opt %s --canonicalize --cse --mlir-print-ir-after-all --mlir-print-ir-after-change -o %t 2>&1 | FileCheck %s --check-prefix=CHANGED
// CHANGED:     IR Dump After canonicalize
// CHANGED-NOT: IR Dump

// What a failed conversion prints is the IR that it was given.
// RUN: not torchlin-opt %s --cse --convert-torch-to-linalg --mlir-print-ir-after-failure 2>&1 | FileCheck %s --check-prefix=FAILED
// FAILED-NOT: IR Dump After cse
// FAILED:     IR Dump After convert-torch-to-linalg Failed
// FAILED:     func @f(%arg0: !torch.vtensor<[2],f32>)
// FAILED:     torch.aten.neg %arg0
// FAILED:     error: mylib.unknown on f32[2]: no pattern for this op
!t = !torch.vtensor<[2],f32>
func.func @f(%x: !t) -> !t {
  %unused = torch.constant.int 7
  %n = torch.aten.neg %x : !t -> !t
  %y = torch.operator "torch.mylib.unknown"(%n) : (!t) -> !t
  return %y : !t
}
