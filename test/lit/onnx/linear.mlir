// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @half_matmul_accumulates_in_f32
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}} -> tensor<?x5xf32>
// CHECK:       %[[HALF:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.truncf
// CHECK:       return %[[HALF]]
func.func @half_matmul_accumulates_in_f32(%a: !torch.vtensor<[?,4],f16>, %b: !torch.vtensor<[4,5],f16>) -> !torch.vtensor<[?,5],f16>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %b) : (!torch.vtensor<[?,4],f16>, !torch.vtensor<[4,5],f16>) -> !torch.vtensor<[?,5],f16>
  return %y : !torch.vtensor<[?,5],f16>
}

// -----

// CHECK-LABEL: func @einsum_is_a_matrix_product
// CHECK:       %[[PRODUCT:.+]] = linalg.batch_matmul ins(%arg0, %arg1
// CHECK:       return %[[PRODUCT]]
func.func @einsum_is_a_matrix_product(%a: !torch.vtensor<[2,3,4],f32>, %b: !torch.vtensor<[2,4,5],f32>) -> !torch.vtensor<[2,3,5],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Einsum"(%a, %b) {torch.onnx.equation = "bij,bjk->bik"} : (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,4,5],f32>) -> !torch.vtensor<[2,3,5],f32>
  return %y : !torch.vtensor<[2,3,5],f32>
}

// -----

// CHECK-LABEL: func @product_starts_from_zero_and_checks_its_inner_sizes
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       cf.assert %{{.+}}, "the inner sizes of the matrix product differ"
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ZERO]] :
// CHECK:       %[[Y:.+]] = linalg.matmul ins(%arg0, %arg1 : {{.*}}outs(%[[START]] :
// CHECK:       return %[[Y]] :
func.func @product_starts_from_zero_and_checks_its_inner_sizes(%a: !torch.vtensor<[3,?],f32>,
    %b: !torch.vtensor<[?,5],f32>) -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %b)
      : (!torch.vtensor<[3,?],f32>, !torch.vtensor<[?,5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @gemm_transposes_scales_and_adds
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.000000e+00 :
// CHECK-DAG:   %[[BETA:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[RIGHT:.+]] = linalg.transpose ins(%arg1 :
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%arg0, %[[RIGHT]] :
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1) -> (d1)>, {{.*}}ins(%[[PRODUCT]], %arg2 :
// CHECK-NEXT:  ^bb0(%[[SUM:[^:]+]]: f32, %[[C:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[SUM]], %[[ALPHA]] :
// CHECK:         %[[OFFSET:.+]] = arith.mulf %[[C]], %[[BETA]] :
// CHECK:         arith.addf %[[SCALED]], %[[OFFSET]] :
func.func @gemm_transposes_scales_and_adds(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[5,4],f32>,
    %c: !torch.vtensor<[5],f32>) -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Gemm"(%a, %b, %c)
      {torch.onnx.alpha = 2.0 : f32, torch.onnx.beta = 3.0 : f32, torch.onnx.transB = 1 : si64}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[5,4],f32>, !torch.vtensor<[5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @repeated_label_reads_the_diagonal
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         tensor.extract %arg0[%[[I]], %[[I]]]
// CHECK:       return %[[Y]] :
func.func @repeated_label_reads_the_diagonal(%x: !torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Einsum"(%x) {torch.onnx.equation = "ii->i"}
      : (!torch.vtensor<[3,3],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// Elimination is done in f64, with the largest pivot. Each exchange of rows changes the sign.
// CHECK-LABEL: func @determinant_is_a_product_of_pivots
// CHECK:       arith.extf %{{.+}} : f32 to f64
// CHECK:       call @lu(
// CHECK:       %[[PIVOT:.+]] = tensor.extract %{{.+}}[%{{.+}}, %[[I:[a-z0-9_]+]], {{.*}}: tensor<?x3x3xf64>
// CHECK:       %[[FLIPPED:.+]] = arith.negf %[[PIVOT]] :
// CHECK:       arith.select %{{.+}}, %[[PIVOT]], %[[FLIPPED]] :
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]
// CHECK:         arith.mulf
// CHECK:       return %{{.+}} : tensor<?xf32>
func.func @determinant_is_a_product_of_pivots(%x: !torch.vtensor<[?,3,3],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Det"(%x) : (!torch.vtensor<[?,3,3],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

func.func @determinant_of_an_oblong(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{the sides of a square matrix differ: 3 and 4}}
  %y = torch.operator "onnx.Det"(%x) : (!torch.vtensor<[3,4],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

func.func @inner_sizes_that_differ(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[5,6],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the inner sizes of the matrix product differ: 4 and 5}}
  %y = torch.operator "onnx.MatMul"(%a, %b) : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[5,6],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @gemm_with_a_vector(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the second operand must be a matrix}}
  %y = torch.operator "onnx.Gemm"(%a, %b) : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
