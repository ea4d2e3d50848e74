// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// The operand is widened as it is read.
// CHECK-LABEL: // definite:
// CHECK-NEXT:  cholesky {{.*}} <- input_0 {{.*}}blocks of 4
func.func @definite(%a: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> {
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.linalg_cholesky_ex"(%a, %false, %false)
      : (!torch.vtensor<[?,?],f32>, !torch.bool, !torch.bool) -> (!torch.vtensor<[?,?],f32>, !torch.vtensor<[],si32>)
  return %y#0 : !torch.vtensor<[?,?],f32>
}

// CHECK-LABEL: // small_inverses:
// CHECK-NEXT:  lu {{.*}} 4 matrices in a vector
// CHECK:       swap_rows {{.*}} 4 matrices in a vector
// CHECK-NEXT:  solve_triangular {{.*}} 4 matrices in a vector
// CHECK-NEXT:  solve_triangular {{.*}} 4 matrices in a vector
func.func @small_inverses(%a: !torch.vtensor<[?,4,4],f32>) -> !torch.vtensor<[?,4,4],f32> {
  %y = torch.operator "torch.aten.linalg_inv"(%a) : (!torch.vtensor<[?,4,4],f32>) -> !torch.vtensor<[?,4,4],f32>
  return %y : !torch.vtensor<[?,4,4],f32>
}

// CHECK-LABEL: // complex_q:
// CHECK-NEXT:  householder {{.*}} blocks of 4
// CHECK-NEXT:  times_q {{.*}} blocks of 4
func.func @complex_q(%a: !torch.vtensor<[40,30],complex<f32>>) -> !torch.vtensor<[40,30],complex<f32>> {
  %reduced = torch.constant.str "reduced"
  %y:2 = torch.aten.linalg_qr %a, %reduced
      : !torch.vtensor<[40,30],complex<f32>>, !torch.str -> !torch.vtensor<[40,30],complex<f32>>, !torch.vtensor<[30,30],complex<f32>>
  return %y#0 : !torch.vtensor<[40,30],complex<f32>>
}

// CHECK-LABEL: // spectra:
// CHECK:       eigenvalues {{.*}} blocks of 4
// CHECK:       singular_values {{.*}} blocks of 4
// CHECK:       orthogonalize {{.*}} blocks of 4
func.func @spectra(%a: !torch.vtensor<[20,20],f64>) -> (!torch.vtensor<[20],f64>, !torch.vtensor<[20],f64>, !torch.vtensor<[20,20],f64>) {
  %L = torch.constant.str "L"
  %none = torch.constant.none
  %false = torch.constant.bool false
  %e = torch.operator "torch.aten.linalg_eigvalsh"(%a, %L) : (!torch.vtensor<[20,20],f64>, !torch.str) -> !torch.vtensor<[20],f64>
  %s = torch.operator "torch.aten.linalg_svdvals"(%a, %none) : (!torch.vtensor<[20,20],f64>, !torch.none) -> !torch.vtensor<[20],f64>
  %p = torch.operator "torch.aten.linalg_pinv.atol_rtol_float"(%a, %none, %none, %false)
      : (!torch.vtensor<[20,20],f64>, !torch.none, !torch.none, !torch.bool) -> !torch.vtensor<[20,20],f64>
  return %e, %s, %p : !torch.vtensor<[20],f64>, !torch.vtensor<[20],f64>, !torch.vtensor<[20,20],f64>
}

// The matrix is read where it lies.
// CHECK-LABEL: // one_column:
// CHECK-NEXT:  solve_few_columns {{.*}} <- {{.*}}input_0
func.func @one_column(%a: !torch.vtensor<[99,99],f32>, %b: !torch.vtensor<[99,1],f32>) -> !torch.vtensor<[99,1],f32> {
  %true = torch.constant.bool true
  %x = torch.operator "torch.aten.linalg_solve_triangular"(%a, %b, %true, %true, %true)
      : (!torch.vtensor<[99,99],f32>, !torch.vtensor<[99,1],f32>, !torch.bool, !torch.bool, !torch.bool) -> !torch.vtensor<[99,1],f32>
  return %x : !torch.vtensor<[99,1],f32>
}
