// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @einsum_is_a_matrix_product
// CHECK:       %[[PRODUCT:.+]] = linalg.batch_matmul ins(%arg0, %arg1
// CHECK:       return %[[PRODUCT]]
func.func @einsum_is_a_matrix_product(%a: !torch.vtensor<[2,3,4],f32>, %b: !torch.vtensor<[2,4,5],f32>) -> !torch.vtensor<[2,3,5],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Einsum"(%a, %b) {torch.onnx.equation = "bij,bjk->bik"} : (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,4,5],f32>) -> !torch.vtensor<[2,3,5],f32>
  return %y : !torch.vtensor<[2,3,5],f32>
}

// -----

// CHECK-LABEL: func @recurrence_projects_its_inputs_before_the_loop
// CHECK:       linalg.matmul {{.*}} -> tensor<18x4xf32>
// CHECK:       scf.for
// CHECK-NOT:     linalg.transpose
// CHECK:         linalg.matmul {{.*}} -> tensor<2x4xf32>
// CHECK:         tensor.insert_slice
func.func @recurrence_projects_its_inputs_before_the_loop(%x: !torch.vtensor<[9,2,3],f32>, %w: !torch.vtensor<[1,4,3],f32>, %r: !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor<[9,1,2,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RNN"(%x, %w, %r) {torch.onnx.hidden_size = 4 : si64} : (!torch.vtensor<[9,2,3],f32>, !torch.vtensor<[1,4,3],f32>, !torch.vtensor<[1,4,4],f32>) -> !torch.vtensor<[9,1,2,4],f32>
  return %y : !torch.vtensor<[9,1,2,4],f32>
}

// -----

// CHECK-LABEL: func @transform_of_400_is_two_small_products
// CHECK:       linalg.matmul {{.*}}tensor<20x40xf32>) outs
// CHECK:       linalg.matmul {{.*}}tensor<40x40xf32>) outs
// CHECK-NOT:   linalg.matmul
// CHECK:       return
func.func @transform_of_400_is_two_small_products(%x: !torch.vtensor<[3,400,1],f32>) -> !torch.vtensor<[3,400,2],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.DFT"(%x) : (!torch.vtensor<[3,400,1],f32>) -> !torch.vtensor<[3,400,2],f32>
  return %y : !torch.vtensor<[3,400,2],f32>
}

// -----

// CHECK-LABEL: func @variance_is_taken_about_the_mean
// CHECK:       linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0
// CHECK:         arith.subf
// CHECK:         arith.mulf
// CHECK:       linalg.generic {{.*}}"reduction"
func.func @variance_is_taken_about_the_mean(%x: !torch.vtensor<[?,8],f32>, %w: !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.LayerNormalization"(%x, %w) : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

func.func @unknown_loss_reduction(%x: !torch.vtensor<[3,4],f32>, %labels: !torch.vtensor<[3],si64>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{is not one of none, mean, sum}}
  %y = torch.operator "onnx.NegativeLogLikelihoodLoss"(%x, %labels) {torch.onnx.reduction = "max"} : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

func.func @determinant_of_an_oblong(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{the sides of a square matrix differ: 3 and 4}}
  %y = torch.operator "onnx.Det"(%x) : (!torch.vtensor<[3,4],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}
