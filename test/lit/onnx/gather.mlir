// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @evenly_spaced_indices_are_a_slice
// CHECK-SAME:  (%[[X:.+]]: tensor<9x4xf32>)
// CHECK-NEXT:  %[[ROWS:.+]] = tensor.extract_slice %[[X]][1, 0] [3, 4] [3, 1]
// CHECK-NEXT:  return %[[ROWS]]
func.func @evenly_spaced_indices_are_a_slice(%x: !torch.vtensor<[9,4],f32>) -> !torch.vtensor<[3,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %i = torch.vtensor.literal(dense<[1, 4, -2]> : tensor<3xsi64>) : !torch.vtensor<[3],si64>
  %y = torch.operator "onnx.Gather"(%x, %i) : (!torch.vtensor<[9,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @run_time_indices_are_checked_before_they_are_used
// CHECK-SAME:  (%[[X:.+]]: tensor<9x4xf32>,
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 9"
// CHECK:       tensor.extract %[[X]]
func.func @run_time_indices_are_checked_before_they_are_used(%x: !torch.vtensor<[9,4],f32>, %i: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Gather"(%x, %i) : (!torch.vtensor<[9,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @negative_indices_count_from_a_dynamic_end
// CHECK:       %[[ROWS:.+]] = tensor.dim %arg0, %c0
// CHECK:       cf.assert %{{.+}}, "an index is out of range"
// CHECK:       %[[NEGATIVE:.+]] = arith.cmpi slt, %[[I:[a-z0-9_]+]], %c0_i64
// CHECK:       %[[END:.+]] = arith.index_cast %[[ROWS]] :
// CHECK:       %[[WRAPPED:.+]] = arith.addi %[[I]], %[[END]] :
// CHECK:       arith.select %[[NEGATIVE]], %[[WRAPPED]], %[[I]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3x4xf32>)
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         tensor.extract %arg0[%{{.+}}, %[[COLUMN]]]
// CHECK:       return %[[Y]] :
func.func @negative_indices_count_from_a_dynamic_end(%x: !torch.vtensor<[?,4],f32>, %indices: !torch.vtensor<[3],si64>)
    -> !torch.vtensor<[3,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Gather"(%x, %indices)
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @elements_keep_their_other_coordinates
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 5"
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<3x2xf32>)
// CHECK-NEXT:  ^bb0(%[[INDEX:[^:]+]]: i64
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[INDEX]] :
// CHECK:         tensor.extract %arg0[%[[ROW]], %[[COLUMN]]]
func.func @elements_keep_their_other_coordinates(%x: !torch.vtensor<[3,5],f32>, %indices: !torch.vtensor<[3,2],si64>)
    -> !torch.vtensor<[3,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GatherElements"(%x, %indices) {torch.onnx.axis = 1 : si64}
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[3,2],si64>) -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @points_keep_their_batch
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 5"
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1) -> (d0)>, {{.*}}outs(%{{.+}} : tensor<2x4xf32>)
// CHECK-NEXT:  ^bb0(%[[INDEX:[^:]+]]: i64
// CHECK:         %[[BATCH:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[INDEX]] :
// CHECK:         tensor.extract %arg0[%[[BATCH]], %[[ROW]], %[[COLUMN]]]
func.func @points_keep_their_batch(%x: !torch.vtensor<[2,5,4],f32>, %indices: !torch.vtensor<[2,1],si64>)
    -> !torch.vtensor<[2,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GatherND"(%x, %indices) {torch.onnx.batch_dims = 1 : si64}
      : (!torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,1],si64>) -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

func.func @constant_index_out_of_range(%x: !torch.vtensor<[9,4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %indices = torch.vtensor.literal(dense<[9]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{an index is out of range for size 9}}
  %y = torch.operator "onnx.Gather"(%x, %indices)
      : (!torch.vtensor<[9,4],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @indices_of_another_rank(%x: !torch.vtensor<[3,5],f32>, %indices: !torch.vtensor<[3],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{f32[3,5] and its indices si64[3] need one rank}}
  %y = torch.operator "onnx.GatherElements"(%x, %indices)
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @points_with_too_many_coordinates(%x: !torch.vtensor<[5],f32>, %indices: !torch.vtensor<[3,2],si64>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the indices si64[3,2] do not fit 1 axes}}
  %y = torch.operator "onnx.GatherND"(%x, %indices)
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[3,2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}
