// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @sequence_input_is_data_and_a_table
// CHECK-SAME:  tensor<?xf32>, %{{.+}}: tensor<?x3xi64>) -> tensor<i64>
// CHECK-SAME:  torchlin.interface
func.func @sequence_input_is_data_and_a_table(%s: !torch.list<vtensor<[?,4],f32>>) -> !torch.vtensor<[],si64>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %n = torch.operator "onnx.SequenceLength"(%s) : (!torch.list<vtensor<[?,4],f32>>) -> !torch.vtensor<[],si64>
  return %n : !torch.vtensor<[],si64>
}

// -----

// CHECK-LABEL: func @known_sequence_leaves_no_trace
// CHECK-NEXT:  %[[Y:.+]] = tensor.concat dim(0) %arg2, %arg0 :
// CHECK-NEXT:  return %[[Y]] :
func.func @known_sequence_leaves_no_trace(%a: !torch.vtensor<[2],f32>, %b: !torch.vtensor<[3],f32>,
    %c: !torch.vtensor<[4],f32>) -> !torch.vtensor<[6],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %both = torch.operator "onnx.SequenceConstruct"(%a, %b)
      : (!torch.vtensor<[2],f32>, !torch.vtensor<[3],f32>) -> !torch.list<vtensor<[?],f32>>
  %position = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  %three = torch.operator "onnx.SequenceInsert"(%both, %c, %position)
      : (!torch.list<vtensor<[?],f32>>, !torch.vtensor<[4],f32>, !torch.vtensor<[],si64>)
      -> !torch.list<vtensor<[?],f32>>
  %two = torch.operator "onnx.SequenceErase"(%three) : (!torch.list<vtensor<[?],f32>>) -> !torch.list<vtensor<[?],f32>>
  %y = torch.operator "onnx.ConcatFromSequence"(%two) {torch.onnx.axis = 0 : si64}
      : (!torch.list<vtensor<[?],f32>>) -> !torch.vtensor<[6],f32>
  return %y : !torch.vtensor<[6],f32>
}

// -----

// CHECK-LABEL: func @empty_sequence_takes_the_first_tensor
// CHECK-NEXT:  %[[Y:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<1x3xf32>
// CHECK-NEXT:  return %[[Y]] :
func.func @empty_sequence_takes_the_first_tensor(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[1,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %empty = torch.operator "onnx.SequenceEmpty"() : () -> !torch.list<vtensor<[3],f32>>
  %one = torch.operator "onnx.SequenceInsert"(%empty, %x)
      : (!torch.list<vtensor<[3],f32>>, !torch.vtensor<[3],f32>) -> !torch.list<vtensor<[3],f32>>
  %y = torch.operator "onnx.ConcatFromSequence"(%one) {torch.onnx.axis = 0 : si64, torch.onnx.new_axis = 1 : si64}
      : (!torch.list<vtensor<[3],f32>>) -> !torch.vtensor<[1,3],f32>
  return %y : !torch.vtensor<[1,3],f32>
}

// -----

// CHECK-LABEL: func @run_time_position_is_checked
// CHECK:       cf.assert %{{.+}}, "a position is outside the sequence"
// CHECK:       tensor.extract %arg1[
// CHECK:       cf.assert %{{.+}}, "the table of a sequence does not fit its data"
// CHECK:       %[[Y:.+]] = tensor.extract_slice %arg0[%{{.+}}] [4] [1]
// CHECK:       return %[[Y]] :
func.func @run_time_position_is_checked(%s: !torch.list<vtensor<[4],f32>>, %position: !torch.vtensor<[],si64>)
    -> !torch.vtensor<[4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.SequenceAt"(%s, %position)
      : (!torch.list<vtensor<[4],f32>>, !torch.vtensor<[],si64>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @last_piece_is_shorter
// CHECK-NEXT:  %[[Y:.+]] = tensor.extract_slice %arg0[6] [1] [1]
// CHECK-NEXT:  return %[[Y]] :
func.func @last_piece_is_shorter(%x: !torch.vtensor<[7],f32>) -> !torch.vtensor<[1],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %s = torch.operator "onnx.SplitToSequence"(%x, %split)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[],si64>) -> !torch.list<vtensor<[?],f32>>
  %position = torch.vtensor.literal(dense<-1> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.SequenceAt"(%s, %position)
      : (!torch.list<vtensor<[?],f32>>, !torch.vtensor<[],si64>) -> !torch.vtensor<[1],f32>
  return %y : !torch.vtensor<[1],f32>
}

// -----

// CHECK-LABEL: func @pieces_follow_their_lengths
// CHECK-NEXT:  %[[Y:.+]] = tensor.extract_slice %arg0[2] [5] [1]
// CHECK-NEXT:  return %[[Y]] :
func.func @pieces_follow_their_lengths(%x: !torch.vtensor<[7],f32>) -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<[2, 5]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %s = torch.operator "onnx.SplitToSequence"(%x, %split)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[2],si64>) -> !torch.list<vtensor<[?],f32>>
  %position = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.SequenceAt"(%s, %position)
      : (!torch.list<vtensor<[?],f32>>, !torch.vtensor<[],si64>) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @body_is_applied_to_each_item
// CHECK:       %[[A:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         arith.negf
// CHECK:       %[[B:.+]] = linalg.generic {{.*}}ins(%arg1 :
// CHECK:         arith.negf
// CHECK:       tensor.concat dim(0) %[[A]], %[[B]] :
func.func @body_is_applied_to_each_item(%a: !torch.vtensor<[2],f32>, %b: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.operator "onnx.SequenceConstruct"(%a, %b)
      : (!torch.vtensor<[2],f32>, !torch.vtensor<[3],f32>) -> !torch.list<vtensor<[?],f32>>
  %t = torch.operator "onnx.SequenceMap"(%s) : (!torch.list<vtensor<[?],f32>>) -> !torch.list<vtensor<[?],f32>> {
  ^bb0(%row: !torch.vtensor):
    %new = torch.operator "onnx.Neg"(%row) : (!torch.vtensor) -> !torch.vtensor
    torch.operator_terminator %new : !torch.vtensor
  }
  %y = torch.operator "onnx.ConcatFromSequence"(%t) {torch.onnx.axis = 0 : si64}
      : (!torch.list<vtensor<[?],f32>>) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @known_optional_leaves_no_trace
// CHECK-NEXT:  %[[HAS:.+]] = arith.constant dense<true>
// CHECK-NEXT:  return %[[HAS]], %arg0 :
func.func @known_optional_leaves_no_trace(%x: !torch.vtensor<[3],f32>)
    -> (!torch.vtensor<[],i1>, !torch.vtensor<[3],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %maybe = torch.operator "onnx.Optional"(%x) : (!torch.vtensor<[3],f32>) -> !torch.optional<vtensor<[3],f32>>
  %has = torch.operator "onnx.OptionalHasElement"(%maybe) : (!torch.optional<vtensor<[3],f32>>) -> !torch.vtensor<[],i1>
  %y = torch.operator "onnx.OptionalGetElement"(%maybe) : (!torch.optional<vtensor<[3],f32>>) -> !torch.vtensor<[3],f32>
  return %has, %y : !torch.vtensor<[],i1>, !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @optional_input_is_checked
// CHECK-SAME:  (%arg0: tensor<i1>, %arg1: tensor<3xf32>)
// CHECK:       %[[PRESENT:.+]] = tensor.extract %arg0[]
// CHECK:       cf.assert %[[PRESENT]], "the optional is empty"
// CHECK:       return %arg1 :
func.func @optional_input_is_checked(%maybe: !torch.optional<vtensor<[3],f32>>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.OptionalGetElement"(%maybe) : (!torch.optional<vtensor<[3],f32>>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @run_time_lengths_are_checked
// CHECK:       cf.assert %{{.+}}, "a length does not fit the axis"
// CHECK:       %[[FIRST:.+]] = arith.maxsi
// CHECK:       %[[SECOND:.+]] = arith.maxsi
// CHECK:       arith.addi %[[FIRST]], %[[SECOND]] :
// CHECK:       cf.assert %{{.+}}, "the sum of the lengths and the size of the axis differ"
// CHECK:       tensor.extract_slice %arg0[%[[FIRST]]] [%[[SECOND]]] [1]
func.func @run_time_lengths_are_checked(%x: !torch.vtensor<[7],f32>, %lengths: !torch.vtensor<[2],si64>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.operator "onnx.SplitToSequence"(%x, %lengths)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[2],si64>) -> !torch.list<vtensor<[?],f32>>
  %position = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.SequenceAt"(%s, %position)
      : (!torch.list<vtensor<[?],f32>>, !torch.vtensor<[],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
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

// -----

func.func @length_of_a_tensor(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{its input must be a sequence}}
  %y = torch.operator "onnx.SequenceLength"(%x) : (!torch.vtensor<[3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @element_of_an_empty_optional() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %maybe = torch.operator "onnx.Optional"() : () -> !torch.optional<vtensor<[3],f32>>
  // expected-error @below {{the optional is empty}}
  %y = torch.operator "onnx.OptionalGetElement"(%maybe) : (!torch.optional<vtensor<[3],f32>>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @split_of_a_scalar(%x: !torch.vtensor<[],f32>) -> !torch.list<vtensor<[?],f32>>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the input needs an axis}}
  %y = torch.operator "onnx.SplitToSequence"(%x) : (!torch.vtensor<[],f32>) -> !torch.list<vtensor<[?],f32>>
  return %y : !torch.list<vtensor<[?],f32>>
}

// -----

func.func @pieces_of_no_length(%x: !torch.vtensor<[7],f32>) -> !torch.list<vtensor<[?],f32>>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{split must be positive}}
  %y = torch.operator "onnx.SplitToSequence"(%x, %split)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[],si64>) -> !torch.list<vtensor<[?],f32>>
  return %y : !torch.list<vtensor<[?],f32>>
}

// -----

func.func @negative_length(%x: !torch.vtensor<[7],f32>) -> !torch.list<vtensor<[?],f32>>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<[-1, 8]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{a length does not fit the axis}}
  %y = torch.operator "onnx.SplitToSequence"(%x, %split)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[2],si64>) -> !torch.list<vtensor<[?],f32>>
  return %y : !torch.list<vtensor<[?],f32>>
}

// -----

func.func @lengths_that_fall_short(%x: !torch.vtensor<[7],f32>) -> !torch.list<vtensor<[?],f32>>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<[2, 3]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{the sum of the lengths and the size of the axis differ: 5 and 7}}
  %y = torch.operator "onnx.SplitToSequence"(%x, %split)
      : (!torch.vtensor<[7],f32>, !torch.vtensor<[2],si64>) -> !torch.list<vtensor<[?],f32>>
  return %y : !torch.list<vtensor<[?],f32>>
}
