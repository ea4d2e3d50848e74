// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @relu_is_a_maximum_with_zero
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0 : tensor<?xf32>)
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         %[[KEPT:.+]] = arith.maximumf %[[X]], %[[ZERO]] :
// CHECK:         linalg.yield %[[KEPT]] :
// CHECK:       return %[[Y]] :
func.func @relu_is_a_maximum_with_zero(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Relu"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @sigmoid_has_one_exponential
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[MINUS:.+]] = arith.negf
// CHECK:       %[[EXP:.+]] = math.exp %[[MINUS]] :
// CHECK:       %[[SUM:.+]] = arith.addf %[[EXP]], %[[ONE]] :
// CHECK:       arith.divf %[[ONE]], %[[SUM]] :
func.func @sigmoid_has_one_exponential(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Sigmoid"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @softsign_divides_by_one_more_than_the_magnitude
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[SIZE:.+]] = math.absf %[[X:[a-z0-9_]+]] :
// CHECK:       %[[SUM:.+]] = arith.addf %[[SIZE]], %[[ONE]] :
// CHECK:       arith.divf %[[X]], %[[SUM]] :
func.func @softsign_divides_by_one_more_than_the_magnitude(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Softsign"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// It is max(x, 0) + log1p(exp(-|x|)).
// CHECK-LABEL: func @softplus_does_not_overflow
// CHECK:       %[[POSITIVE:.+]] = arith.maximumf %[[X:[a-z0-9_]+]],
// CHECK:       %[[SIZE:.+]] = math.absf %[[X]] :
// CHECK:       %[[MINUS:.+]] = arith.negf %[[SIZE]] :
// CHECK:       math.exp %[[MINUS]] :
// CHECK:       %[[Y:.+]] = arith.addf %[[POSITIVE]],
// CHECK:       linalg.yield %[[Y]] :
func.func @softplus_does_not_overflow(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Softplus"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2). The cap keeps n finite.
// CHECK-LABEL: func @mish_scales_by_a_tanh
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 :
// CHECK:       %[[CAPPED:.+]] = arith.minimumf %[[X:[a-z0-9_]+]],
// CHECK:       %[[E:.+]] = math.exp %[[CAPPED]] :
// CHECK:       %[[N:.+]] = arith.mulf %[[E]],
// CHECK:       %[[BELOW:.+]] = arith.addf %[[N]], %[[TWO]] :
// CHECK:       %[[TANH:.+]] = arith.divf %[[N]], %[[BELOW]] :
// CHECK:       arith.mulf %[[X]], %[[TANH]] :
func.func @mish_scales_by_a_tanh(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Mish"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @hard_swish_scales_by_a_clipped_line
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 :
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 :
// CHECK:       %[[LINE:.+]] = arith.addf %[[X:[a-z0-9_]+]], %[[THREE]] :
// CHECK:       %[[LOW:.+]] = arith.maximumf %[[LINE]], %[[ZERO]] :
// CHECK:       %[[GATE:.+]] = arith.minimumf %[[LOW]], %[[SIX]] :
// CHECK:       %[[SCALED:.+]] = arith.mulf %[[X]], %[[GATE]] :
// CHECK:       arith.divf %[[SCALED]], %[[SIX]] :
func.func @hard_swish_scales_by_a_clipped_line(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.HardSwish"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @old_clip_takes_attributes
// CHECK-DAG:   %[[LOW:.+]] = arith.constant -1.000000e+00 :
// CHECK-DAG:   %[[HIGH:.+]] = arith.constant 2.000000e+00 :
// CHECK:       %[[RAISED:.+]] = arith.maximumf %{{.+}}, %[[LOW]] :
// CHECK:       arith.minimumf %[[RAISED]], %[[HIGH]] :
func.func @old_clip_takes_attributes(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 6 : si64} {
  %y = torch.operator "onnx.Clip"(%x) {torch.onnx.min = -1.0 : f32, torch.onnx.max = 2.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @clip_leaves_out_a_missing_bound
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: i8, %[[HIGH:[^:]+]]: i8
// CHECK-NEXT:    %[[Y:.+]] = arith.minui %[[X]], %[[HIGH]] :
// CHECK-NEXT:    linalg.yield %[[Y]] :
func.func @clip_leaves_out_a_missing_bound(%x: !torch.vtensor<[?],ui8>, %high: !torch.vtensor<[],ui8>)
    -> !torch.vtensor<[?],ui8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.Clip"(%x, %none, %high)
      : (!torch.vtensor<[?],ui8>, !torch.none, !torch.vtensor<[],ui8>) -> !torch.vtensor<[?],ui8>
  return %y : !torch.vtensor<[?],ui8>
}

// -----

// CHECK-LABEL: func @leaky_relu_scales_negative_elements
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X:[a-z0-9_]+]], %[[ZERO]] :
// CHECK:       %[[LEAK:.+]] = arith.mulf %[[X]], %[[ALPHA]] :
// CHECK:       arith.select %[[POSITIVE]], %[[X]], %[[LEAK]] :
func.func @leaky_relu_scales_negative_elements(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LeakyRelu"(%x) {torch.onnx.alpha = 0.25 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @prelu_broadcasts_its_slopes
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, {{.*}}ins(%arg0, %arg1 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[SLOPE:[^:]+]]: f32
// CHECK:         %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X]],
// CHECK:         %[[LEAK:.+]] = arith.mulf %[[X]], %[[SLOPE]] :
// CHECK:         arith.select %[[POSITIVE]], %[[X]], %[[LEAK]] :
func.func @prelu_broadcasts_its_slopes(%x: !torch.vtensor<[?,3],f32>, %slope: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[?,3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.PRelu"(%x, %slope)
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[3],f32>) -> !torch.vtensor<[?,3],f32>
  return %y : !torch.vtensor<[?,3],f32>
}

// -----

// CHECK-LABEL: func @thresholded_relu_excludes_the_threshold
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.000000e+00 :
// CHECK:       %[[ABOVE:.+]] = arith.cmpf ogt, %[[X:[a-z0-9_]+]], %[[ALPHA]] :
// CHECK:       arith.select %[[ABOVE]], %[[X]], %[[ZERO]] :
func.func @thresholded_relu_excludes_the_threshold(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ThresholdedRelu"(%x) {torch.onnx.alpha = 2.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @elu_scales_the_exponential_part
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X:[a-z0-9_]+]],
// CHECK:       math.expm1 %[[X]] :
// CHECK:       %[[TAIL:.+]] = arith.mulf %{{.+}}, %[[ALPHA]] :
// CHECK:       arith.select %[[POSITIVE]], %[[X]], %[[TAIL]] :
func.func @elu_scales_the_exponential_part(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Elu"(%x) {torch.onnx.alpha = 0.25 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @selu_scales_both_parts
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 3.000000e+00 :
// CHECK-DAG:   %[[GAMMA:.+]] = arith.constant 5.000000e+00 :
// CHECK:       %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X:[a-z0-9_]+]],
// CHECK:       math.expm1 %[[X]] :
// CHECK:       %[[TAIL:.+]] = arith.mulf %{{.+}}, %[[ALPHA]] :
// CHECK:       %[[ELU:.+]] = arith.select %[[POSITIVE]], %[[X]], %[[TAIL]] :
// CHECK:       arith.mulf %[[ELU]], %[[GAMMA]] :
func.func @selu_scales_both_parts(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Selu"(%x) {torch.onnx.alpha = 3.0 : f32, torch.onnx.gamma = 5.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @celu_divides_by_alpha_inside_the_exponential
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 4.000000e+00 :
// CHECK-DAG:   %[[INVERSE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X:[a-z0-9_]+]],
// CHECK:       %[[SCALED:.+]] = arith.mulf %[[X]], %[[INVERSE]] :
// CHECK:       math.expm1 %[[SCALED]] :
// CHECK:       %[[TAIL:.+]] = arith.mulf %{{.+}}, %[[ALPHA]] :
// CHECK:       arith.select %[[POSITIVE]], %[[X]], %[[TAIL]] :
func.func @celu_divides_by_alpha_inside_the_exponential(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Celu"(%x) {torch.onnx.alpha = 4.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @gelu_is_exact_by_default
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 :
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK-DAG:   %[[ROOT_HALF:.+]] = arith.constant 0.7071067{{.*}} :
// CHECK:       %[[HALVED:.+]] = arith.mulf %[[X:[a-z0-9_]+]], %[[HALF]] :
// CHECK:       %[[SCALED:.+]] = arith.mulf %[[X]], %[[ROOT_HALF]] :
// CHECK:       %[[ERF:.+]] = math.erf %[[SCALED]] :
// CHECK:       %[[GATE:.+]] = arith.addf %[[ERF]], %[[ONE]] :
// CHECK:       arith.mulf %[[HALVED]], %[[GATE]] :
func.func @gelu_is_exact_by_default(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Gelu"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// (1 + tanh(u)) / 2 is sigmoid(2 u), and so the factor is twice the root of 2 / pi.
// CHECK-LABEL: func @gelu_may_be_approximated
// CHECK-DAG:   %[[CUBIC:.+]] = arith.constant 4.471500e-02 :
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 1.595769{{.*}} :
// CHECK:       %[[TERM:.+]] = arith.mulf %{{.+}}, %[[CUBIC]] :
// CHECK:       %[[SUM:.+]] = arith.addf %[[X:[a-z0-9_]+]], %[[TERM]] :
// CHECK:       arith.mulf %[[SUM]], %[[FACTOR]] :
// CHECK-NOT:   math.erf
// CHECK:       %[[GATE:.+]] = arith.divf
// CHECK:       arith.mulf %[[X]], %[[GATE]] :
func.func @gelu_may_be_approximated(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Gelu"(%x) {torch.onnx.approximate = "tanh"}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @swish_scales_inside_the_sigmoid
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[SCALED:.+]] = arith.mulf %[[X:[a-z0-9_]+]], %[[ALPHA]] :
// CHECK:       %[[MINUS:.+]] = arith.negf %[[SCALED]] :
// CHECK:       math.exp %[[MINUS]] :
// CHECK:       %[[GATE:.+]] = arith.divf
// CHECK:       arith.mulf %[[X]], %[[GATE]] :
func.func @swish_scales_inside_the_sigmoid(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 24 : si64} {
  %y = torch.operator "onnx.Swish"(%x) {torch.onnx.alpha = 3.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @hard_sigmoid_clips_a_line
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.500000e-01 :
// CHECK-DAG:   %[[BETA:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[ALPHA]] :
// CHECK:       %[[LINE:.+]] = arith.addf %[[SCALED]], %[[BETA]] :
// CHECK:       %[[LOW:.+]] = arith.maximumf %[[LINE]], %[[ZERO]] :
// CHECK:       arith.minimumf %[[LOW]], %[[ONE]] :
func.func @hard_sigmoid_clips_a_line(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.HardSigmoid"(%x) {torch.onnx.alpha = 0.25 : f32, torch.onnx.beta = 0.75 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @shrink_moves_both_tails_by_the_bias
// CHECK-DAG:   %[[BIAS:.+]] = arith.constant 1.500000e+00 :
// CHECK-DAG:   %[[LOW:.+]] = arith.constant -2.000000e+00 :
// CHECK-DAG:   %[[HIGH:.+]] = arith.constant 2.000000e+00 :
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[BELOW:.+]] = arith.cmpf olt, %[[X:[a-z0-9_]+]], %[[LOW]] :
// CHECK:       %[[RAISED:.+]] = arith.addf %[[X]], %[[BIAS]] :
// CHECK:       %[[ABOVE:.+]] = arith.cmpf ogt, %[[X]], %[[HIGH]] :
// CHECK:       %[[LOWERED:.+]] = arith.subf %[[X]], %[[BIAS]] :
// CHECK:       %[[REST:.+]] = arith.select %[[ABOVE]], %[[LOWERED]], %[[ZERO]] :
// CHECK:       arith.select %[[BELOW]], %[[RAISED]], %[[REST]] :
func.func @shrink_moves_both_tails_by_the_bias(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Shrink"(%x) {torch.onnx.bias = 1.5 : f32, torch.onnx.lambd = 2.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @unknown_approximation(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{approximate must be 'none' or 'tanh', not 'sigmoid'}}
  %y = torch.operator "onnx.Gelu"(%x) {torch.onnx.approximate = "sigmoid"} : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @prelu_before_it_broadcast(%x: !torch.vtensor<[4],f32>, %slope: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 6 : si64} {
  // expected-error @below {{no pattern for this op at opset 6}}
  %y = torch.operator "onnx.PRelu"(%x, %slope) : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
