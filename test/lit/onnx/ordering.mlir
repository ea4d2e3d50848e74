// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @running_sum_adds
// CHECK:       %[[Y:.+]] = call @scan(%arg0)
// CHECK:       return %[[Y]] : tensor<?x5xf32>
// CHECK:       func private @scan({{.*}} attributes {axis = 1 : i64, combiner = "sum"
// CHECK:         arith.addf
func.func @running_sum_adds(%x: !torch.vtensor<[?,5],f32>) -> !torch.vtensor<[?,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axis = torch.vtensor.literal(dense<1> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.CumSum"(%x, %axis)
      : (!torch.vtensor<[?,5],f32>, !torch.vtensor<[],si64>) -> !torch.vtensor<[?,5],f32>
  return %y : !torch.vtensor<[?,5],f32>
}

// -----

// CHECK-LABEL: func @exclusive_running_product_starts_from_one
// CHECK:       func private @scan({{.*}} attributes {axis = 0 : i64, combiner = "product", exclusive = true
// CHECK:         arith.constant {{.*}}1.000000e+00
// CHECK:         arith.mulf
func.func @exclusive_running_product_starts_from_one(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 26 : si64} {
  %axis = torch.vtensor.literal(dense<0> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.CumProd"(%x, %axis) {torch.onnx.exclusive = 1 : si64}
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[],si64>) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @run_time_axis_is_checked
// CHECK:       cf.assert %{{.+}}, "an axis is repeated or out of range for rank 2"
// CHECK:       scf.if
// CHECK:         call @scan
// CHECK:       } else {
// CHECK:         call @scan
// CHECK-DAG:   attributes {axis = 0
// CHECK-DAG:   attributes {axis = 1
func.func @run_time_axis_is_checked(%x: !torch.vtensor<[3,5],f32>, %axis: !torch.vtensor<[],si64>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.CumSum"(%x, %axis)
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[],si64>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @run_time_k_is_checked
// CHECK:       tensor.extract %arg1[
// CHECK:       cf.assert %{{.+}}, "k is negative"
// CHECK:       cf.assert %{{.+}}, "k is larger than the axis"
// CHECK:       return %{{.+}}, %{{.+}} : tensor<?xi32>, tensor<?xi64>
func.func @run_time_k_is_checked(%x: !torch.vtensor<[8],si32>, %k: !torch.vtensor<[1],si64>)
    -> (!torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %values, %indices = torch.operator "onnx.TopK"(%x, %k)
      : (!torch.vtensor<[8],si32>, !torch.vtensor<[1],si64>) -> (!torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>)
  return %values, %indices : !torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>
}

// -----

// NaN is not zero. Positions in the flat tensor are divided by the length of a row.
// CHECK-LABEL: func @non_zero_has_a_row_for_each_axis
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       arith.cmpf une, %{{.+}}, %[[ZERO]] :
// CHECK:       arith.divui %{{.+}}, %c5 :
// CHECK:       arith.remui %{{.+}}, %c5 :
// CHECK:       return %{{.+}} : tensor<2x?xi64>
func.func @non_zero_has_a_row_for_each_axis(%x: !torch.vtensor<[3,5],f32>) -> !torch.vtensor<[2,?],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.NonZero"(%x) : (!torch.vtensor<[3,5],f32>) -> !torch.vtensor<[2,?],si64>
  return %y : !torch.vtensor<[2,?],si64>
}

// -----

// CHECK-LABEL: func @compress_keeps_the_other_axes
// CHECK:       linalg.generic {{.*}}ins(%arg1 :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1) -> (d1)>, {{.*}}outs(%{{.+}} : tensor<3x?xf32>)
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         tensor.extract %arg0[%[[ROW]],
// CHECK:       return %[[Y]] :
func.func @compress_keeps_the_other_axes(%x: !torch.vtensor<[3,5],f32>, %condition: !torch.vtensor<[5],i1>)
    -> !torch.vtensor<[3,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Compress"(%x, %condition) {torch.onnx.axis = 1 : si64}
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[5],i1>) -> !torch.vtensor<[3,?],f32>
  return %y : !torch.vtensor<[3,?],f32>
}

// -----

// CHECK-LABEL: func @unique_has_an_inverse_as_long_as_its_input
// CHECK-SAME:  -> (tensor<?xi32>, tensor<?xi64>, tensor<6xi64>, tensor<?xi64>)
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %arg0 {{.*}}into tensor<6xi32>
// CHECK:       %[[SORTED:.+]]:2 = call @sort(%[[FLAT]])
// CHECK:       %[[VALUES:.+]] = linalg.generic {{.*}}ins(%{{.+}} : tensor<?xi64>) outs(%{{.+}} : tensor<?xi32>)
// CHECK:         tensor.extract %[[SORTED]]#0[
// CHECK:       return %[[VALUES]],
func.func @unique_has_an_inverse_as_long_as_its_input(%x: !torch.vtensor<[2,3],si32>)
    -> (!torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>, !torch.vtensor<[6],si64>, !torch.vtensor<[?],si64>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %values, %first, %inverse, %counts = torch.operator "onnx.Unique"(%x)
      : (!torch.vtensor<[2,3],si32>)
      -> (!torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>, !torch.vtensor<[6],si64>, !torch.vtensor<[?],si64>)
  return %values, %first, %inverse, %counts : !torch.vtensor<[?],si32>, !torch.vtensor<[?],si64>, !torch.vtensor<[6],si64>, !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @suppression_gives_rows_of_three_indices
// CHECK-DAG:   %[[OVERLAP:.+]] = arith.constant 2.500000e-01 :
// CHECK-DAG:   %[[LEAST_SCORE:.+]] = arith.constant 7.500000e-01 :
// CHECK:       call @non_max_suppression(%arg0, %arg1, %{{.+}}, %[[OVERLAP]], %[[LEAST_SCORE]])
// CHECK:       return %{{.+}} : tensor<?x3xi64>
// CHECK:       func private @non_max_suppression({{.*}} attributes {centered = false, torchlin.composite = "non_max_suppression"}
// CHECK:         call @top_k(
func.func @suppression_gives_rows_of_three_indices(%boxes: !torch.vtensor<[1,6,4],f32>,
    %scores: !torch.vtensor<[1,2,6],f32>) -> !torch.vtensor<[?,3],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %most = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %overlap = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %least_score = torch.vtensor.literal(dense<0.75> : tensor<f32>) : !torch.vtensor<[],f32>
  %y = torch.operator "onnx.NonMaxSuppression"(%boxes, %scores, %most, %overlap, %least_score)
      : (!torch.vtensor<[1,6,4],f32>, !torch.vtensor<[1,2,6],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],f32>) -> !torch.vtensor<[?,3],si64>
  return %y : !torch.vtensor<[?,3],si64>
}

// -----

func.func @k_larger_than_the_axis(%x: !torch.vtensor<[8],f32>) -> (!torch.vtensor, !torch.vtensor)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %k = torch.vtensor.literal(dense<[9]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{k is larger than the axis}}
  %values, %indices = torch.operator "onnx.TopK"(%x, %k)
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[1],si64>) -> (!torch.vtensor, !torch.vtensor)
  return %values, %indices : !torch.vtensor, !torch.vtensor
}
