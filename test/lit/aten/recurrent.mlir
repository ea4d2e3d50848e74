// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @rnn_projects_its_inputs_before_the_loop
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x2x3xf32>, %{{[^:]+}}: tensor<1x2x4xf32>, %[[W:[^:]+]]: tensor<4x3xf32>, %[[R:[^:]+]]: tensor<4x4xf32>
// CHECK:       %[[R_T:.+]] = linalg.transpose ins(%[[R]] : {{.*}}) outs({{.*}} : tensor<4x4xf32>) permutation = [1, 0]
// CHECK:       %[[W_T:.+]] = linalg.transpose ins(%[[W]] : {{.*}}) outs({{.*}} : tensor<3x4xf32>) permutation = [1, 0]
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1], [2]]
// CHECK:       linalg.matmul ins(%[[ROWS]], %[[W_T]] : {{.*}}) outs({{.*}} : tensor<?x4xf32>)
// CHECK:       scf.for
// CHECK:           %[[RECURRED:.+]] = linalg.matmul ins(%{{.+}}, %[[R_T]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:           linalg.generic {{.*}} ins(%{{.+}}, %[[RECURRED]] :
// CHECK-NEXT:      ^bb0(%[[ELEMENT:[^:]+]]: f32, %[[RECURRED_I:[^:]+]]: f32
// CHECK:             %[[SUM:.+]] = arith.addf %[[ELEMENT]], %[[RECURRED_I]] : f32
// CHECK:             %[[TANH:.+]] = math.tanh %[[SUM]] : f32
// CHECK:             linalg.yield %[[TANH]] : f32
// CHECK:       return {{.*}} : tensor<?x2x4xf32>
func.func @rnn_projects_its_inputs_before_the_loop(
    %x: !torch.vtensor<[?,2,3],f32>, %h: !torch.vtensor<[1,2,4],f32>, %w: !torch.vtensor<[4,3],f32>,
    %r: !torch.vtensor<[4,4],f32>)
    -> !torch.vtensor<[?,2,4],f32> {
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %float0.0 = torch.constant.float 0.0
  %list_w_r = torch.prim.ListConstruct %w, %r : (!torch.vtensor<[4,3],f32>, !torch.vtensor<[4,4],f32>) -> !torch.list<vtensor>
  %y:2 = torch.operator "torch.aten.rnn_tanh.input"(%x, %h, %list_w_r, %false, %int1, %float0.0, %false, %false, %false)
      : (!torch.vtensor<[?,2,3],f32>, !torch.vtensor<[1,2,4],f32>, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[?,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
  return %y#0 : !torch.vtensor<[?,2,4],f32>
}

// -----

// CHECK-LABEL: func @two_directions_are_joined
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x5x3xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       linalg.transpose ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<5x2x3xf32>) permutation = [1, 0, 2]
// CHECK:       scf.for
// CHECK:           %[[SUM:.+]] = arith.addf
// CHECK:           arith.maximumf %[[SUM]], %[[ZERO]] : f32
// CHECK:       scf.for
// CHECK:           %[[SUM2:.+]] = arith.addf
// CHECK:           arith.maximumf %[[SUM2]], %[[ZERO]] : f32
// CHECK:       tensor.concat dim(2)
// CHECK:       %[[Y:.+]] = linalg.transpose {{.*}} outs({{.*}} : tensor<2x5x8xf32>) permutation = [1, 0, 2]
// CHECK:       return %[[Y]] :
func.func @two_directions_are_joined(
    %x: !torch.vtensor<[2,5,3],f32>, %h: !torch.vtensor<[2,2,4],f32>, %w: !torch.vtensor<[4,3],f32>,
    %r: !torch.vtensor<[4,4],f32>)
    -> !torch.vtensor<[2,5,8],f32> {
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %float0.0 = torch.constant.float 0.0
  %true = torch.constant.bool true
  %list_w_r_w_r = torch.prim.ListConstruct %w, %r, %w, %r : (!torch.vtensor<[4,3],f32>, !torch.vtensor<[4,4],f32>, !torch.vtensor<[4,3],f32>, !torch.vtensor<[4,4],f32>) -> !torch.list<vtensor>
  %y:2 = torch.operator "torch.aten.rnn_relu.input"(%x, %h, %list_w_r_w_r, %false, %int1, %float0.0, %false, %true, %true)
      : (!torch.vtensor<[2,5,3],f32>, !torch.vtensor<[2,2,4],f32>, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[2,5,8],f32>, !torch.vtensor<[2,2,4],f32>)
  return %y#0 : !torch.vtensor<[2,5,8],f32>
}

// -----

// CHECK-LABEL: func @lstm_multiplies_all_four_gates_at_once
// CHECK-SAME:    %{{[^:]+}}: tensor<5x2x3xf32>, %{{[^:]+}}: tensor<1x2x4xf32>, %{{[^:]+}}: tensor<1x2x4xf32>, %[[W:[^:]+]]: tensor<16x3xf32>, %[[R:[^:]+]]: tensor<16x4xf32>
// CHECK:       %[[R_T:.+]] = linalg.transpose ins(%[[R]] : {{.*}}) outs({{.*}} : tensor<4x16xf32>) permutation = [1, 0]
// CHECK:       %[[W_T:.+]] = linalg.transpose ins(%[[W]] : {{.*}}) outs({{.*}} : tensor<3x16xf32>) permutation = [1, 0]
// CHECK:       linalg.matmul ins(%{{.+}}, %[[W_T]] : tensor<10x3xf32>, tensor<3x16xf32>) outs({{.*}} : tensor<10x16xf32>)
// CHECK:       scf.for
// CHECK:         %[[RECURRED:.+]] = linalg.matmul ins(%{{.+}}, %[[R_T]] : tensor<2x4xf32>, tensor<4x16xf32>) outs({{.*}} : tensor<2x16xf32>)
// CHECK:         %[[GATES:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[RECURRED]] :
// CHECK:         %[[INPUT_PART:.+]] = tensor.extract_slice %[[GATES]][0, 0] [2, 4] [1, 1]
// CHECK:         %[[FORGET_PART:.+]] = tensor.extract_slice %[[GATES]][0, 4] [2, 4] [1, 1]
// CHECK:         %[[CANDIDATE:.+]] = tensor.extract_slice %[[GATES]][0, 8] [2, 4] [1, 1]
// CHECK:         %[[OUTPUT_PART:.+]] = tensor.extract_slice %[[GATES]][0, 12] [2, 4] [1, 1]
// CHECK:         %[[INPUT:.+]] = linalg.generic {{.*}} ins(%[[INPUT_PART]] :
// CHECK:         %[[FORGET:.+]] = linalg.generic {{.*}} ins(%[[FORGET_PART]] :
// CHECK:         %[[CELL:.+]] = linalg.generic {{.*}} ins(%[[FORGET]], %{{.+}}, %[[INPUT]], %[[CANDIDATE]] :
// CHECK-NEXT:    ^bb0(%[[FORGET_I:[^:]+]]: f32, %[[ELEMENT:[^:]+]]: f32, %[[INPUT_I:[^:]+]]: f32, %[[CANDIDATE_I:[^:]+]]: f32
// CHECK:           %[[KEPT:.+]] = arith.mulf %[[FORGET_I]], %[[ELEMENT]] : f32
// CHECK:           %[[TANH:.+]] = math.tanh %[[CANDIDATE_I]] : f32
// CHECK:           %[[ADDED:.+]] = arith.mulf %[[INPUT_I]], %[[TANH]] : f32
// CHECK:           arith.addf %[[KEPT]], %[[ADDED]] : f32
// CHECK:         %[[OUTPUT:.+]] = linalg.generic {{.*}} ins(%[[OUTPUT_PART]] :
// CHECK:         linalg.generic {{.*}} ins(%[[OUTPUT]], %[[CELL]] :
// CHECK-NEXT:    ^bb0(%[[OUTPUT_I:[^:]+]]: f32, %[[CELL_I:[^:]+]]: f32
// CHECK:           %[[TANH2:.+]] = math.tanh %[[CELL_I]] : f32
// CHECK:           arith.mulf %[[OUTPUT_I]], %[[TANH2]] : f32
func.func @lstm_multiplies_all_four_gates_at_once(
    %x: !torch.vtensor<[5,2,3],f32>, %h: !torch.vtensor<[1,2,4],f32>, %c: !torch.vtensor<[1,2,4],f32>,
    %w: !torch.vtensor<[16,3],f32>, %r: !torch.vtensor<[16,4],f32>)
    -> !torch.vtensor<[5,2,4],f32> {
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %float0.0 = torch.constant.float 0.0
  %list_h_c = torch.prim.ListConstruct %h, %c : (!torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>) -> !torch.list<vtensor>
  %list_w_r = torch.prim.ListConstruct %w, %r : (!torch.vtensor<[16,3],f32>, !torch.vtensor<[16,4],f32>) -> !torch.list<vtensor>
  %y:3 = torch.operator "torch.aten.lstm.input"(%x, %list_h_c, %list_w_r, %false, %int1, %float0.0, %false, %false, %false)
      : (!torch.vtensor<[5,2,3],f32>, !torch.list<vtensor>, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[5,2,4],f32>, !torch.vtensor<[1,2,4],f32>, !torch.vtensor<[1,2,4],f32>)
  return %y#0 : !torch.vtensor<[5,2,4],f32>
}

// -----

func.func @dropout_between_layers(
    %x: !torch.vtensor<[5,2,4],f32>, %h: !torch.vtensor<[2,2,4],f32>, %w: !torch.vtensor<[12,4],f32>) {
  %false = torch.constant.bool false
  %int2 = torch.constant.int 2
  %float0.5 = torch.constant.float 0.5
  %true = torch.constant.bool true
  %list_w_w_w_w = torch.prim.ListConstruct %w, %w, %w, %w : (!torch.vtensor<[12,4],f32>, !torch.vtensor<[12,4],f32>, !torch.vtensor<[12,4],f32>, !torch.vtensor<[12,4],f32>) -> !torch.list<vtensor>
  // expected-error @below {{dropout between layers is not supported}}
  %y:2 = torch.operator "torch.aten.gru.input"(%x, %h, %list_w_w_w_w, %false, %int2, %float0.5, %true, %false, %false)
      : (!torch.vtensor<[5,2,4],f32>, !torch.vtensor<[2,2,4],f32>, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[5,2,4],f32>, !torch.vtensor<[2,2,4],f32>)
  return
}

// -----

func.func @state_of_another_batch(
    %x: !torch.vtensor<[5,2,3],f32>, %h: !torch.vtensor<[1,3,4],f32>, %w: !torch.vtensor<[4,3],f32>,
    %r: !torch.vtensor<[4,4],f32>) {
  %false = torch.constant.bool false
  %int1 = torch.constant.int 1
  %float0.0 = torch.constant.float 0.0
  %list_w_r = torch.prim.ListConstruct %w, %r : (!torch.vtensor<[4,3],f32>, !torch.vtensor<[4,4],f32>) -> !torch.list<vtensor>
  // expected-error @below {{the batch sizes of the input and of the state differ}}
  %y:2 = torch.operator "torch.aten.rnn_tanh.input"(%x, %h, %list_w_r, %false, %int1, %float0.0, %false, %false, %false)
      : (!torch.vtensor<[5,2,3],f32>, !torch.vtensor<[1,3,4],f32>, !torch.list<vtensor>, !torch.bool, !torch.int, !torch.float, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[5,2,4],f32>, !torch.vtensor<[1,3,4],f32>)
  return
}
