// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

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

// CHECK-LABEL: func @choice_of_numbers_is_a_select
// CHECK-SAME:    %[[CONDITION:[^:]+]]: i1, %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64
// CHECK:       %[[CHOSEN:.+]] = arith.select %[[CONDITION]], %[[A]], %[[B]] : i64
// CHECK:       return %[[CHOSEN]] : i64
func.func @choice_of_numbers_is_a_select(%condition: !torch.bool, %a: !torch.int, %b: !torch.int) -> !torch.int {
  %y = torch.operator "torch.sym_ite"(%condition, %a, %b) : (!torch.bool, !torch.int, !torch.int) -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @while_loop_tests_before_each_step
// CHECK-SAME:    %[[START:[^:]+]]: tensor<f32>, %[[LIMIT:[^:]+]]: tensor<f32>
// CHECK:       linalg.generic {{.*}} ins(%[[START]], %[[LIMIT]] :
// CHECK-NEXT:  ^bb0(%[[START_I:[^:]+]]: f32, %[[LIMIT_I:[^:]+]]: f32
// CHECK:         arith.cmpf olt, %[[START_I]], %[[LIMIT_I]] : f32
// CHECK:       scf.while
// CHECK:         scf.condition
// CHECK:       } do
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: tensor<f32>
// CHECK:         %[[SQUARE:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:    ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:           arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:         %[[AGAIN:.+]] = linalg.generic {{.*}} ins(%[[SQUARE]], %[[LIMIT]] :
// CHECK-NEXT:    ^bb0(%[[SQUARE_I:[^:]+]]: f32, %[[LIMIT_I2:[^:]+]]: f32
// CHECK:           arith.cmpf olt, %[[SQUARE_I]], %[[LIMIT_I2]] : f32
// CHECK:         tensor.extract %[[AGAIN]][]
// CHECK:       return {{.*}} : tensor<f32>
func.func @while_loop_tests_before_each_step(%start: !torch.vtensor<[],f32>, %limit: !torch.vtensor<[],f32>) -> !torch.vtensor<[],f32> {
  %y = torch.operator "torch.higher_order.while_loop"(%start) : (!torch.vtensor<[],f32>) -> !torch.vtensor<[],f32> {
  ^bb0(%x: !torch.vtensor<[],f32>):
    %below = torch.aten.lt.Tensor %x, %limit : !torch.vtensor<[],f32>, !torch.vtensor<[],f32> -> !torch.vtensor<[],i1>
    torch.operator_terminator %below : !torch.vtensor<[],i1>
  }, {
  ^bb0(%x: !torch.vtensor<[],f32>):
    %square = torch.aten.square %x : !torch.vtensor<[],f32> -> !torch.vtensor<[],f32>
    torch.operator_terminator %square : !torch.vtensor<[],f32>
  }
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @scan_stacks_what_each_step_gives
// CHECK-SAME:    %[[START:[^:]+]]: tensor<4xf32>, %[[ROWS:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[MINUS_ONE:.+]] = arith.constant -1 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[ROWS]], %[[ZERO]] :
// CHECK:       cf.assert %{{.+}}, "there is nothing to scan"
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[ROWS]][0, 0] [1, 4] [1, 1]
// CHECK:       %[[FIRST_ROW:.+]] = tensor.collapse_shape %[[SLICE]] {{\[}}[0, 1]]
// CHECK:       linalg.generic {{.*}} ins(%[[START]], %[[FIRST_ROW]] :
// CHECK-NEXT:  ^bb0(%[[START_I:[^:]+]]: f32, %[[FIRST_ROW_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[START_I]], %[[FIRST_ROW_I]] : f32
// CHECK:       %[[STEPS:.+]] = arith.addi %[[SIZE]], %[[MINUS_ONE]] : index
// CHECK:       %[[LOOP:.+]]:{{[0-9]+}} = scf.for %[[STEP:[^ ]+]] = %[[ZERO]] to %[[STEPS]]
// CHECK:         %[[ROW:.+]] = arith.addi %[[STEP]], %[[ONE]] : index
// CHECK:         %[[SLICE2:.+]] = tensor.extract_slice %[[ROWS]][%[[ROW]], 0] [1, 4] [1, 1]
// CHECK:         %[[NEXT_ROW:.+]] = tensor.collapse_shape %[[SLICE2]] {{\[}}[0, 1]]
// CHECK:         %[[NEXT:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[NEXT_ROW]] :
// CHECK-NEXT:    ^bb0(%[[ELEMENT:[^:]+]]: f32, %[[NEXT_ROW_I:[^:]+]]: f32
// CHECK:           arith.mulf %[[ELEMENT]], %[[NEXT_ROW_I]] : f32
// CHECK:         %[[PART:.+]] = tensor.expand_shape %[[NEXT]] {{\[}}[0, 1]] {{.*}} into tensor<1x4xf32>
// CHECK:         tensor.insert_slice %[[PART]] into %{{.+}}[%[[ROW]], 0] [1, 4] [1, 1]
// CHECK:       return %[[LOOP]]#1
func.func @scan_stacks_what_each_step_gives(%start: !torch.vtensor<[4],f32>, %rows: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %carried = torch.prim.ListConstruct %start : (!torch.vtensor<[4],f32>) -> !torch.list<vtensor>
  %scanned = torch.prim.ListConstruct %rows : (!torch.vtensor<[?,4],f32>) -> !torch.list<vtensor>
  %last, %stack = torch.operator "torch.higher_order.scan"(%carried, %scanned)
      : (!torch.list<vtensor>, !torch.list<vtensor>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[?,4],f32>) {
  ^bb0(%x: !torch.vtensor<[4],f32>, %row: !torch.vtensor<[4],f32>):
    %next = torch.aten.mul.Tensor %x, %row : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
    torch.operator_terminator %next, %next : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
  }
  return %stack : !torch.vtensor<[?,4],f32>
}

// -----

func.func @scan_of_nothing(%rows: !torch.vtensor<[0,4],f32>) {
  %carried = torch.prim.ListConstruct : () -> !torch.list<vtensor>
  %scanned = torch.prim.ListConstruct %rows : (!torch.vtensor<[0,4],f32>) -> !torch.list<vtensor>
  // expected-error @below {{there is nothing to scan}}
  %stack = torch.operator "torch.higher_order.scan"(%carried, %scanned)
      : (!torch.list<vtensor>, !torch.list<vtensor>) -> !torch.vtensor<[0,4],f32> {
  ^bb0(%row: !torch.vtensor<[4],f32>):
    torch.operator_terminator %row : !torch.vtensor<[4],f32>
  }
  return
}

// -----

func.func @branches_of_different_ranks(%pred: !torch.bool, %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[2,2],f32>) {
  // expected-error @below {{differ in rank or element type}}
  %y = torch.operator "torch.higher_order.cond"(%pred) : (!torch.bool) -> !torch.vtensor<[4],f32> {
    torch.operator_terminator %a : !torch.vtensor<[4],f32>
  }, {
    torch.operator_terminator %b : !torch.vtensor<[2,2],f32>
  }
  return
}
