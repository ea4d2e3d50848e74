// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s

// CHECK-LABEL: func @a_dynamic_size_leaves_its_branch_hidden_from_iree
// CHECK:       %[[Y:.+]] = scf.if
// CHECK:         arith.negf
// CHECK:         func.call @opaque_zero
// CHECK:         tensor.reshape
// CHECK:       return %[[Y]]
func.func @a_dynamic_size_leaves_its_branch_hidden_from_iree(%pred: !torch.vtensor<[],i1>, %x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.operator "torch.higher_order.cond"(%pred) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[?],f32> {
    %negated = torch.aten.neg %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
    torch.operator_terminator %negated : !torch.vtensor<[?],f32>
  }, {
    torch.operator_terminator %x : !torch.vtensor<[?],f32>
  }
  return %y : !torch.vtensor<[?],f32>
}
