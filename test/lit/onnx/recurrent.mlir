// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @recurrence_projects_its_inputs_before_the_loop
// CHECK:       linalg.matmul {{.*}} -> tensor<18x4xf32>
// CHECK:       scf.for
// CHECK-NOT:     linalg.transpose
// CHECK:         linalg.matmul {{.*}} -> tensor<2x4xf32>
// CHECK:         tensor.insert_slice
func.func @recurrence_projects_its_inputs_before_the_loop(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>, %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor<[9,1,2,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.hidden_size = 4 : si64} : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor<[9,1,2,4],f32>
  return %y : !torch.vtensor<[9,1,2,4],f32>
}

// -----

// CHECK-LABEL: func @gru_has_three_gates_and_a_dynamic_length
// CHECK:       linalg.matmul {{.*}}-> tensor<?x12xf32>
// CHECK:       scf.for
// CHECK:       linalg.matmul {{.*}}-> tensor<2x12xf32>
// CHECK:       math.exp
// CHECK:       math.exp
// CHECK:       math.tanh
// CHECK:       return %{{.+}}, %{{.+}} : tensor<?x1x2x4xf32>, tensor<1x2x4xf32>
func.func @gru_has_three_gates_and_a_dynamic_length(%x: !torch.vtensor<[?,2,3],f32>, %w: !torch.vtensor<[1,12,3],f32>,
    %r: !torch.vtensor<[1,12,4],f32>) -> (!torch.vtensor<[?,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %h = torch.operator "onnx.GRU"(%x, %w, %r)
      {torch.onnx.hidden_size = 4 : si64, torch.onnx.linear_before_reset = 1 : si64}
      : (!torch.vtensor<[?,2,3],f32>, !torch.vtensor<[1,12,3],f32>, !torch.vtensor<[1,12,4],f32>)
      -> (!torch.vtensor<[?,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
  return %y, %h : !torch.vtensor<[?,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>
}

// -----

// ONNX's order of the gates is input, output, forget and cell.
// CHECK-LABEL: func @lstm_has_four_gates_and_two_states
// CHECK:       linalg.matmul {{.*}}-> tensor<18x16xf32>
// CHECK:       scf.for
// CHECK:       linalg.matmul {{.*}}-> tensor<2x16xf32>
// CHECK-DAG:   %[[INPUT:.+]] = tensor.extract_slice %{{.+}}[0, 0] [2, 4]
// CHECK-DAG:   %[[OUTPUT:.+]] = tensor.extract_slice %{{.+}}[0, 4] [2, 4]
// CHECK-DAG:   %[[FORGET:.+]] = tensor.extract_slice %{{.+}}[0, 8] [2, 4]
// CHECK-DAG:   %[[CELL:.+]] = tensor.extract_slice %{{.+}}[0, 12] [2, 4]
// CHECK:       %[[I:.+]] = linalg.generic {{.*}}ins(%[[INPUT]] :
// CHECK:       %[[F:.+]] = linalg.generic {{.*}}ins(%[[FORGET]] :
// CHECK:       %[[C:.+]] = linalg.generic {{.*}}ins(%[[F]], %{{.+}}, %[[I]], %[[CELL]] :
// CHECK:       %[[O:.+]] = linalg.generic {{.*}}ins(%[[OUTPUT]] :
// CHECK:       linalg.generic {{.*}}ins(%[[O]], %[[C]] :
// CHECK:       return %{{.+}}, %{{.+}}, %{{.+}} : tensor<9x1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>
func.func @lstm_has_four_gates_and_two_states(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,16,3],f32>,
    %r: !torch.vtensor<[1,16,4],f32>)
    -> (!torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %h, %c = torch.operator "onnx.LSTM"(%x, %w, %r) {torch.onnx.hidden_size = 4 : si64}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,16,3],f32>, !torch.vtensor<[1,16,4],f32>)
      -> (!torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
  return %y, %h, %c : !torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>
}

// -----

// CHECK-LABEL: func @both_directions_have_their_own_activation
// CHECK:       tensor.extract_slice %arg1[0, 0, 0]
// CHECK:       scf.for
// CHECK:       arith.maximumf
// CHECK:       tensor.extract_slice %arg1[1, 0, 0]
// CHECK:       scf.for
// CHECK:       arith.subi %c8,
// CHECK:       math.absf
// CHECK:       %[[Y:.+]] = tensor.concat dim(1)
// CHECK:       return %[[Y]] : tensor<9x2x2x4xf32>
func.func @both_directions_have_their_own_activation(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[2,4,3],f32>,
    %r: !torch.vtensor<[2,4,4],f32>) -> !torch.vtensor<[9,2,2,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.RNN"(%x, %w, %r)
      {torch.onnx.direction = "bidirectional", torch.onnx.activations = ["Relu", "Softsign"]}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[2,4,3],f32>, !torch.vtensor<[2,4,4],f32>)
      -> !torch.vtensor<[9,2,2,4],f32>
  return %y : !torch.vtensor<[9,2,2,4],f32>
}

// -----

// Past its length, a sequence gives zeros.
// CHECK-LABEL: func @lengths_are_checked
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       scf.for
// CHECK:       %[[RUNNING:.+]] = arith.cmpi sgt
// CHECK:       arith.select %[[RUNNING]], %{{.+}}, %[[ZERO]] :
// CHECK:       arith.cmpi sgt, %{{.+}}, %c9_i32
// CHECK:       cf.assert %{{.+}}, "a sequence length is out of range"
func.func @lengths_are_checked(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>,
    %r: !torch.vtensor<[1,4,4],f32>, %lengths: !torch.vtensor<[2],si32>) -> !torch.vtensor<[9,1,2,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.RNN"(%x, %w, %r, %none, %lengths) {torch.onnx.activations = ["Relu"]}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>, !torch.none,
         !torch.vtensor<[2],si32>) -> !torch.vtensor<[9,1,2,4],f32>
  return %y : !torch.vtensor<[9,1,2,4],f32>
}

// -----

// CHECK-LABEL: func @quantized_lstm_quantizes_its_state_in_each_step
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "reduction", "reduction"]} ins(%arg0 :
// CHECK:         math.roundeven
// CHECK:         scf.for
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "reduction"]} ins(%{{.+}} : tensor<2x4xf32>)
// CHECK:         math.roundeven
// CHECK:         outs(%{{.+}} : tensor<2x16xi32>)
// CHECK:         math.tanh
// CHECK:       return %{{.+}}, %{{.+}}, %{{.+}} : tensor<9x1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>
func.func @quantized_lstm_quantizes_its_state_in_each_step(%x: !torch.vtensor<[9,2,3],f32>,
    %w: !torch.vtensor<[1,3,16],si8>, %r: !torch.vtensor<[1,4,16],si8>)
    -> (!torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<[0.5]> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  %z = torch.vtensor.literal(dense<[0]> : tensor<1xsi8>) : !torch.vtensor<[1],si8>
  %none = torch.constant.none
  %y, %h, %c = torch.operator "onnx.DynamicQuantizeLSTM"(%x, %w, %r, %none, %none, %none, %none, %none, %s, %z, %s, %z)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,3,16],si8>, !torch.vtensor<[1,4,16],si8>, !torch.none,
         !torch.none, !torch.none, !torch.none, !torch.none, !torch.vtensor<[1],f32>, !torch.vtensor<[1],si8>,
         !torch.vtensor<[1],f32>, !torch.vtensor<[1],si8>)
      -> (!torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
  return %y, %h, %c : !torch.vtensor<[9,1,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>
}

// -----

func.func @unknown_direction(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>,
    %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the direction 'up' is not known}}
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.direction = "up"}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_activation(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>,
    %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{activations must name 1 known functions}}
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.activations = ["Gelu"]}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @weights_for_one_direction(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>,
    %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the numbers of directions in an input and in the attribute differ: 1 and 2}}
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.direction = "bidirectional"}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @hidden_size_that_is_not_that_of_the_weights(%x: !torch.vtensor<[9,2,3],f32>,
    %w: !torch.vtensor<[1,4,3],f32>, %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{hidden_size and the size of R differ: 4 and 5}}
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.hidden_size = 5 : si64}
      : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
