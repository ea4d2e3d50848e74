// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @adagrad_divides_by_the_root_of_summed_squares
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 2.500000e-01 :
// CHECK-DAG:   %[[DECAY:.+]] = arith.constant 5.000000e-01 :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1, %arg2, %arg3, %arg4 :
// CHECK-NEXT:  ^bb0(%[[RATE:[^:]+]]: f32, %[[COUNT:[^:]+]]: i64, %[[X:[^:]+]]: f32, %[[G:[^:]+]]: f32, %[[H:[^:]+]]: f32
// CHECK:         %[[STEPS:.+]] = arith.sitofp %[[COUNT]] :
// CHECK:         %[[SQUARES:.+]] = arith.addf %[[H]],
// CHECK:         arith.mulf %[[STEPS]], %[[DECAY]] :
// CHECK:         arith.divf %[[RATE]],
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[SQUARES]] :
// CHECK:         %[[SAFE:.+]] = arith.addf %[[ROOT]], %[[EPSILON]] :
// CHECK:         %[[STEP:.+]] = arith.divf %{{.+}}, %[[SAFE]] :
// CHECK:         arith.subf %[[X]], %[[STEP]] :
func.func @adagrad_divides_by_the_root_of_summed_squares(%rate: !torch.vtensor<[],f32>,
    %count: !torch.vtensor<[],si64>, %x: !torch.vtensor<[4],f32>, %g: !torch.vtensor<[4],f32>,
    %h: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %new_x, %new_h = torch.operator "onnx.Adagrad"(%rate, %count, %x, %g, %h)
      {torch.onnx_meta.domain = "ai.onnx.preview.training", torch.onnx.epsilon = 0.25 : f32,
       torch.onnx.decay_factor = 0.5 : f32}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>,
         !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
  return %new_x, %new_h : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @momentum_ignores_beta_at_the_first_step
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[BETA:.+]] = arith.constant 2.500000e-01 :
// CHECK-DAG:   %[[NORM:.+]] = arith.constant 5.000000e-01 :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1, %arg2, %arg3, %arg4 :
// CHECK-NEXT:  ^bb0(%[[RATE:[^:]+]]: f32, %[[COUNT:[^:]+]]: i64, %[[X:[^:]+]]: f32, %[[G:[^:]+]]: f32, %[[V:[^:]+]]: f32
// CHECK:         %[[PENALTY:.+]] = arith.mulf %[[X]], %[[NORM]] :
// CHECK:         %[[GRADIENT:.+]] = arith.addf %[[PENALTY]], %[[G]] :
// CHECK:         %[[KEPT:.+]] = arith.mulf %[[V]], %[[ALPHA]] :
// CHECK:         %[[LATER:.+]] = arith.cmpi sgt, %[[COUNT]], %c0_i64
// CHECK:         %[[DAMPED:.+]] = arith.mulf %[[GRADIENT]], %[[BETA]] :
// CHECK:         %[[PUSH:.+]] = arith.select %[[LATER]], %[[DAMPED]], %[[GRADIENT]] :
// CHECK:         %[[SPEED:.+]] = arith.addf %[[KEPT]], %[[PUSH]] :
// CHECK:         %[[STEP:.+]] = arith.mulf %[[RATE]], %[[SPEED]] :
// CHECK:         arith.subf %[[X]], %[[STEP]] :
func.func @momentum_ignores_beta_at_the_first_step(%rate: !torch.vtensor<[],f32>, %count: !torch.vtensor<[],si64>,
    %x: !torch.vtensor<[4],f32>, %g: !torch.vtensor<[4],f32>, %v: !torch.vtensor<[4],f32>)
    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %new_x, %new_v = torch.operator "onnx.Momentum"(%rate, %count, %x, %g, %v)
      {torch.onnx_meta.domain = "ai.onnx.preview.training", torch.onnx.alpha = 0.75 : f32,
       torch.onnx.beta = 0.25 : f32, torch.onnx.mode = "standard", torch.onnx.norm_coefficient = 0.5 : f32}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>,
         !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
  return %new_x, %new_v : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

// At step 0 the rate is not corrected for bias.
// CHECK-LABEL: func @adam_keeps_two_moving_averages
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[BETA:.+]] = arith.constant 8.750000e-01 :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1, %arg2, %arg3, %arg4 :
// CHECK-NEXT:  ^bb0(%[[RATE:[^:]+]]: f32, %[[X:[^:]+]]: f32, %[[G:[^:]+]]: f32, %[[V:[^:]+]]: f32, %[[H:[^:]+]]: f32
// CHECK:         %[[OLD_V:.+]] = arith.mulf %[[V]], %[[ALPHA]] :
// CHECK:         %[[NEW_V:.+]] = arith.addf %[[OLD_V]],
// CHECK:         %[[OLD_H:.+]] = arith.mulf %[[H]], %[[BETA]] :
// CHECK:         %[[NEW_H:.+]] = arith.addf %[[OLD_H]],
// CHECK:         %[[PUSH:.+]] = arith.mulf %[[RATE]], %[[NEW_V]] :
// CHECK:         math.sqrt %[[NEW_H]] :
// CHECK:         %[[STEP:.+]] = arith.divf %[[PUSH]],
// CHECK:         arith.subf %[[X]], %[[STEP]] :
func.func @adam_keeps_two_moving_averages(%rate: !torch.vtensor<[],f32>, %x: !torch.vtensor<[4],f32>,
    %g: !torch.vtensor<[4],f32>, %v: !torch.vtensor<[4],f32>, %h: !torch.vtensor<[4],f32>)
    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %count = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  %new_x, %new_v, %new_h = torch.operator "onnx.Adam"(%rate, %count, %x, %g, %v, %h)
      {torch.onnx_meta.domain = "ai.onnx.preview.training", torch.onnx.alpha = 0.75 : f32,
       torch.onnx.beta = 0.875 : f32}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>,
         !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
      -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
  return %new_x, %new_v, %new_h : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

func.func @weight_without_a_state(%rate: !torch.vtensor<[],f32>, %x: !torch.vtensor<[4],f32>,
    %g: !torch.vtensor<[4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %count = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{each weight needs a gradient and 1 states}}
  %y = torch.operator "onnx.Adagrad"(%rate, %count, %x, %g) {torch.onnx_meta.domain = "ai.onnx.preview.training"}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
      -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_momentum(%rate: !torch.vtensor<[],f32>, %x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %count = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{the mode 'heavy' is not known}}
  %y = torch.operator "onnx.Momentum"(%rate, %count, %x, %x, %x)
      {torch.onnx_meta.domain = "ai.onnx.preview.training", torch.onnx.alpha = 0.75 : f32,
       torch.onnx.beta = 0.25 : f32, torch.onnx.mode = "heavy", torch.onnx.norm_coefficient = 0.5 : f32}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>,
         !torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
