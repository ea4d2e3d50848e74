// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @add_promotes_unsigned_and_broadcasts_in_place
// CHECK-SAME:    %[[A:.+]]: tensor<?x4xi8> {{.*}}, %[[B:.+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}affine_map<(d0, d1) -> (d1)>{{.*}} ins(%[[A]], %[[B]]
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

// CHECK-LABEL: func @integer_divisors_are_checked
// CHECK:       arith.divsi
// CHECK:       cf.assert {{.*}} "integer division by zero"
func.func @integer_divisors_are_checked(%a: !torch.vtensor<[4],si64>, %b: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64> {
  %y = torch.aten.floor_divide %a, %b : !torch.vtensor<[4],si64>, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @alpha_scales_the_second_operand
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[B_I]], %[[THREE]] : f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[A_I]], %[[SCALED]] : f32
// CHECK:         linalg.yield %[[DIFFERENCE]] : f32
// CHECK:       return %[[Y]] :
func.func @alpha_scales_the_second_operand(
    %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %int3 = torch.constant.int 3
  %y = torch.aten.sub.Tensor %a, %b, %int3
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @rsub_subtracts_the_scaled_tensor_from_the_number
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[FIVE]], %[[SCALED]] : f32
// CHECK:         linalg.yield %[[DIFFERENCE]] : f32
// CHECK:       return %[[Y]] :
func.func @rsub_subtracts_the_scaled_tensor_from_the_number(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float5.0 = torch.constant.float 5.0
  %int2 = torch.constant.int 2
  %y = torch.aten.rsub.Scalar %x, %float5.0, %int2
      : !torch.vtensor<[4],f32>, !torch.float, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @dynamic_sizes_are_checked_to_broadcast
// CHECK-SAME:    %[[A:[^:]+]]: tensor<?xf32>, %[[B:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[A_DIM:.+]] = tensor.dim %[[A]], %[[ZERO]] :
// CHECK:       %[[B_DIM:.+]] = tensor.dim %[[B]], %[[ZERO]] :
// CHECK:       %[[M:.+]] = arith.index_cast %[[A_DIM]] :
// CHECK:       %[[N:.+]] = arith.index_cast %[[B_DIM]] :
// CHECK:       %[[SAME:.+]] = arith.cmpi eq, %[[M]], %[[N]] : i64
// CHECK:       %[[A_IS_ONE:.+]] = arith.cmpi eq, %[[M]], %[[ONE]] : i64
// CHECK:       %[[EITHER:.+]] = arith.ori %[[SAME]], %[[A_IS_ONE]] : i1
// CHECK:       %[[B_IS_ONE:.+]] = arith.cmpi eq, %[[N]], %[[ONE]] : i64
// CHECK:       %[[FITS:.+]] = arith.ori %[[EITHER]], %[[B_IS_ONE]] : i1
// CHECK:       cf.assert %[[FITS]], "sizes that must broadcast differ"
// CHECK:       %[[WIDE_A:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xf32>)
// CHECK:         tensor.extract %[[A]][%{{.+}}]
// CHECK:       %[[WIDE_B:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xf32>)
// CHECK:         tensor.extract %[[B]][%{{.+}}]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[WIDE_A]], %[[WIDE_B]] :
// CHECK-NEXT:  ^bb0(%[[WIDE_A_I:[^:]+]]: f32, %[[WIDE_B_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[WIDE_A_I]], %[[WIDE_B_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @dynamic_sizes_are_checked_to_broadcast(
    %a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @true_division_of_integers_is_in_f32
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi64>, %[[B:[^:]+]]: tensor<4xi64>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i64, %[[B_I:[^:]+]]: i64
// CHECK:         %[[REAL_A:.+]] = arith.sitofp %[[A_I]] : i64 to f32
// CHECK:         %[[REAL_B:.+]] = arith.sitofp %[[B_I]] : i64 to f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[REAL_A]], %[[REAL_B]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @true_division_of_integers_is_in_f32(
    %a: !torch.vtensor<[4],si64>, %b: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.div.Tensor %a, %b : !torch.vtensor<[4],si64>, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @unsigned_maximum_compares_unsigned
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi8> {{[^%]*}} %[[B:[^:]+]]: tensor<4xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i8, %[[B_I:[^:]+]]: i8
// CHECK:         %[[MAX:.+]] = arith.maxui %[[A_I]], %[[B_I]] : i8
// CHECK:         linalg.yield %[[MAX]] : i8
// CHECK:       return %[[Y]] :
func.func @unsigned_maximum_compares_unsigned(
    %a: !torch.vtensor<[4],ui8>, %b: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8> {
  %y = torch.aten.maximum %a, %b : !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8> -> !torch.vtensor<[4],ui8>
  return %y : !torch.vtensor<[4],ui8>
}

// -----

// CHECK-LABEL: func @fmax_passes_over_nan
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[NAN:.+]] = arith.cmpf une, %[[A_I]], %[[A_I]] : f32
// CHECK:         %[[GREATER:.+]] = arith.cmpf ogt, %[[B_I]], %[[A_I]] : f32
// CHECK:         %[[EITHER:.+]] = arith.ori %[[NAN]], %[[GREATER]] : i1
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[EITHER]], %[[B_I]], %[[A_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @fmax_passes_over_nan(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.fmax %a, %b : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @lerp_starts_from_the_nearer_end
// CHECK-SAME:    %[[START:[^:]+]]: tensor<4xf32>, %[[END:[^:]+]]: tensor<4xf32>, %[[WEIGHT:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[START]], %[[END]], %[[WEIGHT]] :
// CHECK-NEXT:  ^bb0(%[[START_I:[^:]+]]: f32, %[[END_I:[^:]+]]: f32, %[[WEIGHT_I:[^:]+]]: f32
// CHECK:         %[[SPAN:.+]] = arith.subf %[[END_I]], %[[START_I]] : f32
// CHECK:         %[[ABS:.+]] = math.absf %[[WEIGHT_I]] : f32
// CHECK:         %[[NEAR_START:.+]] = arith.cmpf olt, %[[ABS]], %[[HALF]] : f32
// CHECK:         %[[GONE:.+]] = arith.mulf %[[WEIGHT_I]], %[[SPAN]] : f32
// CHECK:         %[[FROM_START:.+]] = arith.addf %[[START_I]], %[[GONE]] : f32
// CHECK:         %[[REST:.+]] = arith.subf %[[ONE]], %[[WEIGHT_I]] : f32
// CHECK:         %[[LEFT:.+]] = arith.mulf %[[SPAN]], %[[REST]] : f32
// CHECK:         %[[FROM_END:.+]] = arith.subf %[[END_I]], %[[LEFT]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[NEAR_START]], %[[FROM_START]], %[[FROM_END]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @lerp_starts_from_the_nearer_end(
    %start: !torch.vtensor<[4],f32>, %end: !torch.vtensor<[4],f32>, %weight: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[4],f32> {
  %y = torch.aten.lerp.Tensor %start, %end, %weight
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @remainder_takes_the_sign_of_the_divisor
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi64>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : i64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i64
// CHECK:         %[[TRUNCATED:.+]] = arith.divsi %[[A_I]], %[[FIVE]] : i64
// CHECK:         %[[BACK:.+]] = arith.muli %[[TRUNCATED]], %[[FIVE]] : i64
// CHECK:         %[[REST:.+]] = arith.subi %[[A_I]], %[[BACK]] : i64
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpi slt, %[[REST]], %[[ZERO]] : i64
// CHECK:         %[[BORROWS:.+]] = arith.andi %{{.+}}, %[[NEGATIVE]] : i1
// CHECK:         %[[BORROW:.+]] = arith.extui %[[BORROWS]] : i1 to i64
// CHECK:         %[[FLOOR:.+]] = arith.subi %[[TRUNCATED]], %[[BORROW]] : i64
// CHECK:         %[[WHOLE:.+]] = arith.muli %[[FLOOR]], %[[FIVE]] : i64
// CHECK:         %[[REMAINDER:.+]] = arith.subi %[[A_I]], %[[WHOLE]] : i64
// CHECK:         linalg.yield %[[REMAINDER]] : i64
// CHECK:       return %[[Y]] :
func.func @remainder_takes_the_sign_of_the_divisor(%a: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64> {
  %int5 = torch.constant.int 5
  %y = torch.aten.remainder.Scalar %a, %int5 : !torch.vtensor<[4],si64>, !torch.int -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @truncating_division_rounds_the_quotient
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[A_I]], %[[B_I]] : f32
// CHECK:         %[[CHOSEN:.+]] = math.trunc %[[QUOTIENT]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @truncating_division_rounds_the_quotient(
    %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %trunc = torch.constant.str "trunc"
  %y = torch.aten.div.Tensor_mode %a, %b, %trunc
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @ldexp_builds_its_power_of_two_from_bits
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>, %[[N:[^:]+]]: tensor<4xi32>
// CHECK-DAG:   %[[C23:.+]] = arith.constant 23 : i32
// CHECK-DAG:   %[[C127:.+]] = arith.constant 127 : i32
// CHECK-DAG:   %[[C126:.+]] = arith.constant 126 : i32
// CHECK-DAG:   %[[MINUS_126:.+]] = arith.constant -126 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[N]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[N_I:[^:]+]]: i32
// CHECK:         %[[RAISED:.+]] = arith.maxsi %[[N_I]], %[[MINUS_126]] : i32
// CHECK:         %[[STEP:.+]] = arith.minsi %[[RAISED]], %[[C126]] : i32
// CHECK:         %[[BIASED:.+]] = arith.addi %[[STEP]], %[[C127]] : i32
// CHECK:         %[[BITS:.+]] = arith.shli %[[BIASED]], %[[C23]] : i32
// CHECK:         %[[POWER:.+]] = arith.bitcast %[[BITS]] : i32 to f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[POWER]] : f32
// CHECK:         arith.subi %[[N_I]], %[[STEP]] : i32
// CHECK:         %[[TWICE_SCALED:.+]] = arith.mulf %[[SCALED]], %{{.+}} : f32
// CHECK:         %[[FINAL:.+]] = arith.mulf %[[TWICE_SCALED]], %{{.+}} : f32
// CHECK:         linalg.yield %[[FINAL]] : f32
// CHECK:       return %[[Y]] :
func.func @ldexp_builds_its_power_of_two_from_bits(
    %x: !torch.vtensor<[4],f32>, %n: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.ldexp.Tensor %x, %n : !torch.vtensor<[4],f32>, !torch.vtensor<[4],si32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @half_nextafter_steps_in_sixteen_bits
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf16>, %[[B:[^:]+]]: tensor<4xf16>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i16
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f16, %[[B_I:[^:]+]]: f16
// CHECK-NOT:   arith.extf
// CHECK:         arith.bitcast %[[A_I]] : f16 to i16
// CHECK:         %[[FROM:.+]] = arith.select
// CHECK:         arith.bitcast %[[B_I]] : f16 to i16
// CHECK:         %[[TO:.+]] = arith.select
// CHECK:         %[[RISES:.+]] = arith.cmpi slt, %[[FROM]], %[[TO]] : i16
// CHECK:         %[[UP:.+]] = arith.addi %[[FROM]], %[[ONE]] : i16
// CHECK:         %[[DOWN:.+]] = arith.subi %[[FROM]], %[[ONE]] : i16
// CHECK:         arith.select %[[RISES]], %[[UP]], %[[DOWN]] : i16
// CHECK:         %[[NEXT:.+]] = arith.bitcast %{{.+}} : i16 to f16
// CHECK:         linalg.yield %[[NEXT]] : f16
// CHECK:       return %[[Y]] :
func.func @half_nextafter_steps_in_sixteen_bits(
    %a: !torch.vtensor<[4],f16>, %b: !torch.vtensor<[4],f16>) -> !torch.vtensor<[4],f16> {
  %y = torch.operator "torch.aten.nextafter"(%a, %b)
      : (!torch.vtensor<[4],f16>, !torch.vtensor<[4],f16>) -> !torch.vtensor<[4],f16>
  return %y : !torch.vtensor<[4],f16>
}

// -----

func.func @unknown_rounding_mode(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) {
  %ceil = torch.constant.str "ceil"
  // expected-error @below {{rounding_mode must be None, 'trunc' or 'floor'}}
  %y = torch.aten.div.Tensor_mode %a, %b, %ceil
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return
}

// -----

func.func @constant_divisor_of_zero(%a: !torch.vtensor<[4],si64>) {
  %int0 = torch.constant.int 0
  // expected-error @below {{integer division by zero}}
  %y = torch.aten.remainder.Scalar %a, %int0 : !torch.vtensor<[4],si64>, !torch.int -> !torch.vtensor<[4],si64>
  return
}

// -----

func.func @exponent_outside_the_element_type(%a: !torch.vtensor<[4],si8>) {
  %int200 = torch.constant.int 200
  // expected-error @below {{200 is not a value of type}}
  %y = torch.aten.pow.Tensor_Scalar %a, %int200 : !torch.vtensor<[4],si8>, !torch.int -> !torch.vtensor<[4],si8>
  return
}

// -----

func.func @sizes_that_do_not_broadcast(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[3],f32>) {
  %int1 = torch.constant.int 1
  // expected-error @below {{sizes that must broadcast differ}}
  %y = torch.aten.add.Tensor %a, %b, %int1
      : !torch.vtensor<[4],f32>, !torch.vtensor<[3],f32>, !torch.int -> !torch.vtensor<[4],f32>
  return
}
