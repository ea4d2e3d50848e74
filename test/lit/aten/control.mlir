// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @cond_runs_only_one_branch
// CHECK-SAME:    %[[PRED:.+]]: tensor<i1>, %[[X:.+]]: tensor<4xf32>
// CHECK:       %[[TRUTH:.+]] = tensor.extract %[[PRED]][]
// CHECK:       %[[Y:.+]] = scf.if %[[TRUTH]]
// CHECK:         arith.negf
// CHECK:       } else {
// CHECK-NEXT:    scf.yield %[[X]]
// CHECK:       return %[[Y]]
func.func @cond_runs_only_one_branch(%pred: !torch.vtensor<[],i1>, %x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.operator "torch.higher_order.cond"(%pred) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[4],f32> {
    %negated = torch.aten.neg %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
    torch.operator_terminator %negated : !torch.vtensor<[4],f32>
  }, {
    torch.operator_terminator %x : !torch.vtensor<[4],f32>
  }
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @a_dynamic_size_leaves_its_branch_hidden_from_iree
// CHECK:       %[[Y:.+]] = scf.if
// CHECK:         arith.negf
// CHECK:         func.call @opaque_zero
// CHECK:         tensor.extract_slice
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

// -----

// CHECK-LABEL: func @loop_carries_its_tensor
// CHECK:       %[[LOOP:.+]]:{{[0-9]}} = scf.while
// CHECK:         scf.condition
// CHECK:         arith.negf
// CHECK:       return %[[LOOP]]#
func.func @loop_carries_its_tensor(%steps: !torch.int, %x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %true = torch.constant.bool true
  %y = torch.prim.Loop %steps, %true, init(%x) {
  ^bb0(%step: !torch.int, %carried: !torch.vtensor<[4],f32>):
    %negated = torch.aten.neg %carried : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
    torch.prim.Loop.condition %true, iter(%negated : !torch.vtensor<[4],f32>)
  } : (!torch.int, !torch.bool, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @mutation_of_a_local_tensor_becomes_values
// CHECK-SAME:    %[[X:.+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK:         arith.negf
// CHECK:       return %[[Y]]
func.func @mutation_of_a_local_tensor_becomes_values(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %local = torch.copy.to_tensor %x : !torch.tensor<[4],f32>
  %same = torch.aten.neg_ %local : !torch.tensor<[4],f32> -> !torch.tensor<[4],f32>
  %y = torch.copy.to_vtensor %local : !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @mutation_of_an_input_is_refused(%x: !torch.tensor<[4],f32>, %new: !torch.vtensor<[4],f32>) {
  // expected-error @below {{the IR changes a tensor that outlives the call}}
  torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[4],f32>, !torch.tensor<[4],f32>
  return
}
