// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @the_residual_comes_before_the_activation
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.addf
// CHECK:       linalg.generic {{.*}} ins(%[[TOTAL]]
// CHECK:         arith.maximumf
func.func @the_residual_comes_before_the_activation(%x: !torch.vtensor<[1,2,5,5],f32>, %w: !torch.vtensor<[4,2,3,3],f32>, %z: !torch.vtensor<[1,4,3,3],f32>)
    -> !torch.vtensor<[1,4,3,3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.FusedConv"(%x, %w, %none, %z)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "Relu"}
      : (!torch.vtensor<[1,2,5,5],f32>, !torch.vtensor<[4,2,3,3],f32>, !torch.none, !torch.vtensor<[1,4,3,3],f32>) -> !torch.vtensor<[1,4,3,3],f32>
  return %y : !torch.vtensor<[1,4,3,3],f32>
}

// -----

// CHECK-LABEL: func @alpha_scales_the_product
// CHECK:       %[[RIGHT:.+]] = linalg.transpose
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}}, %[[RIGHT]] :
// CHECK:       linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.mulf
func.func @alpha_scales_the_product(%a: !torch.vtensor<[?,4],f32>, %b: !torch.vtensor<[5,4],f32>)
    -> !torch.vtensor<[?,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.FusedMatMul"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.transB = 1 : si64, torch.onnx.alpha = 0.5 : f32}
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[5,4],f32>) -> !torch.vtensor<[?,5],f32>
  return %y : !torch.vtensor<[?,5],f32>
}

// -----

// CHECK-LABEL: func @bias_comes_before_gelu
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1) -> (d1)>, {{.*}}ins(%arg0, %arg1 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[BIAS:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[X]], %[[BIAS]] :
// CHECK:         arith.mulf %[[SUM]],
// CHECK:         math.erf
func.func @bias_comes_before_gelu(%x: !torch.vtensor<[?,4],f32>, %bias: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[?,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.BiasGelu"(%x, %bias) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @quick_gelu_scales_inside_the_sigmoid
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[SCALED:.+]] = arith.mulf %[[X:[a-z0-9_]+]], %[[ALPHA]] :
// CHECK:       %[[MINUS:.+]] = arith.negf %[[SCALED]] :
// CHECK:       math.exp %[[MINUS]] :
// CHECK:       %[[GATE:.+]] = arith.divf
// CHECK:       arith.mulf %[[X]], %[[GATE]] :
func.func @quick_gelu_scales_inside_the_sigmoid(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.QuickGelu"(%x) {torch.onnx_meta.domain = "com.microsoft", torch.onnx.alpha = 3.0 : f32}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @activation_follows_gemm
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%arg0, %arg1 :
// CHECK:       linalg.generic {{.*}}ins(%[[PRODUCT]] :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         %[[LEAK:.+]] = arith.mulf %[[X]], %[[ALPHA]] :
// CHECK:         arith.select %{{.+}}, %[[X]], %[[LEAK]] :
func.func @activation_follows_gemm(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],f32>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.FusedGemm"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "LeakyRelu",
       torch.onnx.activation_alpha = 0.25 : f32}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

func.func @missing_parameter(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],f32>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{LeakyRelu takes 1 parameters, not 0}}
  %y = torch.operator "onnx.FusedGemm"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "LeakyRelu"}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

func.func @unknown_activation(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the activation 'Mish' is not supported}}
  %y = torch.operator "onnx.FusedGemm"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.activation = "Mish"}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @matrix_without_a_batch(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{has no batch axes to transpose}}
  %y = torch.operator "onnx.FusedMatMul"(%a, %b)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.transBatchA = 1 : si64}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
