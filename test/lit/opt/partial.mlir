// RUN: torchlin-opt %s --convert-torch-to-linalg=partial --split-input-file --verify-diagnostics --verify-roundtrip | FileCheck %s

// The op gets Torch values again: constants as they were, and the rest through casts.
// CHECK-LABEL: func @between_two_ops(%arg0: tensor<?x4xi8>
// CHECK-DAG:   %[[NONE:.+]] = torch.constant.none
// CHECK-DAG:   %[[TWO:.+]] = torch.constant.int 2
// CHECK:       %[[NOT:.+]] = linalg.generic
// CHECK:       %[[X:.+]] = torch_c.from_builtin_tensor %[[NOT]] : tensor<?x4xi8> -> !torch.vtensor<[?,4],ui8>
// CHECK:       %[[N:.+]] = torch_c.from_i64
// CHECK:       %[[LIST:.+]] = torch.prim.ListConstruct %[[N]], %[[TWO]]
// CHECK:       %[[Y:.+]] = torch.operator "torch.mylib.odd"(%[[X]], %[[LIST]], %[[NONE]])
// CHECK:       %[[BACK:.+]] = torch_c.to_builtin_tensor %[[Y]]
// CHECK:       linalg.generic {{.*}} ins(%[[BACK]]
!t = !torch.vtensor<[?,4],ui8>
func.func @between_two_ops(%x: !t) -> !t {
  %none = torch.constant.none
  %zero = torch.constant.int 0
  %two = torch.constant.int 2
  %a = torch.aten.bitwise_not %x : !t -> !t
  %n = torch.aten.size.int %a, %zero : !t, !torch.int -> !torch.int
  %list = torch.prim.ListConstruct %n, %two : (!torch.int, !torch.int) -> !torch.list<int>
  %b = torch.operator "torch.mylib.odd"(%a, %list, %none) : (!t, !torch.list<int>, !torch.none) -> !t
  %y = torch.aten.bitwise_not %b : !t -> !t
  return %y : !t
}

// -----

// An op that reads a result without a type stays too, and so does the opset.
// CHECK-LABEL: func @untyped
// CHECK-SAME:  torch.onnx_meta.opset_version = 21
// CHECK:       math.absf
// CHECK:       torch.operator "onnx.Odd"({{.*}} : (!torch.vtensor<[4],f32>) -> !torch.vtensor
// CHECK-NEXT:  torch.operator "onnx.Relu"
// CHECK:       arith.negf
!t = !torch.vtensor<[4],f32>
func.func @untyped(%x: !t) -> !t attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a = torch.operator "onnx.Abs"(%x) : (!t) -> !torch.vtensor
  %b = torch.operator "onnx.Odd"(%a) {torch.onnx.axis = 1 : si64} : (!torch.vtensor) -> !torch.vtensor
  %c = torch.operator "onnx.Relu"(%b) : (!torch.vtensor) -> !t
  %y = torch.operator "onnx.Neg"(%c) : (!t) -> !t
  return %y : !t
}

// -----

// An op that has a rule, and is wrong, is still an error.
!t = !torch.vtensor<[4],f32>
func.func @refused(%x: !t) -> !t {
  %three = torch.constant.int 3
  // expected-error @below {{axis 3 is out of range}}
  %y = torch.aten.squeeze.dim %x, %three : !t, !torch.int -> !t
  return %y : !t
}
