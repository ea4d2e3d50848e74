// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @errors_are_asserted_under_the_name_of_the_caller
// CHECK-SAME:    %[[INFO:[^:]+]]: tensor<2xi32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK:       %[[FAILED:.+]] = linalg.generic {{.*}} ins(%[[INFO]] :
// CHECK-NEXT:  ^bb0(%[[INFO_I:[^:]+]]: i32
// CHECK:         arith.cmpi ne, %[[INFO_I]], %[[ZERO]] : i32
// CHECK:       %[[FLAGS:.+]] = linalg.generic {{.*}} ins(%[[FAILED]] :
// CHECK:       %[[ANY:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[FLAGS]] : {{.*}}) outs({{.*}} : tensor<i32>)
// CHECK:       %[[READ:.+]] = tensor.extract %[[ANY]][]
// CHECK:       %[[NONE:.+]] = arith.cmpi sle, %[[READ]], %[[ZERO]] : i32
// CHECK:       cf.assert %[[NONE]], "inv: a matrix is singular or not positive definite"
func.func @errors_are_asserted_under_the_name_of_the_caller(%info: !torch.vtensor<[2],si32>) {
  %inv = torch.constant.str "inv"
  %false = torch.constant.bool false
  torch.operator "torch.aten._linalg_check_errors"(%info, %inv, %false)
      : (!torch.vtensor<[2],si32>, !torch.str, !torch.bool) -> ()
  return
}

// -----

// CHECK-LABEL: func @pivots_count_from_one
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3x3xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK:       linalg.generic {{.*}} ins(%[[A]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32
// CHECK:         arith.extf %[[A_I]] : f32 to f64
// CHECK:       call @lu(
// CHECK:         %[[SUM:.+]] = arith.addi %{{.+}}, %[[ONE]] : i64
// CHECK:         %[[NARROW:.+]] = arith.trunci %[[SUM]] : i64 to i32
// CHECK:         linalg.yield %[[NARROW]] : i32
// CHECK:       return {{.*}} : tensor<3xi32>
func.func @pivots_count_from_one(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3],si32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y:3 = torch.operator "torch.aten.linalg_lu_factor_ex"(%a, %true, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3],si32>, !torch.vtensor<[],si32>)
  return %y#1 : !torch.vtensor<[3],si32>
}

// -----

// CHECK-LABEL: func @lower_factor_has_a_unit_diagonal
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[ZERO_F64:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       call @lu(
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<1x3x3xf64>)
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[J:.+]] = linalg.index 2
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[BELOW:.+]] = arith.cmpi sge, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[READ:.+]] = tensor.extract %{{.+}}#0[%[[ZERO_INDEX]], %[[I]], %[[J]]]
// CHECK:         %[[KEPT:.+]] = arith.select %[[BELOW]], %[[READ]], %[[ZERO_F64]] : f64
// CHECK:         %[[DIAGONAL:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[DIAGONAL]], %[[ONE]], %[[KEPT]] : f64
// CHECK:         linalg.yield %[[CHOSEN]] : f64
func.func @lower_factor_has_a_unit_diagonal(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32> {
  %true = torch.constant.bool true
  %y:3 = torch.operator "torch.aten.linalg_lu"(%a, %true)
      : (!torch.vtensor<[3,3],f32>, !torch.bool)
      -> (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>)
  return %y#1 : !torch.vtensor<[3,3],f32>
}

// -----

// CHECK-LABEL: func @unpacked_upper_factor_is_a_triangle
// CHECK-DAG:   %[[ZERO_F64:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK-NOT:   call @
// CHECK:       %[[UPPER:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x3xf64>)
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[J:.+]] = linalg.index 2
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[ABOVE:.+]] = arith.cmpi sle, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[READ:.+]] = tensor.extract %{{.+}}[%[[ZERO_INDEX]], %[[I]], %[[J]]]
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[ABOVE]], %[[READ]], %[[ZERO_F64]] : f64
// CHECK:         linalg.yield %[[CHOSEN]] : f64
// CHECK:       %[[NARROW:.+]] = linalg.generic {{.*}} ins(%[[UPPER]] :
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[NARROW]] {{\[}}[0, 1], [2]]
// CHECK:       return %[[Y]] :
func.func @unpacked_upper_factor_is_a_triangle(
    %factors: !torch.vtensor<[3,3],f32>, %pivots: !torch.vtensor<[3],si32>) -> !torch.vtensor<[3,3],f32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y:3 = torch.operator "torch.aten.lu_unpack"(%factors, %pivots, %true, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3],si32>, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[0],f32>, !torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>)
  return %y#2 : !torch.vtensor<[3,3],f32>
}

// -----

// CHECK-LABEL: func @lu_solve_checks_its_pivots
// CHECK-SAME:    %{{[^:]+}}: tensor<3x3xf32>, %[[PIVOTS:[^:]+]]: tensor<3xi32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i32
// CHECK:       %[[FROM_ZERO:.+]] = linalg.generic {{.*}} ins(%[[PIVOTS]] :
// CHECK-NEXT:  ^bb0(%[[PIVOTS_I:[^:]+]]: i32
// CHECK:         arith.subi %[[PIVOTS_I]], %[[ONE]] : i32
// CHECK:       linalg.generic {{.*}} ins(%[[FROM_ZERO]] :
// CHECK-NEXT:  ^bb0(%[[FROM_ZERO_I:[^:]+]]: i32
// CHECK:         %[[WIDE:.+]] = arith.extsi %[[FROM_ZERO_I]] : i32 to i64
// CHECK:         arith.cmpi sge, %[[WIDE]], %[[ZERO]] : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 3"
// CHECK:       call @swap_rows(
// CHECK:       return {{.*}} : tensor<3x2xf32>
func.func @lu_solve_checks_its_pivots(
    %factors: !torch.vtensor<[3,3],f32>, %pivots: !torch.vtensor<[3],si32>, %b: !torch.vtensor<[3,2],f32>)
    -> !torch.vtensor<[3,2],f32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.linalg_lu_solve"(%factors, %pivots, %b, %true, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3],si32>, !torch.vtensor<[3,2],f32>, !torch.bool, !torch.bool)
      -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @solve_asserts_that_the_matrix_is_regular
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3x3xf32>
// CHECK:       linalg.generic {{.*}} ins(%[[A]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32
// CHECK:         arith.extf %[[A_I]] : f32 to f64
// CHECK:       call @lu(
// CHECK:       cf.assert %{{.+}}, "a matrix is singular"
// CHECK:       call @solve_triangular
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %{{.+}} {{\[}}[0, 1, 2]] {{.*}} into tensor<3xf32>
// CHECK:       return %[[Y]] :
func.func @solve_asserts_that_the_matrix_is_regular(
    %a: !torch.vtensor<[3,3],f32>, %b: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
  %true = torch.constant.bool true
  %y = torch.operator "torch.aten.linalg_solve"(%a, %b, %true)
      : (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3],f32>, !torch.bool) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @inverse_checks_a_dynamic_matrix
// CHECK:       cf.assert %{{.+}}, "the sides of a square matrix differ"
// CHECK:       call @lu(
// CHECK:       cf.assert %{{.+}}, "a matrix is singular"
// CHECK:       call @solve_triangular
// CHECK:       return {{.*}} : tensor<?x?xf32>
func.func @inverse_checks_a_dynamic_matrix(%a: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32> {
  %y = torch.operator "torch.aten.linalg_inv"(%a) : (!torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// -----

// CHECK-LABEL: func @determinant_is_the_product_of_the_diagonal
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK:       call @lu(
// CHECK:         arith.negf
// CHECK:       %[[ONES:.+]] = linalg.fill ins(%[[ONE]] : {{.*}}) outs({{.*}} : tensor<2xf64>)
// CHECK:       linalg.generic {{.*}}["parallel", "reduction"]} {{.*}} outs(%[[ONES]] : tensor<2xf64>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: f64, %[[SO_FAR:[^:]+]]: f64
// CHECK:         arith.mulf %[[SO_FAR]], %[[ELEMENT]] : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT2:[^:]+]]: f64
// CHECK:         arith.truncf %[[ELEMENT2]] : f64 to f32
// CHECK:       return %[[Y]] :
func.func @determinant_is_the_product_of_the_diagonal(%a: !torch.vtensor<[2,3,3],f32>) -> !torch.vtensor<[2],f32> {
  %y = torch.aten.linalg_det %a : !torch.vtensor<[2,3,3],f32> -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @slogdet_sums_logarithms
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:       call @lu(
// CHECK:       %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<2xf64>)
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} {{.*}} outs(%[[ZEROS]] : tensor<2xf64>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: f64, %[[SO_FAR:[^:]+]]: f64
// CHECK:         arith.addf %[[SO_FAR]], %[[ELEMENT]] : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f64
// CHECK:         arith.truncf %[[SUMS_I]] : f64 to f32
// CHECK:       return %[[Y]] :
func.func @slogdet_sums_logarithms(%a: !torch.vtensor<[2,3,3],f32>) -> !torch.vtensor<[2],f32> {
  %y:2 = torch.aten.linalg_slogdet %a : !torch.vtensor<[2,3,3],f32> -> !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>
  return %y#1 : !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @triangular_system_divides_by_the_diagonal
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3x3xf32>
// CHECK:       %[[WIDE:.+]] = linalg.generic {{.*}} ins(%[[A]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32
// CHECK:         arith.extf %[[A_I]] : f32 to f64
// CHECK:       %[[MATRIX:.+]] = tensor.expand_shape %[[WIDE]] {{\[}}[0, 1], [2]] {{.*}} into tensor<1x3x3xf64>
// CHECK:       call @solve_triangular(%[[MATRIX]],
// CHECK:       func private @solve_triangular(%[[TRIANGLE:[^:]+]]:
// CHECK-SAME:    unit = false, upper = true
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       scf.for
// CHECK:           %[[STEP:.+]] = arith.subi %[[TWO]], %{{.+}} : index
// CHECK:           %[[SIDE:.+]] = tensor.extract %{{.+}}[%[[ZERO]], %[[STEP]], %{{.+}}]
// CHECK:           %[[PIVOT:.+]] = tensor.extract %[[TRIANGLE]][%[[ZERO]], %[[STEP]], %[[STEP]]]
// CHECK:           %[[SOLVED:.+]] = arith.divf %[[SIDE]], %[[PIVOT]] : f64
// CHECK:           %[[ENTRY:.+]] = tensor.extract %[[TRIANGLE]][%[[ZERO]], %{{.+}}, %[[STEP]]]
// CHECK:           %[[PRODUCT:.+]] = arith.mulf %[[ENTRY]], %[[SOLVED]] : f64
// CHECK:           arith.subf %{{.+}}, %[[PRODUCT]] : f64
func.func @triangular_system_divides_by_the_diagonal(
    %a: !torch.vtensor<[3,3],f32>, %b: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,2],f32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.linalg_solve_triangular"(%a, %b, %true, %true, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3,2],f32>, !torch.bool, !torch.bool, !torch.bool)
      -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @unit_triangle_needs_no_division
// CHECK:       return {{.*}} : tensor<3x2xf32>
// CHECK:       func private @solve_triangular({{.*}} unit = true
// CHECK-NOT:   arith.divf
// CHECK:       %[[PRODUCT:.+]] = arith.mulf
// CHECK:       arith.subf %{{.+}}, %[[PRODUCT]] : f64
// CHECK-NOT:   arith.divf
// CHECK:       return
func.func @unit_triangle_needs_no_division(
    %b: !torch.vtensor<[3,2],f32>, %a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,2],f32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.triangular_solve"(%b, %a, %true, %false, %true)
      : (!torch.vtensor<[3,2],f32>, !torch.vtensor<[3,3],f32>, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[3,2],f32>, !torch.vtensor<[3,3],f32>)
  return %y#0 : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @cholesky_asserts_that_the_matrix_is_definite
// CHECK:       call @cholesky(
// CHECK:       cf.assert %{{.+}}, "a matrix is not positive definite"
// CHECK:       func private @cholesky(
// CHECK:       scf.for
// CHECK:       %[[ROOT:.+]] = math.sqrt
// CHECK:       arith.divf %{{.+}}, %[[ROOT]] : f64
func.func @cholesky_asserts_that_the_matrix_is_definite(%a: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32> {
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.linalg_cholesky"(%a, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.bool) -> !torch.vtensor<[3,3],f32>
  return %y : !torch.vtensor<[3,3],f32>
}

// -----

// CHECK-LABEL: func @cholesky_solve_substitutes_twice
// CHECK:       %[[HALFWAY:.+]] = call @solve_triangular
// CHECK:       call @solve_triangular{{.*}}, %[[HALFWAY]])
// CHECK:       return {{.*}} : tensor<3x2xf32>
func.func @cholesky_solve_substitutes_twice(
    %b: !torch.vtensor<[3,2],f32>, %factor: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,2],f32> {
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.cholesky_solve"(%b, %factor, %false)
      : (!torch.vtensor<[3,2],f32>, !torch.vtensor<[3,3],f32>, !torch.bool) -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @cholesky_inverse_asserts_a_diagonal_without_zeros
// CHECK-SAME:    %[[FACTOR:[^:]+]]: tensor<3x3xf32>
// CHECK-DAG:   %[[ZERO_F64:.+]] = arith.constant 0.000000e+00 : f64
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       %[[WIDE:.+]] = linalg.generic {{.*}} ins(%[[FACTOR]] :
// CHECK:       %[[MATRIX:.+]] = tensor.expand_shape %[[WIDE]] {{\[}}[0, 1], [2]] {{.*}} into tensor<1x3x3xf64>
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<1x3xi32>)
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[READ:.+]] = tensor.extract %[[MATRIX]][%[[ZERO_INDEX]], %[[I]], %[[I]]]
// CHECK:         arith.cmpf oeq, %[[READ]], %[[ZERO_F64]] : f64
// CHECK:       cf.assert %{{.+}}, "a matrix is singular"
// CHECK:       call @solve_triangular
// CHECK:       call @solve_triangular
func.func @cholesky_inverse_asserts_a_diagonal_without_zeros(
    %factor: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3,3],f32> {
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.cholesky_inverse"(%factor, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.bool) -> !torch.vtensor<[3,3],f32>
  return %y : !torch.vtensor<[3,3],f32>
}

// -----

// CHECK-LABEL: func @geqrf_gives_a_factor_for_each_reflector
// CHECK:       call @householder({{.*}} -> (tensor<1x4x3xf64>, tensor<1x3xf64>)
// CHECK:       return {{.*}} : tensor<3xf32>
// CHECK:       scf.for
// CHECK:       math.sqrt
// CHECK:       arith.divf
func.func @geqrf_gives_a_factor_for_each_reflector(%a: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[3],f32> {
  %y:2 = torch.operator "torch.aten.geqrf"(%a)
      : (!torch.vtensor<[4,3],f32>) -> (!torch.vtensor<[4,3],f32>, !torch.vtensor<[3],f32>)
  return %y#1 : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @mode_r_gives_an_empty_q
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:       %[[UPPER:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x3xf64>)
// CHECK:         %[[ROW:.+]] = arith.index_cast
// CHECK:         %[[COLUMN:.+]] = arith.index_cast
// CHECK:         %[[ABOVE:.+]] = arith.cmpi sle, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         arith.select %[[ABOVE]], %{{.+}}, %[[ZERO]] : f64
// CHECK:       %[[NARROW:.+]] = linalg.generic {{.*}} ins(%[[UPPER]] :
// CHECK:       %[[R:.+]] = tensor.collapse_shape %[[NARROW]] {{\[}}[0, 1], [2]]
// CHECK:       %[[NOTHING:.+]] = tensor.empty()
// CHECK:       return %[[NOTHING]], %[[R]] : tensor<0xf32>, tensor<3x3xf32>
func.func @mode_r_gives_an_empty_q(
    %a: !torch.vtensor<[4,3],f32>) -> (!torch.vtensor<[0],f32>, !torch.vtensor<[3,3],f32>) {
  %r = torch.constant.str "r"
  %y:2 = torch.aten.linalg_qr %a, %r
      : !torch.vtensor<[4,3],f32>, !torch.str -> !torch.vtensor<[0],f32>, !torch.vtensor<[3,3],f32>
  return %y#0, %y#1 : !torch.vtensor<[0],f32>, !torch.vtensor<[3,3],f32>
}

// -----

// CHECK-LABEL: func @householder_product_checks_the_number_of_reflectors
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : i64
// CHECK:       %[[TEST:.+]] = arith.cmpi sle, %{{.+}}, %[[THREE]] : i64
// CHECK:       cf.assert %[[TEST]], "there are too few reflectors"
// CHECK:       call @times_q(
// CHECK:       return {{.*}} : tensor<4x3xf32>
func.func @householder_product_checks_the_number_of_reflectors(
    %a: !torch.vtensor<[4,3],f32>, %tau: !torch.vtensor<[?],f32>) -> !torch.vtensor<[4,3],f32> {
  %y = torch.operator "torch.aten.linalg_householder_product"(%a, %tau)
      : (!torch.vtensor<[4,3],f32>, !torch.vtensor<[?],f32>) -> !torch.vtensor<[4,3],f32>
  return %y : !torch.vtensor<[4,3],f32>
}

// -----

// CHECK-LABEL: func @ormqr_checks_the_length_of_the_columns
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4 : i64
// CHECK:       %[[CAST:.+]] = arith.index_cast
// CHECK:       %[[TEST:.+]] = arith.cmpi eq, %[[CAST]], %[[FOUR]] : i64
// CHECK:       cf.assert %[[TEST]], "the lengths of the reflectors and of the columns differ"
// CHECK:       call @times_q(
// CHECK:       return {{.*}} : tensor<4x2xf32>
func.func @ormqr_checks_the_length_of_the_columns(
    %a: !torch.vtensor<[4,3],f32>, %tau: !torch.vtensor<[3],f32>, %c: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[4,2],f32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.ormqr"(%a, %tau, %c, %true, %false)
      : (!torch.vtensor<[4,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[?,2],f32>, !torch.bool, !torch.bool)
      -> !torch.vtensor<[4,2],f32>
  return %y : !torch.vtensor<[4,2],f32>
}

// -----

func.func @lu_without_pivoting(%a: !torch.vtensor<[3,3],f32>) {
  %false = torch.constant.bool false
  // expected-error @below {{LU without pivoting is not supported}}
  %y:3 = torch.operator "torch.aten.linalg_lu"(%a, %false)
      : (!torch.vtensor<[3,3],f32>, !torch.bool)
      -> (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>)
  return
}

// -----

func.func @more_pivots_than_rows(%factors: !torch.vtensor<[3,3],f32>, %pivots: !torch.vtensor<[4],si32>) {
  %true = torch.constant.bool true
  // expected-error @below {{there are more pivots than rows}}
  %y:3 = torch.operator "torch.aten.lu_unpack"(%factors, %pivots, %true, %true)
      : (!torch.vtensor<[3,3],f32>, !torch.vtensor<[4],si32>, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>, !torch.vtensor<[3,3],f32>)
  return
}

// -----

func.func @matrix_that_is_not_square(%a: !torch.vtensor<[3,4],f32>) {
  // expected-error @below {{the sides of a square matrix differ}}
  %y = torch.operator "torch.aten.linalg_inv"(%a) : (!torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32>
  return
}

// -----

func.func @unknown_mode_of_qr(%a: !torch.vtensor<[4,3],f32>) {
  %full = torch.constant.str "full"
  // expected-error @below {{the mode 'full' is not known}}
  %y:2 = torch.aten.linalg_qr %a, %full
      : !torch.vtensor<[4,3],f32>, !torch.str -> !torch.vtensor<[4,3],f32>, !torch.vtensor<[3,3],f32>
  return
}
