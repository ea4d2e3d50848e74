// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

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

// CHECK-LABEL: func @sequence_input_is_data_and_a_table
// CHECK-SAME:  tensor<?xf32>, %{{.+}}: tensor<?x3xi64>) -> tensor<i64>
// CHECK-SAME:  torchlin.interface
func.func @sequence_input_is_data_and_a_table(%s: !torch.list<vtensor<[?,4],f32>>) -> !torch.vtensor<[],si64>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %n = torch.operator "onnx.SequenceLength"(%s) : (!torch.list<vtensor<[?,4],f32>>) -> !torch.vtensor<[],si64>
  return %n : !torch.vtensor<[],si64>
}

// -----

func.func @position_outside_a_sequence(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %i = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1> : tensor<si64>} : () -> !torch.vtensor<[],si64>
  %s = torch.operator "onnx.SequenceConstruct"(%x) : (!torch.vtensor<[3],f32>) -> !torch.list<vtensor<[3],f32>>
  // expected-error @+1 {{a position is outside the sequence}}
  %y = torch.operator "onnx.SequenceAt"(%s, %i) : (!torch.list<vtensor<[3],f32>>, !torch.vtensor<[],si64>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}
