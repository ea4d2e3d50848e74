// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// Regions are in the order of their attributes' names: else_branch, then then_branch.
// CHECK-LABEL: func @constant_condition_keeps_one_branch
// CHECK-NOT:   scf.if
// CHECK:       arith.negf
// CHECK-NOT:   math.absf
// CHECK:       return
func.func @constant_condition_keeps_one_branch(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %c = torch.operator "onnx.Constant"() {torch.onnx.value = dense<true> : tensor<i1>} : () -> !torch.vtensor<[],i1>
  %y = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[3],f32> {
    %a = torch.operator "onnx.Abs"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %a : !torch.vtensor<[3],f32>
  }, {
    %n = torch.operator "onnx.Neg"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %n : !torch.vtensor<[3],f32>
  }
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @run_time_condition_is_a_branch
// CHECK:       %[[CONDITION:.+]] = tensor.extract %arg0[]
// CHECK:       %[[Y:.+]] = scf.if %[[CONDITION]]
// CHECK:       arith.negf
// CHECK:       } else {
// CHECK:       math.absf
// CHECK:       return %[[Y]] :
func.func @run_time_condition_is_a_branch(%condition: !torch.vtensor<[],i1>, %x: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.If"(%condition) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[?],f32> {
    %a = torch.operator "onnx.Abs"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    torch.operator_terminator %a : !torch.vtensor<[?],f32>
  }, {
    %n = torch.operator "onnx.Neg"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    torch.operator_terminator %n : !torch.vtensor<[?],f32>
  }
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @counted_loop_carries_its_value
// CHECK:       tensor.extract %arg0[]
// CHECK:       scf.for {{.*}}iter_args({{.*}}-> ({{.*}}tensor<3xf32>
// CHECK:       %[[NEW:.+]] = linalg.generic
// CHECK:         arith.negf
// CHECK:         scf.yield
// CHECK:       return %{{.+}} : tensor<3xf32>
func.func @counted_loop_carries_its_value(%limit: !torch.vtensor<[],si64>, %x: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.Loop"(%limit, %none, %x)
      : (!torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  ^bb0(%i: !torch.vtensor<[],si64>, %going: !torch.vtensor<[],i1>, %old: !torch.vtensor<[3],f32>):
    %new = torch.operator "onnx.Neg"(%old) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %going, %new : !torch.vtensor<[],i1>, !torch.vtensor<[3],f32>
  }
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @body_may_end_the_loop
// CHECK:       scf.while
// CHECK:       scf.condition
// CHECK:       math.sqrt
// CHECK:       %[[MORE:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<i1>)
// CHECK:         arith.cmpf olt
// CHECK:         tensor.extract %[[MORE]][]
// CHECK:         scf.yield
func.func @body_may_end_the_loop(%x: !torch.vtensor<[],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %condition = torch.vtensor.literal(dense<true> : tensor<i1>) : !torch.vtensor<[],i1>
  %y = torch.operator "onnx.Loop"(%none, %condition, %x)
      : (!torch.none, !torch.vtensor<[],i1>, !torch.vtensor<[],f32>) -> !torch.vtensor<[],f32> {
  ^bb0(%i: !torch.vtensor<[],si64>, %going: !torch.vtensor<[],i1>, %old: !torch.vtensor<[],f32>):
    %new = torch.operator "onnx.Sqrt"(%old) : (!torch.vtensor<[],f32>) -> !torch.vtensor<[],f32>
    %more = torch.operator "onnx.Less"(%new, %old) : (!torch.vtensor<[],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[],i1>
    torch.operator_terminator %more, %new : !torch.vtensor<[],i1>, !torch.vtensor<[],f32>
  }
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @scan_fills_a_tensor_of_its_final_size
// CHECK:       %[[LOOP:.+]]:2 = scf.for %[[STEP:[a-z0-9]+]] = {{.*}} -> (tensor<5x2xf32>, tensor<2xf32>)
// CHECK:         tensor.extract_slice %{{.+}}[%[[STEP]], 0]
// CHECK:         tensor.insert_slice {{.*}}[%[[STEP]], 0]
// CHECK:       return %[[LOOP]]#1, %[[LOOP]]#0
func.func @scan_fills_a_tensor_of_its_final_size(%s: !torch.vtensor<[2],f32>, %x: !torch.vtensor<[5,2],f32>)
    -> (!torch.vtensor<[2],f32>, !torch.vtensor<[5,2],f32>) attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y:2 = torch.operator "onnx.Scan"(%s, %x) {torch.onnx.num_scan_inputs = 1 : si64}
      : (!torch.vtensor<[2],f32>, !torch.vtensor<[5,2],f32>) -> (!torch.vtensor<[2],f32>, !torch.vtensor<[5,2],f32>) {
  ^bb0(%a: !torch.vtensor<[2],f32>, %b: !torch.vtensor<[2],f32>):
    %sum = torch.operator "onnx.Add"(%a, %b) : (!torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
    torch.operator_terminator %sum, %sum : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>
  }
  return %y#0, %y#1 : !torch.vtensor<[2],f32>, !torch.vtensor<[5,2],f32>
}

// -----

// CHECK-LABEL: func @scan_may_read_another_axis_backward
// CHECK:       %[[ROWS:.+]] = linalg.transpose ins(%arg0 :
// CHECK:       scf.for %[[STEP:[a-z0-9_]+]] = %c0 to %c5 step
// CHECK:       %[[BACK:.+]] = arith.subi %c4, %[[STEP]] :
// CHECK:       tensor.extract_slice %[[ROWS]][%[[BACK]], 0]
// CHECK:       arith.negf
// CHECK:       tensor.insert_slice {{.*}}[%[[STEP]], 0]
// CHECK:       return %{{.+}} : tensor<5x2xf32>
func.func @scan_may_read_another_axis_backward(%x: !torch.vtensor<[2,5],f32>) -> !torch.vtensor<[5,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Scan"(%x)
      {torch.onnx.num_scan_inputs = 1 : si64, torch.onnx.scan_input_axes = [1 : si64],
       torch.onnx.scan_input_directions = [1 : si64]}
      : (!torch.vtensor<[2,5],f32>) -> !torch.vtensor<[5,2],f32> {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  return %y : !torch.vtensor<[5,2],f32>
}

// -----

// CHECK-LABEL: func @old_scan_checks_the_length_of_each_sequence
// CHECK:       scf.for %[[SEQUENCE:[a-z0-9_]+]] = %c0 to %c2 step
// CHECK:       tensor.extract_slice %arg1[%[[SEQUENCE]], 0, 0]
// CHECK:       cf.assert %{{.+}}, "a length is greater than its sequence"
// CHECK:       scf.for
// CHECK:       arith.negf
// CHECK:       return %{{.+}} : tensor<2x5x3xf32>
func.func @old_scan_checks_the_length_of_each_sequence(%lengths: !torch.vtensor<[2],si64>,
    %x: !torch.vtensor<[2,5,3],f32>) -> !torch.vtensor<[2,5,3],f32>
    attributes {torch.onnx_meta.opset_version = 8 : si64} {
  %y = torch.operator "onnx.Scan"(%lengths, %x) {torch.onnx.num_scan_inputs = 1 : si64}
      : (!torch.vtensor<[2],si64>, !torch.vtensor<[2,5,3],f32>) -> !torch.vtensor<[2,5,3],f32> {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  return %y : !torch.vtensor<[2,5,3],f32>
}

// -----

// CHECK-LABEL: func @loop_of_one_step_is_unrolled
// CHECK-NOT:   scf.
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         arith.negf
// CHECK:       return %[[Y]] :
func.func @loop_of_one_step_is_unrolled(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %limit = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %none = torch.constant.none
  %y = torch.operator "onnx.Loop"(%limit, %none, %x)
      : (!torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  ^bb0(%i: !torch.vtensor<[],si64>, %going: !torch.vtensor<[],i1>, %old: !torch.vtensor<[3],f32>):
    %new = torch.operator "onnx.Neg"(%old) : (!torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    torch.operator_terminator %going, %new : !torch.vtensor<[],i1>, !torch.vtensor<[3],f32>
  }
  return %y : !torch.vtensor<[3],f32>
}

// -----

func.func @branches_of_different_ranks(%condition: !torch.vtensor<[],i1>, %a: !torch.vtensor<[3],f32>,
    %b: !torch.vtensor<[3,3],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the results of the branches differ in rank or element type}}
  %y = torch.operator "onnx.If"(%condition) : (!torch.vtensor<[],i1>) -> !torch.vtensor {
    torch.operator_terminator %a : !torch.vtensor<[3],f32>
  }, {
    torch.operator_terminator %b : !torch.vtensor<[3,3],f32>
  }
  return %y : !torch.vtensor
}

// -----

func.func @body_that_drops_a_value(%limit: !torch.vtensor<[],si64>, %x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{its body gives too few values}}
  %y = torch.operator "onnx.Loop"(%limit, %none, %x)
      : (!torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[3],f32>) -> !torch.vtensor {
  ^bb0(%i: !torch.vtensor<[],si64>, %going: !torch.vtensor<[],i1>, %old: !torch.vtensor<[3],f32>):
    torch.operator_terminator %going : !torch.vtensor<[],i1>
  }
  return %y : !torch.vtensor
}

// -----

func.func @condition_that_is_a_sequence(%limit: !torch.vtensor<[],si64>, %x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{its body must give tensors for its condition}}
  %y = torch.operator "onnx.Loop"(%limit, %none, %x)
      : (!torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[3],f32>) -> !torch.vtensor {
  ^bb0(%i: !torch.vtensor<[],si64>, %going: !torch.vtensor<[],i1>, %old: !torch.vtensor<[3],f32>):
    %s = torch.operator "onnx.SequenceEmpty"() : () -> !torch.list<vtensor>
    torch.operator_terminator %s, %old : !torch.list<vtensor>, !torch.vtensor<[3],f32>
  }
  return %y : !torch.vtensor
}

// -----

func.func @scan_of_nothing(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{num_scan_inputs must be between 1 and 1}}
  %y = torch.operator "onnx.Scan"(%x) {torch.onnx.num_scan_inputs = 0 : si64}
      : (!torch.vtensor<[5],f32>) -> !torch.vtensor {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  return %y : !torch.vtensor
}

// -----

func.func @too_many_axes_to_scan(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{scan_input_axes must have 1 values}}
  %y = torch.operator "onnx.Scan"(%x)
      {torch.onnx.num_scan_inputs = 1 : si64, torch.onnx.scan_input_axes = [0 : si64, 0 : si64]}
      : (!torch.vtensor<[5],f32>) -> !torch.vtensor {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  return %y : !torch.vtensor
}

// -----

func.func @scanned_lengths_that_differ(%a: !torch.vtensor<[5],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the lengths of the scanned inputs differ: 5 and 4}}
  %y = torch.operator "onnx.Scan"(%a, %b) {torch.onnx.num_scan_inputs = 2 : si64}
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor {
  ^bb0(%left: !torch.vtensor, %right: !torch.vtensor):
    torch.operator_terminator %left : !torch.vtensor
  }
  return %y : !torch.vtensor
}

// -----

func.func @old_scan_without_a_batch(%x: !torch.vtensor<[],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 8 : si64} {
  %none = torch.constant.none
  // expected-error @below {{a tensor of rank 0 cannot be scanned}}
  %y = torch.operator "onnx.Scan"(%none, %x) {torch.onnx.num_scan_inputs = 1 : si64}
      : (!torch.none, !torch.vtensor<[],f32>) -> !torch.vtensor {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @branch_that_does_not_fit_becomes_a_check
// CHECK-NOT:   scf.if
// CHECK:       cf.assert %{{.+}}, "the branch that is taken is not valid: {{.*}}onnx.MatMul
// CHECK:       arith.negf
func.func @branch_that_does_not_fit_becomes_a_check(%c: !torch.vtensor<[],i1>, %x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.If"(%c) : (!torch.vtensor<[],i1>) -> !torch.vtensor<[2,3],f32> {
    %e = torch.operator "onnx.Neg"(%x) : (!torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32>
    torch.operator_terminator %e : !torch.vtensor<[2,3],f32>
  }, {
    %t = torch.operator "onnx.MatMul"(%x, %x) : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32>
    torch.operator_terminator %t : !torch.vtensor<[2,3],f32>
  }
  return %y : !torch.vtensor<[2,3],f32>
}
