// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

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

// CHECK-LABEL: func @literal_becomes_a_signless_constant
// CHECK:       %[[W:.+]] = arith.constant dense<[1, -56]> : tensor<2xi8>
// CHECK:       return %[[W]] :
func.func @literal_becomes_a_signless_constant() -> !torch.vtensor<[2],ui8> {
  %w = torch.vtensor.literal(dense<[1, 200]> : tensor<2xui8>) : !torch.vtensor<[2],ui8>
  return %w : !torch.vtensor<[2],ui8>
}

// -----

// CHECK-LABEL: func @constants_keep_their_python_types
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : i64
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f64
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK:       return %[[THREE]], %[[HALF]], %[[TRUE]] :
func.func @constants_keep_their_python_types() -> (!torch.int, !torch.float, !torch.bool) {
  %int3 = torch.constant.int 3
  %float0.5 = torch.constant.float 0.5
  %true = torch.constant.bool true
  return %int3, %float0.5, %true : !torch.int, !torch.float, !torch.bool
}

// -----

// CHECK-LABEL: func @complex_constant_keeps_both_parts
// CHECK-DAG:   %[[REAL:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[IMAGINARY:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[NUMBER:.+]] = complex.create %[[REAL]], %[[IMAGINARY]]
// CHECK:       %[[Y:.+]] = linalg.fill ins(%[[NUMBER]] :
// CHECK:       return %[[Y]] :
func.func @complex_constant_keeps_both_parts(%z: !torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],complex<f32>> {
  %c = torch.operator "torch.constant.complex"() {torch.onnx.real = 2.0, torch.onnx.imaginary = 3.0} : () -> !torch.number
  %y = torch.aten.fill.Scalar %z, %c : !torch.vtensor<[4],complex<f32>>, !torch.number -> !torch.vtensor<[4],complex<f32>>
  return %y : !torch.vtensor<[4],complex<f32>>
}

// -----

// CHECK-LABEL: func @list_item_counts_from_the_end
// CHECK-SAME:    %{{[^:]+}}: i64, %[[B:[^:]+]]: i64
// CHECK:       return %[[B]] : i64
func.func @list_item_counts_from_the_end(%a: !torch.int, %b: !torch.int) -> !torch.int {
  %int-1 = torch.constant.int -1
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.__getitem__.t %list_a_b, %int-1 : !torch.list<int>, !torch.int -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @joined_lists_keep_their_order
// CHECK-SAME:    %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64, %[[C:[^:]+]]: i64
// CHECK:       return %[[A]], %[[B]], %[[C]] :
func.func @joined_lists_keep_their_order(
    %a: !torch.int, %b: !torch.int, %c: !torch.int) -> (!torch.int, !torch.int, !torch.int) {
  %list_a = torch.prim.ListConstruct %a : (!torch.int) -> !torch.list<int>
  %list_b_c = torch.prim.ListConstruct %b, %c : (!torch.int, !torch.int) -> !torch.list<int>
  %both = torch.aten.add.t %list_a, %list_b_c : !torch.list<int>, !torch.list<int> -> !torch.list<int>
  %y:3 = torch.prim.ListUnpack %both : !torch.list<int> -> !torch.int, !torch.int, !torch.int
  return %y#0, %y#1, %y#2 : !torch.int, !torch.int, !torch.int
}

// -----

// CHECK-LABEL: func @list_slice_takes_its_step
// CHECK-SAME:    %[[A:[^:]+]]: i64, %{{[^:]+}}: i64, %[[C:[^:]+]]: i64
// CHECK:       return %[[A]], %[[C]] :
func.func @list_slice_takes_its_step(%a: !torch.int, %b: !torch.int, %c: !torch.int) -> (!torch.int, !torch.int) {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %list_a_b_c = torch.prim.ListConstruct %a, %b, %c : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %some = torch.aten.slice.t %list_a_b_c, %none, %none, %int2
      : !torch.list<int>, !torch.none, !torch.none, !torch.int -> !torch.list<int>
  %y:2 = torch.prim.ListUnpack %some : !torch.list<int> -> !torch.int, !torch.int
  return %y#0, %y#1 : !torch.int, !torch.int
}

// -----

// CHECK-LABEL: func @length_of_a_list_is_a_constant
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : i64
// CHECK:       return %[[TWO]] : i64
func.func @length_of_a_list_is_a_constant(%a: !torch.int, %b: !torch.int) -> !torch.int {
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.len.t %list_a_b : !torch.list<int> -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @static_information_does_not_copy
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK:       %[[CAST:.+]] = tensor.cast %[[X]] : tensor<?xf32> to tensor<4xf32>
// CHECK:       return %[[CAST]] :
func.func @static_information_does_not_copy(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.tensor_static_info_cast %x : !torch.vtensor<[?],f32> to !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @builtin_tensor_takes_the_declared_sign
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8
// CHECK:         %[[REAL:.+]] = arith.uitofp %[[X_I]] : i8 to f32
// CHECK:         math.sqrt %[[REAL]] : f32
// CHECK:       return %[[Y]] :
func.func @builtin_tensor_takes_the_declared_sign(%x: tensor<4xi8>) -> !torch.vtensor<[4],f32> {
  %bytes = torch_c.from_builtin_tensor %x : tensor<4xi8> -> !torch.vtensor<[4],ui8>
  %y = torch.aten.sqrt %bytes : !torch.vtensor<[4],ui8> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @mutation_of_an_input_is_refused(%x: !torch.tensor<[4],f32>, %new: !torch.vtensor<[4],f32>) {
  // expected-error @below {{the IR changes a tensor that outlives the call}}
  torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[4],f32>, !torch.tensor<[4],f32>
  return
}

// -----

func.func @item_past_the_end(%a: !torch.int) {
  %int1 = torch.constant.int 1
  %list_a = torch.prim.ListConstruct %a : (!torch.int) -> !torch.list<int>
  // expected-error @below {{a list of 1 has no item 1}}
  %y = torch.aten.__getitem__.t %list_a, %int1 : !torch.list<int>, !torch.int -> !torch.int
  return
}

// -----

func.func @list_slice_with_a_step_of_zero(%a: !torch.int) {
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  %list_a = torch.prim.ListConstruct %a : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the step is 0}}
  %y = torch.aten.slice.t %list_a, %none, %none, %int0
      : !torch.list<int>, !torch.none, !torch.none, !torch.int -> !torch.list<int>
  return
}
