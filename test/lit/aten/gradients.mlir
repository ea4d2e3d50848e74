// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @tanh_gradient_comes_from_the_result
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<?x4xf32>, %[[OUT:[^:]+]]: tensor<1x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (0, d1)>
// CHECK-SAME:      ins(%[[GRAD]], %[[OUT]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[OUT_I:[^:]+]]: f32
// CHECK:         %[[SQUARE:.+]] = arith.mulf %[[OUT_I]], %[[OUT_I]] : f32
// CHECK:         %[[SLOPE:.+]] = arith.subf %[[ONE]], %[[SQUARE]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[GRAD_I]], %[[SLOPE]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @tanh_gradient_comes_from_the_result(
    %grad: !torch.vtensor<[?,4],f32>, %out: !torch.vtensor<[1,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %y = torch.aten.tanh_backward %grad, %out
      : !torch.vtensor<[?,4],f32>, !torch.vtensor<[1,4],f32> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @threshold_gradient_is_zero_at_the_limit
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<4xf32>, %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[X]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[X_I:[^:]+]]: f32
// CHECK:         %[[LOW:.+]] = arith.cmpf ole, %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[LOW]], %[[ZERO]], %[[GRAD_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @threshold_gradient_is_zero_at_the_limit(
    %grad: !torch.vtensor<[4],f32>, %x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %y = torch.aten.threshold_backward %grad, %x, %float2.0
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @dropout_gradient_is_masked_and_scaled
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<4xf32>, %[[MASK:[^:]+]]: tensor<4xi1>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[MASK]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[MASK_I:[^:]+]]: i1
// CHECK:         %[[KEPT:.+]] = arith.uitofp %[[MASK_I]] : i1 to f32
// CHECK:         %[[MASKED:.+]] = arith.mulf %[[GRAD_I]], %[[KEPT]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[MASKED]], %[[TWO]] : f32
// CHECK:         linalg.yield %[[SCALED]] : f32
// CHECK:       return %[[Y]] :
func.func @dropout_gradient_is_masked_and_scaled(
    %grad: !torch.vtensor<[4],f32>, %mask: !torch.vtensor<[4],i1>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %y = torch.aten.native_dropout_backward %grad, %mask, %float2.0
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],i1>, !torch.float -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @log_sigmoid_gradient_ignores_the_buffer
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<4xf32>, %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[X]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[X_I:[^:]+]]: f32
// CHECK:         %[[EXP:.+]] = math.exp %[[X_I]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[EXP]], %[[ONE]] : f32
// CHECK:         %[[SLOPE:.+]] = arith.divf %[[ONE]], %[[SUM]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[GRAD_I]], %[[SLOPE]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @log_sigmoid_gradient_ignores_the_buffer(
    %grad: !torch.vtensor<[4],f32>, %x: !torch.vtensor<[4],f32>, %buffer: !torch.vtensor<[0],f32>)
    -> !torch.vtensor<[4],f32> {
  %y = torch.aten.log_sigmoid_backward %grad, %x, %buffer
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[0],f32> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @elu_gradient_from_the_result_needs_no_exponential
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<4xf32>, %[[OUT:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[OUT]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[OUT_I:[^:]+]]: f32
// CHECK-NOT:   math.exp
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[OUT_I]], %[[SIX]] : f32
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpf ole, %[[OUT_I]], %[[ZERO]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[SHIFTED]], %[[FIVE]] : f32
// CHECK:         %[[SLOPE:.+]] = arith.select %[[NEGATIVE]], %[[SCALED]], %[[THREE]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[GRAD_I]], %[[SLOPE]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @elu_gradient_from_the_result_needs_no_exponential(
    %grad: !torch.vtensor<[4],f32>, %out: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float2.0 = torch.constant.float 2.0
  %float3.0 = torch.constant.float 3.0
  %float5.0 = torch.constant.float 5.0
  %true = torch.constant.bool true
  %y = torch.aten.elu_backward %grad, %float2.0, %float3.0, %float5.0, %true, %out
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.float, !torch.bool, !torch.vtensor<[4],f32>
      -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @gelu_gradient_adds_the_density_to_the_distribution
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<4xf32>, %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[ROOT_OF_HALF:.+]] = arith.constant 0.707106769 : f32
// CHECK-DAG:   %[[PEAK:.+]] = arith.constant 0.398942292 : f32
// CHECK-DAG:   %[[MINUS_HALF:.+]] = arith.constant -5.000000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[X]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[X_I:[^:]+]]: f32
// CHECK:         %[[SQUARE:.+]] = arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:         %[[EXPONENT:.+]] = arith.mulf %[[SQUARE]], %[[MINUS_HALF]] : f32
// CHECK:         %[[EXP:.+]] = math.exp %[[EXPONENT]] : f32
// CHECK:         %[[DENSITY:.+]] = arith.mulf %[[EXP]], %[[PEAK]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[ROOT_OF_HALF]] : f32
// CHECK:         %[[ERF:.+]] = math.erf %[[SCALED]] : f32
// CHECK:         %[[TWICE:.+]] = arith.addf %[[ERF]], %[[ONE]] : f32
// CHECK:         %[[DISTRIBUTION:.+]] = arith.mulf %[[TWICE]], %[[HALF]] : f32
// CHECK:         %[[TERM:.+]] = arith.mulf %[[X_I]], %[[DENSITY]] : f32
// CHECK:         %[[SLOPE:.+]] = arith.addf %[[DISTRIBUTION]], %[[TERM]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[GRAD_I]], %[[SLOPE]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @gelu_gradient_adds_the_density_to_the_distribution(
    %grad: !torch.vtensor<[4],f32>, %x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.str "none"
  %y = torch.aten.gelu_backward %grad, %x, %none
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @gradient_of_an_unknown_approximation(%grad: !torch.vtensor<[4],f32>, %x: !torch.vtensor<[4],f32>) {
  %sigmoid = torch.constant.str "sigmoid"
  // expected-error @below {{approximate must be 'none' or 'tanh', not 'sigmoid'}}
  %y = torch.aten.gelu_backward %grad, %x, %sigmoid
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.str -> !torch.vtensor<[4],f32>
  return
}
