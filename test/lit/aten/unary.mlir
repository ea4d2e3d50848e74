// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @half_tanh_is_one_f32_op
// CHECK:       %[[WIDE:.+]] = arith.extf
// CHECK-NEXT:  %[[TANH:.+]] = math.tanh %[[WIDE]] : f32
// CHECK-NEXT:  arith.truncf %[[TANH]]
func.func @half_tanh_is_one_f32_op(%x: !torch.vtensor<[8],f16>) -> !torch.vtensor<[8],f16> {
  %y = torch.aten.tanh %x : !torch.vtensor<[8],f16> -> !torch.vtensor<[8],f16>
  return %y : !torch.vtensor<[8],f16>
}

// -----

// CHECK-LABEL: func @double_tanh_is_one_op
// CHECK:       math.tanh %{{.+}} : f64
// CHECK:       return
func.func @double_tanh_is_one_op(%x: !torch.vtensor<[8],f64>) -> !torch.vtensor<[8],f64> {
  %y = torch.aten.tanh %x : !torch.vtensor<[8],f64> -> !torch.vtensor<[8],f64>
  return %y : !torch.vtensor<[8],f64>
}

// -----

// CHECK-LABEL: func @integers_are_promoted_before_sqrt
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xi64>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i64
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[X_I]] : i64 to f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[REAL]] : f32
// CHECK:         linalg.yield %[[ROOT]] : f32
// CHECK:       return %[[Y]] :
func.func @integers_are_promoted_before_sqrt(%x: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.sqrt %x : !torch.vtensor<[?],si64> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @round_goes_to_even
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[X_I]] : f32
// CHECK:         linalg.yield %[[ROUNDED]] : f32
// CHECK:       return %[[Y]] :
func.func @round_goes_to_even(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.round %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @frac_keeps_the_sign
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[WHOLE:.+]] = math.trunc %[[X_I]] : f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I]], %[[WHOLE]] : f32
// CHECK:         linalg.yield %[[DIFFERENCE]] : f32
// CHECK:       return %[[Y]] :
func.func @frac_keeps_the_sign(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.frac %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @abs_of_integers_stays_integer
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i32
// CHECK:         %[[NEGATED:.+]] = arith.subi %[[ZERO]], %[[X_I]] : i32
// CHECK:         %[[MAX:.+]] = arith.maxsi %[[X_I]], %[[NEGATED]] : i32
// CHECK:         linalg.yield %[[MAX]] : i32
// CHECK:       return %[[Y]] :
func.func @abs_of_integers_stays_integer(%x: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32> {
  %y = torch.aten.abs %x : !torch.vtensor<[4],si32> -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @rounding_to_tens_divides_first
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[TEN:.+]] = arith.constant 1.000000e+01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[X_I]], %[[TEN]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[QUOTIENT]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[ROUNDED]], %[[TEN]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @rounding_to_tens_divides_first(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %int-1 = torch.constant.int -1
  %y = torch.aten.round.decimals %x, %int-1 : !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @logit_clamps_to_its_margin
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[THREE_QUARTERS:.+]] = arith.constant 7.500000e-01 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[LOW:.+]] = arith.cmpf olt, %[[X_I]], %[[QUARTER]] : f32
// CHECK:         %[[HIGH:.+]] = arith.cmpf ogt, %[[X_I]], %[[THREE_QUARTERS]] : f32
// CHECK:         %[[CAPPED:.+]] = arith.select %[[HIGH]], %[[THREE_QUARTERS]], %[[X_I]] : f32
// CHECK:         %[[P:.+]] = arith.select %[[LOW]], %[[QUARTER]], %[[CAPPED]] : f32
// CHECK:         %[[REST:.+]] = arith.subf %[[ONE]], %[[P]] : f32
// CHECK:         %[[ODDS:.+]] = arith.divf %[[P]], %[[REST]] : f32
// CHECK:         math.log %[[ODDS]] : f32
// CHECK:       return %[[Y]] :
func.func @logit_clamps_to_its_margin(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %y = torch.aten.logit %x, %float0.25 : !torch.vtensor<[4],f32>, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @nan_to_num_defaults_to_the_largest_finite
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant -3.40282347E+38 : f32
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK-DAG:   %[[INF:.+]] = arith.constant 0x7F800000 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[TOP:.+]] = arith.cmpf oeq, %[[X_I]], %[[INF]] : f32
// CHECK:         %[[BOTTOM:.+]] = arith.cmpf oeq, %[[X_I]], %[[MINUS_INF]] : f32
// CHECK:         %[[RAISED:.+]] = arith.select %[[BOTTOM]], %[[LOWEST]], %[[X_I]] : f32
// CHECK:         %[[BOUNDED:.+]] = arith.select %[[TOP]], %[[FIVE]], %[[RAISED]] : f32
// CHECK:         %[[NAN:.+]] = arith.cmpf une, %[[X_I]], %[[X_I]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[NAN]], %[[ZERO]], %[[BOUNDED]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @nan_to_num_defaults_to_the_largest_finite(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.none
  %float5.0 = torch.constant.float 5.0
  %y = torch.aten.nan_to_num %x, %none, %float5.0, %none
      : !torch.vtensor<[4],f32>, !torch.none, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @nan_to_num_leaves_integers_alone
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi64>
// CHECK:       return %[[X]] :
func.func @nan_to_num_leaves_integers_alone(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64> {
  %none = torch.constant.none
  %y = torch.aten.nan_to_num %x, %none, %none, %none
      : !torch.vtensor<[4],si64>, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @frexp_reads_the_exponent_from_the_bits
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK-DAG:   %[[C23:.+]] = arith.constant 23 : i32
// CHECK-DAG:   %[[C127:.+]] = arith.constant 127 : i32
// CHECK-DAG:   %[[C276:.+]] = arith.constant 276 : i32
// CHECK-DAG:   %[[LEAST_NORMAL:.+]] = arith.constant 8388608 : i32
// CHECK-DAG:   %[[MAX_I32:.+]] = arith.constant 2147483647 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[BITS:.+]] = arith.bitcast %[[X_I]] : f32 to i32
// CHECK:         %[[MAGNITUDE:.+]] = arith.andi %[[BITS]], %[[MAX_I32]] : i32
// CHECK:         %[[SUBNORMAL:.+]] = arith.cmpi slt, %[[MAGNITUDE]], %[[LEAST_NORMAL]] : i32
// CHECK:         %[[NORMAL:.+]] = arith.select %[[SUBNORMAL]], %{{.+}}, %[[MAGNITUDE]] : i32
// CHECK:         %[[BIAS:.+]] = arith.select %[[SUBNORMAL]], %[[C276]], %[[C127]] : i32
// CHECK:         %[[FIELD:.+]] = arith.shrsi %[[NORMAL]], %[[C23]] : i32
// CHECK:         %[[UNBIASED:.+]] = arith.subi %[[FIELD]], %[[BIAS]] : i32
// CHECK:         %[[ORDINARY:.+]] = arith.andi
// CHECK:         %[[EXPONENT:.+]] = arith.addi %[[UNBIASED]], %[[ONE]] : i32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[ORDINARY]], %[[EXPONENT]], %[[ZERO]] : i32
// CHECK:         linalg.yield %[[CHOSEN]] : i32
// CHECK:       return %[[Y]] :
func.func @frexp_reads_the_exponent_from_the_bits(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si32> {
  %y:2 = torch.operator "torch.aten.frexp.Tensor"(%x)
      : (!torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],si32>)
  return %y#1 : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @isnan_is_an_unordered_comparison
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[TEST:.+]] = arith.cmpf une, %[[X_I]], %[[X_I]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @isnan_is_an_unordered_comparison(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.isnan %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @signbit_tells_negative_zero
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[BITS:.+]] = arith.bitcast %[[X_I]] : f32 to i32
// CHECK:         %[[TEST:.+]] = arith.cmpi slt, %[[BITS]], %[[ZERO]] : i32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @signbit_tells_negative_zero(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.signbit %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}
