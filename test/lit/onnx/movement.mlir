// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @shape_arithmetic_leaves_no_trace
// CHECK-SAME:  (%[[X:.+]]: tensor<?x?x6xf32>)
// CHECK-NEXT:  %[[ROWS:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0], [1, 2]]
// CHECK-NEXT:  return %[[ROWS]]
func.func @shape_arithmetic_leaves_no_trace(%x: !torch.vtensor<[?,?,6],f32>) -> !torch.vtensor<[?,?],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %first = torch.vtensor.literal(dense<0> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %shape = torch.operator "onnx.Shape"(%x) : (!torch.vtensor<[?,?,6],f32>) -> !torch.vtensor<[3],si64>
  %batch = torch.operator "onnx.Gather"(%shape, %first) : (!torch.vtensor<[3],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[1],si64>
  %tail = torch.operator "onnx.Shape"(%x) {torch.onnx.start = 1 : si64} : (!torch.vtensor<[?,?,6],f32>) -> !torch.vtensor<[2],si64>
  %rest = torch.operator "onnx.ReduceProd"(%tail) : (!torch.vtensor<[2],si64>) -> !torch.vtensor<[1],si64>
  %new = torch.operator "onnx.Concat"(%batch, %rest) {torch.onnx.axis = 0 : si64} : (!torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Reshape"(%x, %new) {torch.onnx.allowzero = 1 : si64} : (!torch.vtensor<[?,?,6],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// -----

// CHECK-LABEL: func @slice_to_the_largest_integer_is_the_whole_axis
// CHECK-SAME:  (%[[X:.+]]: tensor<?xf32>)
// CHECK-NEXT:  return %[[X]]
func.func @slice_to_the_largest_integer_is_the_whole_axis(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 9 : si64} {
  %y = torch.operator "onnx.Slice"(%x) {torch.onnx.starts = [0 : si64], torch.onnx.ends = [2147483647 : si64]} : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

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

func.func @rank_that_depends_on_data(%x: !torch.vtensor<[6],f32>, %shape: !torch.vtensor<[?],si64>) -> !torch.vtensor<*,f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @+1 {{shape is only known at run time}}
  %y = torch.operator "onnx.Reshape"(%x, %shape) : (!torch.vtensor<[6],f32>, !torch.vtensor<[?],si64>) -> !torch.vtensor<*,f32>
  return %y : !torch.vtensor<*,f32>
}
