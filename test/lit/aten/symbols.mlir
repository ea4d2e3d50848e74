// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @a_range_is_checked
// CHECK:       cf.assert {{.*}} "the size 's0' is below its least value, 2"
// CHECK:       cf.assert {{.*}} "the size 's0' is above its greatest value, 64"
// CHECK-NOT:   cf.assert
func.func @a_range_is_checked(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %n = torch.symbolic_int "s0" {min_val = 2, max_val = 64} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  %y = torch.aten.neg %x : !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  torch.bind_symbolic_shape %y, [%n], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @a_free_symbol_leaves_no_ir
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-NEXT:  return %[[X]]
func.func @a_free_symbol_leaves_no_ir(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %n = torch.symbolic_int "s0" {min_val = 0, max_val = 9223372036854775807} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  return %x : !torch.vtensor<[?],f32>
}
