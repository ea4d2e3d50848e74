// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @integer_tensor_meets_a_float_number_in_f32
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi64>, %[[LIMIT:[^:]+]]: f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i64
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[X_I]] : i64 to f32
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[LIMIT]] : f64 to f32
// CHECK:         %[[TEST:.+]] = arith.cmpf ogt, %[[REAL]], %[[NARROW]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @integer_tensor_meets_a_float_number_in_f32(
    %x: !torch.vtensor<[4],si64>, %limit: !torch.float) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.gt.Scalar %x, %limit : !torch.vtensor<[4],si64>, !torch.float -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @tensor_of_rank_zero_does_not_widen
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>, %[[LIMIT:[^:]+]]: tensor<f64>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0) -> (d0)>
// CHECK-SAME:      affine_map<(d0) -> ()>
// CHECK-SAME:      ins(%[[X]], %[[LIMIT]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[LIMIT_I:[^:]+]]: f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[LIMIT_I]] : f64 to f32
// CHECK:         %[[TEST:.+]] = arith.cmpf olt, %[[X_I]], %[[NARROW]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @tensor_of_rank_zero_does_not_widen(
    %x: !torch.vtensor<[4],f32>, %limit: !torch.vtensor<[],f64>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.lt.Tensor %x, %limit : !torch.vtensor<[4],f32>, !torch.vtensor<[],f64> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @signed_and_unsigned_bytes_meet_in_i16
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi8>, %[[B:[^:]+]]: tensor<4xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i8, %[[B_I:[^:]+]]: i8
// CHECK:         %[[WIDE_A:.+]] = arith.extsi %[[A_I]] : i8 to i16
// CHECK:         %[[WIDE_B:.+]] = arith.extui %[[B_I]] : i8 to i16
// CHECK:         %[[TEST:.+]] = arith.cmpi eq, %[[WIDE_A]], %[[WIDE_B]] : i16
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @signed_and_unsigned_bytes_meet_in_i16(
    %a: !torch.vtensor<[4],si8>, %b: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.eq.Tensor %a, %b : !torch.vtensor<[4],si8>, !torch.vtensor<[4],ui8> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @half_and_bfloat_meet_in_f32
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf16>, %[[B:[^:]+]]: tensor<4xbf16>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f16, %[[B_I:[^:]+]]: bf16
// CHECK:         %[[WIDE_A:.+]] = arith.extf %[[A_I]] : f16 to f32
// CHECK:         %[[WIDE_B:.+]] = arith.extf %[[B_I]] : bf16 to f32
// CHECK:         %[[TEST:.+]] = arith.cmpf oeq, %[[WIDE_A]], %[[WIDE_B]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @half_and_bfloat_meet_in_f32(
    %a: !torch.vtensor<[4],f16>, %b: !torch.vtensor<[4],bf16>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.eq.Tensor %a, %b : !torch.vtensor<[4],f16>, !torch.vtensor<[4],bf16> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @factor_of_a_half_tensor_keeps_f32_digits
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf16>
// CHECK-DAG:   %[[TENTH:.+]] = arith.constant 1.000000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f16
// CHECK:         %[[WIDE:.+]] = arith.extf %[[X_I]] : f16 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[WIDE]], %[[TENTH]] : f32
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[PRODUCT]] : f32 to f16
// CHECK:         linalg.yield %[[NARROW]] : f16
// CHECK:       return %[[Y]] :
func.func @factor_of_a_half_tensor_keeps_f32_digits(%x: !torch.vtensor<[?],f16>) -> !torch.vtensor<[?],f16> {
  %float0.1 = torch.constant.float 0.1
  %y = torch.aten.mul.Scalar %x, %float0.1 : !torch.vtensor<[?],f16>, !torch.float -> !torch.vtensor<[?],f16>
  return %y : !torch.vtensor<[?],f16>
}

// -----

// CHECK-LABEL: func @term_of_a_half_tensor_is_rounded_to_f16
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf16>
// CHECK-DAG:   %[[TENTH_IN_F16:.+]] = arith.constant 0.0999755859 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f16
// CHECK:         %[[WIDE:.+]] = arith.extf %[[X_I]] : f16 to f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[WIDE]], %[[TENTH_IN_F16]] : f32
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[SUM]] : f32 to f16
// CHECK:         linalg.yield %[[NARROW]] : f16
// CHECK:       return %[[Y]] :
func.func @term_of_a_half_tensor_is_rounded_to_f16(%x: !torch.vtensor<[4],f16>) -> !torch.vtensor<[4],f16> {
  %float0.1 = torch.constant.float 0.1
  %int1 = torch.constant.int 1
  %y = torch.aten.add.Scalar %x, %float0.1, %int1
      : !torch.vtensor<[4],f16>, !torch.float, !torch.int -> !torch.vtensor<[4],f16>
  return %y : !torch.vtensor<[4],f16>
}

// -----

func.func @types_with_no_common_one(%a: !torch.vtensor<[4],ui32>, %b: !torch.vtensor<[4],si64>) {
  // expected-error @below {{PyTorch has no common type for}}
  %y = torch.aten.eq.Tensor %a, %b : !torch.vtensor<[4],ui32>, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],i1>
  return
}

// -----

func.func @number_outside_the_element_type(%x: !torch.vtensor<[4],ui8>) {
  %int256 = torch.constant.int 256
  // expected-error @below {{256 is not a value of type}}
  %y = torch.aten.clamp_min %x, %int256 : !torch.vtensor<[4],ui8>, !torch.int -> !torch.vtensor<[4],ui8>
  return
}
