// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @constant_shape_is_filled_with_float_zeros
// CHECK-NEXT:  %[[Y:.+]] = arith.constant dense<0.000000e+00> : tensor<2x3xf32>
// CHECK-NEXT:  return %[[Y]] :
func.func @constant_shape_is_filled_with_float_zeros() -> !torch.vtensor<[2,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[2, 3]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.ConstantOfShape"(%shape) : (!torch.vtensor<[2],si64>) -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @run_time_shape_is_checked_and_filled
// CHECK:       %[[GIVEN:.+]] = tensor.extract %arg0[
// CHECK-DAG:   %[[SIZE:.+]] = arith.index_cast %[[GIVEN]] :
// CHECK-DAG:   %[[VALID:.+]] = arith.cmpi sge, %[[GIVEN]], %c0_i64
// CHECK:       cf.assert %[[VALID]], "a size is negative"
// CHECK:       %[[EMPTY:.+]] = tensor.empty(%[[SIZE]])
// CHECK:       %[[Y:.+]] = linalg.fill ins(%c7_i32 : i32) outs(%[[EMPTY]] :
// CHECK:       return %[[Y]] :
func.func @run_time_shape_is_checked_and_filled(%shape: !torch.vtensor<[1],si64>) -> !torch.vtensor<[?],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ConstantOfShape"(%shape) {torch.onnx.value = dense<[7]> : tensor<1xsi32>}
      : (!torch.vtensor<[1],si64>) -> !torch.vtensor<[?],si32>
  return %y : !torch.vtensor<[?],si32>
}

// -----

// CHECK-LABEL: func @constant_range_is_a_constant
// CHECK-NEXT:  %[[Y:.+]] = arith.constant dense<[1, 4, 7]> : tensor<3xi64>
// CHECK-NEXT:  return %[[Y]] :
func.func @constant_range_is_a_constant() -> !torch.vtensor<[3],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %start = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %limit = torch.vtensor.literal(dense<8> : tensor<si64>) : !torch.vtensor<[],si64>
  %delta = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.Range"(%start, %limit, %delta)
      : (!torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],si64>) -> !torch.vtensor<[3],si64>
  return %y : !torch.vtensor<[3],si64>
}

// -----

// CHECK-LABEL: func @run_time_range_multiplies_the_index
// CHECK-DAG:   %[[START:.+]] = tensor.extract %arg0[]
// CHECK-DAG:   %[[DELTA:.+]] = tensor.extract %arg2[]
// CHECK:       cf.assert %{{.+}}, "the step of a range is zero"
// CHECK:       cf.assert %{{.+}}, "a range is not finite"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?xf32>)
// CHECK:         %[[N:.+]] = arith.sitofp
// CHECK:         %[[WAY:.+]] = arith.mulf %[[N]], %[[DELTA]] :
// CHECK:         arith.addf %[[START]], %[[WAY]] :
// CHECK:       return %[[Y]] :
func.func @run_time_range_multiplies_the_index(%start: !torch.vtensor<[],f32>, %limit: !torch.vtensor<[],f32>,
    %delta: !torch.vtensor<[],f32>) -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Range"(%start, %limit, %delta)
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @eye_has_ones_on_the_chosen_diagonal
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?x4xi32>)
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         arith.addi %[[ROW]], %c1 :
// CHECK:         %[[ON:.+]] = arith.cmpi eq
// CHECK:         arith.extui %[[ON]] : i1 to i32
// CHECK:       return %[[Y]] :
func.func @eye_has_ones_on_the_chosen_diagonal(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.EyeLike"(%x) {torch.onnx.k = 1 : si64, torch.onnx.dtype = 6 : si64}
      : (!torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],si32>
  return %y : !torch.vtensor<[?,4],si32>
}

// -----

func.func @negative_size() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[-2]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{a size is negative}}
  %y = torch.operator "onnx.ConstantOfShape"(%shape) : (!torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @range_that_stands_still() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %start = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %limit = torch.vtensor.literal(dense<8> : tensor<si64>) : !torch.vtensor<[],si64>
  %delta = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{the step of a range is zero}}
  %y = torch.operator "onnx.Range"(%start, %limit, %delta)
      : (!torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @eye_like_a_vector(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the input must be a matrix}}
  %y = torch.operator "onnx.EyeLike"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
