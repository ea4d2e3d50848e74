// A pipeline that bufferizes gets no guards for IREE.
// RUN: torchlin-opt %s --convert-torch-to-linalg --one-shot-bufferize="bufferize-function-boundaries" | FileCheck %s

// CHECK-LABEL: func @main(%arg0: memref<?x?xf32
// CHECK-NOT:   {{tensor<|torch\.}}
!t = !torch.vtensor<[?,?],f32>
func.func @main(%x: !t) -> !t {
  %d = torch.constant.int 1
  %n = torch.constant.none
  %y = torch.aten.cumsum %x, %d, %n : !t, !torch.int, !torch.none -> !t
  return %y : !t
}
