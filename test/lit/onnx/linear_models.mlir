// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @a_regression_is_a_product_and_an_intercept
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}}ins(%arg0,
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.addf
// CHECK:       return %[[Y]]
func.func @a_regression_is_a_product_and_an_intercept(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[?,1],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LinearRegressor"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.coefficients = [1.0 : f32, 2.0 : f32],
       torch.onnx.intercepts = [0.5 : f32]}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// -----

// CHECK-LABEL: func @one_score_gives_a_label_and_two_columns
// CHECK:       %[[LABELS:.+]] = linalg.generic {{.*}}tensor<?xi64>
// CHECK:         %[[POSITIVE:.+]] = arith.cmpf ogt
// CHECK:         arith.select %[[POSITIVE]], %c7_i64, %c5_i64
// CHECK:       %[[BOTH:.+]] = tensor.concat dim(1)
// CHECK:       return %[[LABELS]], %[[BOTH]]
func.func @one_score_gives_a_label_and_two_columns(%x: !torch.vtensor<[?,2],f32>)
    -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y:2 = torch.operator "onnx.LinearClassifier"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.coefficients = [1.0 : f32, 2.0 : f32],
       torch.onnx.intercepts = [0.5 : f32], torch.onnx.classlabels_ints = [5 : si64, 7 : si64]}
      : (!torch.vtensor<[?,2],f32>) -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>)
  return %y#0, %y#1 : !torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @the_radial_kernel_sums_squared_differences
// CHECK:       arith.subf
// CHECK:       "reduction"
// CHECK:       math.exp
// CHECK:       linalg.matmul
func.func @the_radial_kernel_sums_squared_differences(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[?,1],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.SVMRegressor"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.coefficients = [1.0 : f32, 2.0 : f32],
       torch.onnx.rho = [0.5 : f32], torch.onnx.n_supports = 2 : si64,
       torch.onnx.support_vectors = [1.0 : f32, 2.0 : f32, 3.0 : f32, 4.0 : f32], torch.onnx.kernel_type = "RBF",
       torch.onnx.kernel_params = [0.5 : f32, 0.0 : f32, 3.0 : f32]}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// -----

// CHECK-LABEL: func @probabilities_are_coupled_until_they_settle
// CHECK:       linalg.matmul {{.*}} -> tensor<?x1xf64>
// CHECK:       scf.while
// CHECK:         scf.for
func.func @probabilities_are_coupled_until_they_settle(%x: !torch.vtensor<[?,1],f32>)
    -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y:2 = torch.operator "onnx.SVMClassifier"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.coefficients = [1.0 : f32, 2.0 : f32],
       torch.onnx.rho = [0.5 : f32], torch.onnx.vectors_per_class = [1 : si64, 1 : si64],
       torch.onnx.support_vectors = [1.0 : f32, 2.0 : f32], torch.onnx.classlabels_ints = [0 : si64, 1 : si64],
       torch.onnx.prob_a = [2.0 : f32], torch.onnx.prob_b = [0.5 : f32]}
      : (!torch.vtensor<[?,1],f32>) -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>)
  return %y#0, %y#1 : !torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>
}

// -----

func.func @labels_that_are_strings(%x: !torch.vtensor<[?,2],f32>)
    -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{its class labels must be integers}}
  %y:2 = torch.operator "onnx.LinearClassifier"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.coefficients = [1.0 : f32, 2.0 : f32],
       torch.onnx.classlabels_strings = ["no", "yes"]}
      : (!torch.vtensor<[?,2],f32>) -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>)
  return %y#0, %y#1 : !torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>
}
