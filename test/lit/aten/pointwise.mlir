// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:       #[[ROW:.+]] = affine_map<(d0, d1) -> (d1)>
// CHECK-LABEL: func @add_promotes_unsigned_and_broadcasts_in_place
// CHECK-SAME:    %[[A:.+]]: tensor<?x4xi8> {{.*}}, %[[B:.+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}#[[ROW]]{{.*}} ins(%[[A]], %[[B]]
// CHECK:         %[[WIDE:.+]] = arith.uitofp
// CHECK-NEXT:    arith.addf %[[WIDE]]
// CHECK:       return %[[Y]]
func.func @add_promotes_unsigned_and_broadcasts_in_place(%a: !torch.vtensor<[?,4],ui8>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4],f32> {
  %one = torch.constant.int 1
  %y = torch.aten.add.Tensor %a, %b, %one : !torch.vtensor<[?,4],ui8>, !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @small_powers_are_products
// CHECK:       ^bb0(%[[X:[^:]+]]: f32
// CHECK-NEXT:    %[[SQUARE:.+]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:    %[[CUBE:.+]] = arith.mulf %[[SQUARE]], %[[X]]
// CHECK-NEXT:    linalg.yield %[[CUBE]]
func.func @small_powers_are_products(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %three = torch.constant.int 3
  %y = torch.aten.pow.Tensor_Scalar %x, %three : !torch.vtensor<[8],f32>, !torch.int -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

// CHECK-LABEL: func @half_tanh_is_one_f32_op
// CHECK:       %[[WIDE:.+]] = arith.extf
// CHECK-NEXT:  %[[TANH:.+]] = math.tanh %[[WIDE]] : f32
// CHECK-NEXT:  arith.truncf %[[TANH]]
func.func @half_tanh_is_one_f32_op(%x: !torch.vtensor<[8],f16>) -> !torch.vtensor<[8],f16> {
  %y = torch.aten.tanh %x : !torch.vtensor<[8],f16> -> !torch.vtensor<[8],f16>
  return %y : !torch.vtensor<[8],f16>
}

// -----

// CHECK-LABEL: func @double_tanh_needs_no_libm
// CHECK-NOT:   math.{{tanh|exp}}
// CHECK:       return
func.func @double_tanh_needs_no_libm(%x: !torch.vtensor<[8],f64>) -> !torch.vtensor<[8],f64> {
  %y = torch.aten.tanh %x : !torch.vtensor<[8],f64> -> !torch.vtensor<[8],f64>
  return %y : !torch.vtensor<[8],f64>
}

// -----

// CHECK-LABEL: func @arithmetic_on_sizes_cancels
// CHECK:       %[[N:.+]] = tensor.dim
// CHECK-NEXT:  %[[OUT:.+]] = tensor.empty(%[[N]])
// CHECK-NEXT:  linalg.fill {{.*}} outs(%[[OUT]]
func.func @arithmetic_on_sizes_cancels(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor<[?],f32> {
  %none = torch.constant.none
  %six = torch.constant.int 6
  %count = torch.aten.numel %x : !torch.vtensor<[?,6],f32> -> !torch.int
  %n = torch.aten.floordiv.int %count, %six : !torch.int, !torch.int -> !torch.int
  %shape = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %y = torch.aten.ones %shape, %none, %none, %none, %none : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @integer_divisors_are_checked
// CHECK:       arith.divsi
// CHECK:       cf.assert {{.*}} "integer division by zero"
func.func @integer_divisors_are_checked(%a: !torch.vtensor<[4],si64>, %b: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64> {
  %y = torch.aten.floor_divide %a, %b : !torch.vtensor<[4],si64>, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

func.func @unknown_approximation(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %how = torch.constant.str "sigmoid"
  // expected-error @below {{approximate must be 'none' or 'tanh', not 'sigmoid'}}
  %y = torch.aten.gelu %x, %how : !torch.vtensor<[8],f32>, !torch.str -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}
