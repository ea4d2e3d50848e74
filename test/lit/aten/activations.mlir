// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @relu_is_a_maximum_that_keeps_nan
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       %[[ROWS:.+]] = tensor.dim %[[X]], %[[ZERO_INDEX]] :
// CHECK:       %[[OUT:.+]] = tensor.empty(%[[ROWS]])
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] : {{.*}}) outs(%[[OUT]] : tensor<?x4xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[MAX:.+]] = arith.maximumf %[[X_I]], %[[ZERO_F32]] : f32
// CHECK:         linalg.yield %[[MAX]] : f32
// CHECK:       return %[[Y]] :
func.func @relu_is_a_maximum_that_keeps_nan(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %y = torch.aten.relu %x : !torch.vtensor<[?,4],f32> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @clamp_applies_the_upper_bound_last
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[RAISED:.+]] = arith.maximumf %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[CLAMPED:.+]] = arith.minimumf %[[RAISED]], %[[SIX]] : f32
// CHECK:         linalg.yield %[[CLAMPED]] : f32
// CHECK:       return %[[Y]] :
func.func @clamp_applies_the_upper_bound_last(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %float6.0 = torch.constant.float 6.0
  %y = torch.aten.clamp %x, %float2.0, %float6.0
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @clamp_without_a_lower_bound_is_a_minimum
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x4xi64>, %[[TOP:[^:]+]]: tensor<4xi64>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[X]], %[[TOP]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i64, %[[TOP_I:[^:]+]]: i64
// CHECK:         %[[MIN:.+]] = arith.minsi %[[X_I]], %[[TOP_I]] : i64
// CHECK:         linalg.yield %[[MIN]] : i64
// CHECK:       return %[[Y]] :
func.func @clamp_without_a_lower_bound_is_a_minimum(
    %x: !torch.vtensor<[2,4],si64>, %top: !torch.vtensor<[4],si64>) -> !torch.vtensor<[2,4],si64> {
  %none = torch.constant.none
  %y = torch.aten.clamp.Tensor %x, %none, %top
      : !torch.vtensor<[2,4],si64>, !torch.none, !torch.vtensor<[4],si64> -> !torch.vtensor<[2,4],si64>
  return %y : !torch.vtensor<[2,4],si64>
}

// -----

// CHECK-LABEL: func @leaky_relu_scales_what_is_not_positive
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X_I]], %[[ZERO]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[QUARTER]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[POSITIVE]], %[[X_I]], %[[SCALED]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @leaky_relu_scales_what_is_not_positive(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %y = torch.aten.leaky_relu %x, %float0.25 : !torch.vtensor<[4],f32>, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @threshold_replaces_what_is_at_its_limit
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[LOW:.+]] = arith.cmpf ole, %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[LOW]], %[[FIVE]], %[[X_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @threshold_replaces_what_is_at_its_limit(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %float5.0 = torch.constant.float 5.0
  %y = torch.aten.threshold %x, %float2.0, %float5.0
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @softplus_is_linear_past_its_threshold
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[TEN:.+]] = arith.constant 1.000000e+01 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[LINEAR:.+]] = arith.cmpf ogt, %[[SCALED]], %[[TEN]] : f32
// CHECK:         math.exp
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[LINEAR]], %[[X_I]], %{{.+}} : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @softplus_is_linear_past_its_threshold(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %float10.0 = torch.constant.float 10.0
  %y = torch.aten.softplus %x, %float2.0, %float10.0
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @exact_gelu_uses_erf
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[ROOT_OF_HALF:.+]] = arith.constant 0.707106769 : f32
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[HALVED:.+]] = arith.mulf %[[X_I]], %[[HALF]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[ROOT_OF_HALF]] : f32
// CHECK:         %[[ERF:.+]] = math.erf %[[SCALED]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[ERF]], %[[ONE]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[HALVED]], %[[SUM]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @exact_gelu_uses_erf(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.str "none"
  %y = torch.aten.gelu %x, %none : !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @approximate_gelu_takes_tanh_as_a_sigmoid
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[OUTER:.+]] = arith.constant 1.59576917 : f32
// CHECK-DAG:   %[[CUBIC:.+]] = arith.constant 4.471500e-02 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SQUARE:.+]] = arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:         %[[CUBE:.+]] = arith.mulf %[[SQUARE]], %[[X_I]] : f32
// CHECK:         %[[TERM:.+]] = arith.mulf %[[CUBE]], %[[CUBIC]] : f32
// CHECK:         %[[INNER:.+]] = arith.addf %[[X_I]], %[[TERM]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[INNER]], %[[OUTER]] : f32
// CHECK:         %[[NEGATED:.+]] = arith.negf %[[SCALED]] : f32
// CHECK:         %[[EXP:.+]] = math.exp %[[NEGATED]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[EXP]], %[[ONE]] : f32
// CHECK:         %[[SIGMOID:.+]] = arith.divf %[[ONE]], %[[SUM]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[X_I]], %[[SIGMOID]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @approximate_gelu_takes_tanh_as_a_sigmoid(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %tanh = torch.constant.str "tanh"
  %y = torch.aten.gelu %x, %tanh : !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @prelu_has_a_slope_for_each_channel
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x4xf32>, %[[SLOPES:[^:]+]]: tensor<3xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[SLOPES]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1, 0)>
// CHECK-SAME:      ins(%[[X]], %[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[COLUMN_I:[^:]+]]: f32
// CHECK:         %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X_I]], %[[ZERO]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[COLUMN_I]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[POSITIVE]], %[[X_I]], %[[SCALED]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @prelu_has_a_slope_for_each_channel(
    %x: !torch.vtensor<[?,3,4],f32>, %slopes: !torch.vtensor<[3],f32>) -> !torch.vtensor<[?,3,4],f32> {
  %y = torch.aten.prelu %x, %slopes
      : !torch.vtensor<[?,3,4],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[?,3,4],f32>
  return %y : !torch.vtensor<[?,3,4],f32>
}

// -----

// CHECK-LABEL: func @log_sigmoid_buffer_holds_the_exponential
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[BUFFER:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[ABS:.+]] = math.absf %[[X_I]] : f32
// CHECK:         %[[NEGATED:.+]] = arith.negf %[[ABS]] : f32
// CHECK:         %[[EXP:.+]] = math.exp %[[NEGATED]] : f32
// CHECK:         linalg.yield %[[EXP]] : f32
// CHECK:       return %[[BUFFER]] :
func.func @log_sigmoid_buffer_holds_the_exponential(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y:2 = torch.aten.log_sigmoid_forward %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
  return %y#1 : !torch.vtensor<[4],f32>
}

// -----

func.func @unknown_approximation(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %how = torch.constant.str "sigmoid"
  // expected-error @below {{approximate must be 'none' or 'tanh', not 'sigmoid'}}
  %y = torch.aten.gelu %x, %how : !torch.vtensor<[8],f32>, !torch.str -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

func.func @bound_outside_the_element_type(%x: !torch.vtensor<[4],si8>) {
  %int0 = torch.constant.int 0
  %int300 = torch.constant.int 300
  // expected-error @below {{300 is not a value of type}}
  %y = torch.aten.clamp %x, %int0, %int300 : !torch.vtensor<[4],si8>, !torch.int, !torch.int -> !torch.vtensor<[4],si8>
  return
}
