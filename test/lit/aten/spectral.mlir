// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @singular_values_assert_convergence
// CHECK-SAME:  %[[A:[^:]+]]: tensor<4x3xf32>
// CHECK:       linalg.generic {{.*}} ins(%[[A]] :
// CHECK:       arith.extf %{{.+}} : f32 to f64
// CHECK:       call @singular_values(
// CHECK:       return {{.*}} : tensor<3xf32>
// CHECK:       func private @orthogonalize(
// CHECK:       scf.while
// CHECK:       func private @singular_values({{.*}} {digits = 24 :
// CHECK:       call @orthogonalize(
// CHECK:       cf.assert {{.*}} "the singular values did not converge"
func.func @singular_values_assert_convergence(%a: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[3],f32> {
  %none = torch.constant.none
  %y = torch.operator "torch.aten.linalg_svdvals"(%a, %none)
      : (!torch.vtensor<[4,3],f32>, !torch.none) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @unused_singular_vectors_are_no_obstacle
// CHECK:       call @singular_values(
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<3xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT2:[^:]+]]: f64
// CHECK:         arith.truncf %[[ELEMENT2]] : f64 to f32
// CHECK:       return %[[Y]] : tensor<3xf32>
func.func @unused_singular_vectors_are_no_obstacle(%a: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[3],f32> {
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y:3 = torch.operator "torch.aten._linalg_svd"(%a, %false, %true, %none)
      : (!torch.vtensor<[4,3],f32>, !torch.bool, !torch.bool, !torch.none)
      -> (!torch.vtensor<[4,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3,3],f32>)
  return %y#1 : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @eigenvalues_read_one_triangle
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<1x3x3xf64>)
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[J:.+]] = linalg.index 2
// CHECK:         %[[OWN:.+]] = tensor.extract %{{.+}}[%[[ZERO]], %[[I]], %[[J]]]
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[ABOVE:.+]] = arith.cmpi slt, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[MIRRORED:.+]] = tensor.extract %{{.+}}[%[[ZERO]], %[[J]], %[[I]]]
// CHECK:         arith.select %[[ABOVE]], %[[OWN]], %[[MIRRORED]] : f64
// CHECK:       call @eigenvalues(
// CHECK:       return {{.*}} : tensor<3xf32>
func.func @eigenvalues_read_one_triangle(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3],f32> {
  %U = torch.constant.str "U"
  %y = torch.operator "torch.aten.linalg_eigvalsh"(%a, %U)
      : (!torch.vtensor<[3,3],f32>, !torch.str) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @rank_counts_values_above_the_tolerance
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f64
// CHECK:       %[[VALUES:.+]] = call @singular_values(
// CHECK:       %[[COUNTS:.+]] = linalg.generic {{.*}} ins(%[[VALUES]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[VALUE:[^:]+]]: f64
// CHECK:       arith.cmpf ole, %[[VALUE]], %[[QUARTER]] : f64
// CHECK:       %[[RANK:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[COUNTS]] : {{.*}}) outs({{.*}} : tensor<1xi64>)
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[RANK]] []
// CHECK:       return %[[Y]] :
func.func @rank_counts_values_above_the_tolerance(%a: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[],si64> {
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.linalg_matrix_rank"(%a, %float0.25, %false)
      : (!torch.vtensor<[4,3],f32>, !torch.float, !torch.bool) -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

// CHECK-LABEL: func @pseudo_inverse_has_the_transposed_shape
// CHECK:       cf.assert {{.*}} "the singular values did not converge"
// CHECK:       %[[VECTORS:.+]] = linalg.transpose {{.*}} outs({{.*}} : tensor<?x3x3xf64>) permutation = [0, 2, 1]
// CHECK:       %[[PRODUCT:.+]] = linalg.batch_matmul ins(%[[VECTORS]], %{{.+}} : tensor<?x3x3xf64>, tensor<?x3x4xf64>) outs({{.*}} : tensor<?x3x4xf64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[PRODUCT]] :
// CHECK-NEXT:  ^bb0(%[[PRODUCT_I:[^:]+]]: f64
// CHECK:         arith.truncf %[[PRODUCT_I]] : f64 to f32
// CHECK:       return %[[Y]] : tensor<?x3x4xf32>
func.func @pseudo_inverse_has_the_transposed_shape(%a: !torch.vtensor<[?,4,3],f32>) -> !torch.vtensor<[?,3,4],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.linalg_pinv.atol_rtol_float"(%a, %none, %none, %false)
      : (!torch.vtensor<[?,4,3],f32>, !torch.none, !torch.none, !torch.bool) -> !torch.vtensor<[?,3,4],f32>
  return %y : !torch.vtensor<[?,3,4],f32>
}

// -----

// CHECK-LABEL: func @matrix_exponential_squares_in_a_loop
// CHECK-COUNT-7: linalg.batch_matmul
// CHECK:       scf.for
// CHECK:         %[[SQUARE:.+]] = linalg.batch_matmul {{.*}} outs({{.*}} : tensor<1x3x3xf64>)
// CHECK:         linalg.generic {{.*}} ins(%{{.+}}, %[[SQUARE]], %{{.+}} :
// CHECK-NEXT:    ^bb0(%[[ELEMENT2:[^:]+]]: i64, %[[SQUARE_I:[^:]+]]: f64, %[[ELEMENT3:[^:]+]]: f64
// CHECK:           %[[NEEDED:.+]] = arith.cmpi sgt, %[[ELEMENT2]], %{{.+}} : i64
// CHECK:           arith.select %[[NEEDED]], %[[SQUARE_I]], %[[ELEMENT3]] : f64
func.func @matrix_exponential_squares_in_a_loop(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32> {
  %y = torch.operator "torch.aten.linalg_matrix_exp"(%a) : (!torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32>
  return %y : !torch.vtensor<[3,3],f32>
}

// -----

func.func @singular_vectors(%a: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[4,3],f32> {
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{its vectors are only defined up to sign}}
  %u, %s, %v = torch.operator "torch.aten._linalg_svd"(%a, %false, %true, %none)
      : (!torch.vtensor<[4,3],f32>, !torch.bool, !torch.bool, !torch.none)
      -> (!torch.vtensor<[4,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3,3],f32>)
  return %u : !torch.vtensor<[4,3],f32>
}

// -----

func.func @eigenvectors(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32> {
  %L = torch.constant.str "L"
  %true = torch.constant.bool true
  // expected-error @below {{its vectors are only defined up to sign}}
  %values, %vectors = torch.operator "torch.aten._linalg_eigh"(%a, %L, %true)
      : (!torch.vtensor<[3,3],f32>, !torch.str, !torch.bool) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3,3],f32>)
  return %vectors : !torch.vtensor<[3,3],f32>
}

// -----

func.func @unknown_triangle(%a: !torch.vtensor<[3,3],f32>) {
  %X = torch.constant.str "X"
  // expected-error @below {{the triangle 'X' is not known}}
  %y = torch.operator "torch.aten.linalg_eigvalsh"(%a, %X)
      : (!torch.vtensor<[3,3],f32>, !torch.str) -> !torch.vtensor<[3],f32>
  return
}
