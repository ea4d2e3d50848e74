// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @shape_arithmetic_leaves_no_trace
// CHECK-SAME:  (%[[X:.+]]: tensor<?x?x6xf32>)
// CHECK:       cf.assert {{.*}} "a tensor is too large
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

// CHECK-LABEL: func @shape_is_sliced_by_start_and_end
// CHECK:       %[[SIZE:.+]] = tensor.dim %arg0, %c1
// CHECK:       %[[FIRST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:       %[[Y:.+]] = tensor.from_elements %[[FIRST]], %c5_i64 : tensor<2xi64>
// CHECK:       return %[[Y]] :
func.func @shape_is_sliced_by_start_and_end(%x: !torch.vtensor<[2,?,5,7],f32>) -> !torch.vtensor<[2],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Shape"(%x) {torch.onnx.start = 1 : si64, torch.onnx.end = -1 : si64}
      : (!torch.vtensor<[2,?,5,7],f32>) -> !torch.vtensor<[2],si64>
  return %y : !torch.vtensor<[2],si64>
}

// -----

// CHECK-LABEL: func @size_multiplies_the_sizes
// CHECK:       %[[ROWS:.+]] = tensor.dim %arg0, %c0
// CHECK:       %[[CELLS:.+]] = arith.muli %[[ROWS]], %c6 :
// CHECK:       %[[COUNT:.+]] = arith.index_cast %[[CELLS]] :
// CHECK:       tensor.from_elements %[[COUNT]] : tensor<i64>
func.func @size_multiplies_the_sizes(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor<[],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Size"(%x) : (!torch.vtensor<[?,6],f32>) -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

// CHECK-LABEL: func @zero_copies_a_size_and_minus_one_takes_the_rest
// CHECK:       %[[ROWS:.+]] = tensor.dim %arg0, %c0
// CHECK:       cf.assert %{{.+}}, "the size -1 is ambiguous beside a size of 0"
// CHECK:       %[[Y:.+]] = tensor.expand_shape %arg0 {{\[}}[0], [1, 2]] output_shape [%[[ROWS]], 2, 3]
// CHECK:       return %[[Y]] :
func.func @zero_copies_a_size_and_minus_one_takes_the_rest(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor<[?,2,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[0, 2, -1]> : tensor<3xsi64>) : !torch.vtensor<[3],si64>
  %y = torch.operator "onnx.Reshape"(%x, %shape)
      : (!torch.vtensor<[?,6],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[?,2,3],f32>
  return %y : !torch.vtensor<[?,2,3],f32>
}

// -----

// CHECK-LABEL: func @flatten_joins_the_axes_on_each_side
// CHECK-NEXT:  %[[Y:.+]] = tensor.collapse_shape %arg0 {{\[}}[0, 1], [2, 3]]
// CHECK-NEXT:  return %[[Y]] :
func.func @flatten_joins_the_axes_on_each_side(%x: !torch.vtensor<[?,3,4,5],f32>) -> !torch.vtensor<[?,20],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Flatten"(%x) {torch.onnx.axis = -2 : si64}
      : (!torch.vtensor<[?,3,4,5],f32>) -> !torch.vtensor<[?,20],f32>
  return %y : !torch.vtensor<[?,20],f32>
}

// -----

// CHECK-LABEL: func @squeeze_without_axes_drops_every_one
// CHECK-NEXT:  %[[Y:.+]] = tensor.collapse_shape %arg0 {{.*}}into tensor<3xf32>
// CHECK-NEXT:  return %[[Y]] :
func.func @squeeze_without_axes_drops_every_one(%x: !torch.vtensor<[1,3,1],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Squeeze"(%x) : (!torch.vtensor<[1,3,1],f32>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @squeezed_dynamic_axis_is_checked
// CHECK:       %[[ONE:.+]] = arith.cmpi eq, %{{.+}}, %c1_i64
// CHECK:       cf.assert %[[ONE]], "axis 0 of f32[?,3] does not have size 1"
// CHECK:       %[[Y:.+]] = tensor.collapse_shape {{.*}}into tensor<3xf32>
// CHECK:       return %[[Y]] :
func.func @squeezed_dynamic_axis_is_checked(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Squeeze"(%x, %axes)
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @run_time_axes_to_squeeze_are_checked
// CHECK:       cf.assert %{{.+}}, "an axis is repeated or out of range for rank 2"
// CHECK:       cf.assert %{{.+}}, "an axis to squeeze does not have size 1"
// CHECK:       tensor.collapse_shape %arg0
func.func @run_time_axes_to_squeeze_are_checked(%x: !torch.vtensor<[1,3],f32>, %axes: !torch.vtensor<[1],si64>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Squeeze"(%x, %axes)
      : (!torch.vtensor<[1,3],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @unsqueezed_axes_count_in_the_result
// CHECK:       %[[Y:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<1x?x3x1xf32>
// CHECK:       return %[[Y]] :
func.func @unsqueezed_axes_count_in_the_result(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[1,?,3,1],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[0, -1]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Unsqueeze"(%x, %axes)
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[1,?,3,1],f32>
  return %y : !torch.vtensor<[1,?,3,1],f32>
}

// -----

// CHECK-LABEL: func @run_time_axes_to_unsqueeze_choose_the_sizes
// CHECK:       cf.assert %{{.+}}, "an axis is repeated or out of range for rank 2"
// CHECK:       arith.select %{{.+}}, %c1_i64, %c3_i64
// CHECK:       arith.select %{{.+}}, %c3_i64, %c1_i64
// CHECK:       %[[Y:.+]] = tensor.reshape %arg0(
// CHECK:       return %[[Y]] : tensor<?x?xf32>
func.func @run_time_axes_to_unsqueeze_choose_the_sizes(%x: !torch.vtensor<[3],f32>, %axes: !torch.vtensor<[1],si64>)
    -> !torch.vtensor<[?,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Unsqueeze"(%x, %axes)
      : (!torch.vtensor<[3],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// -----

// CHECK-LABEL: func @transpose_follows_perm
// CHECK:       %[[Y:.+]] = linalg.transpose ins(%arg0 {{.*}}tensor<3x4x?xf32>) permutation = [1, 2, 0]
// CHECK:       return %[[Y]] :
func.func @transpose_follows_perm(%x: !torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[3,4,?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Transpose"(%x) {torch.onnx.perm = [1 : si64, 2 : si64, 0 : si64]}
      : (!torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[3,4,?],f32>
  return %y : !torch.vtensor<[3,4,?],f32>
}

// -----

// CHECK-LABEL: func @transpose_reverses_by_default
// CHECK:       %[[Y:.+]] = linalg.transpose ins(%arg0 {{.*}}permutation = [2, 1, 0]
// CHECK:       return %[[Y]] :
func.func @transpose_reverses_by_default(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[4,3,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Transpose"(%x) : (!torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[4,3,2],f32>
  return %y : !torch.vtensor<[4,3,2],f32>
}

// -----

// CHECK-LABEL: func @expand_broadcasts_both_ways
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}}outs(%{{.+}} : tensor<2x3x4xf32>)
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK-NEXT:    linalg.yield %[[X]] :
// CHECK:       return %[[Y]] :
func.func @expand_broadcasts_both_ways(%x: !torch.vtensor<[3,1],f32>) -> !torch.vtensor<[2,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[2, 1, 4]> : tensor<3xsi64>) : !torch.vtensor<[3],si64>
  %y = torch.operator "onnx.Expand"(%x, %shape)
      : (!torch.vtensor<[3,1],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}

// -----

// CHECK-LABEL: func @tile_is_a_broadcast_and_a_collapse
// CHECK:       %[[COPIES:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1, d2) -> (d0, 0, d2)>, {{.*}}outs(%{{.+}} : tensor<?x2x3xf32>)
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[COPIES]] {{\[}}[0], [1, 2]]
// CHECK:       return %[[Y]] :
func.func @tile_is_a_broadcast_and_a_collapse(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,6],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %repeats = torch.vtensor.literal(dense<[1, 2]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Tile"(%x, %repeats)
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,6],f32>
  return %y : !torch.vtensor<[?,6],f32>
}

// -----

// CHECK-LABEL: func @depth_to_space_takes_blocks_first_by_default
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<1x2x2x3x5x7xf32>
// CHECK:       %[[MOVED:.+]] = linalg.transpose ins(%[[BLOCKS]] {{.*}}permutation = [0, 3, 4, 1, 5, 2]
// CHECK:       tensor.collapse_shape %[[MOVED]] {{.*}}into tensor<1x3x10x14xf32>
func.func @depth_to_space_takes_blocks_first_by_default(%x: !torch.vtensor<[1,12,5,7],f32>)
    -> !torch.vtensor<[1,3,10,14],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DepthToSpace"(%x) {torch.onnx.blocksize = 2 : si64}
      : (!torch.vtensor<[1,12,5,7],f32>) -> !torch.vtensor<[1,3,10,14],f32>
  return %y : !torch.vtensor<[1,3,10,14],f32>
}

// -----

// CHECK-LABEL: func @depth_to_space_may_take_channels_first
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<1x3x2x2x5x7xf32>
// CHECK:       %[[MOVED:.+]] = linalg.transpose ins(%[[BLOCKS]] {{.*}}permutation = [0, 1, 4, 2, 5, 3]
// CHECK:       tensor.collapse_shape %[[MOVED]] {{.*}}into tensor<1x3x10x14xf32>
func.func @depth_to_space_may_take_channels_first(%x: !torch.vtensor<[1,12,5,7],f32>) -> !torch.vtensor<[1,3,10,14],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DepthToSpace"(%x) {torch.onnx.blocksize = 2 : si64, torch.onnx.mode = "CRD"}
      : (!torch.vtensor<[1,12,5,7],f32>) -> !torch.vtensor<[1,3,10,14],f32>
  return %y : !torch.vtensor<[1,3,10,14],f32>
}

// -----

// CHECK-LABEL: func @space_to_depth_puts_blocks_first
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<?x3x5x2x7x2xf32>
// CHECK:       %[[MOVED:.+]] = linalg.transpose ins(%[[BLOCKS]] {{.*}}permutation = [0, 3, 5, 1, 2, 4]
// CHECK:       tensor.collapse_shape %[[MOVED]] {{.*}}into tensor<?x12x5x7xf32>
func.func @space_to_depth_puts_blocks_first(%x: !torch.vtensor<[?,3,10,14],f32>) -> !torch.vtensor<[?,12,5,7],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.SpaceToDepth"(%x) {torch.onnx.blocksize = 2 : si64}
      : (!torch.vtensor<[?,3,10,14],f32>) -> !torch.vtensor<[?,12,5,7],f32>
  return %y : !torch.vtensor<[?,12,5,7],f32>
}

// -----

// CHECK-LABEL: func @computed_size_of_zero_is_checked
// CHECK:       %[[ROWS:.+]] = tensor.dim %arg1, %c0
// CHECK:       cf.assert %{{.+}}, "a computed size is 0, but allowzero is not set"
// CHECK:       cf.assert %{{.+}}, "the element counts before and after the reshape differ"
// CHECK:       tensor.expand_shape {{.*}}output_shape [%[[ROWS]], 3]
func.func @computed_size_of_zero_is_checked(%x: !torch.vtensor<[6,?],f32>, %other: !torch.vtensor<[?,3],f32>)
    -> !torch.vtensor<[?,3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.operator "onnx.Shape"(%other) : (!torch.vtensor<[?,3],f32>) -> !torch.vtensor
  %y = torch.operator "onnx.Reshape"(%x, %shape)
      : (!torch.vtensor<[6,?],f32>, !torch.vtensor) -> !torch.vtensor<[?,3],f32>
  return %y : !torch.vtensor<[?,3],f32>
}

// -----

func.func @rank_that_depends_on_data(%x: !torch.vtensor<[6],f32>, %shape: !torch.vtensor<[?],si64>) -> !torch.vtensor<*,f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @+1 {{shape is only known at run time}}
  %y = torch.operator "onnx.Reshape"(%x, %shape) : (!torch.vtensor<[6],f32>, !torch.vtensor<[?],si64>) -> !torch.vtensor<*,f32>
  return %y : !torch.vtensor<*,f32>
}

// -----

func.func @zero_beyond_the_rank(%x: !torch.vtensor<[6],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[6, 0]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{a size of 0 in [6, 0] has no axis}}
  %y = torch.operator "onnx.Reshape"(%x, %shape) : (!torch.vtensor<[6],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @other_number_of_elements(%x: !torch.vtensor<[6],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[4, 2]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{the element counts before and after the reshape differ: 6 and 8}}
  %y = torch.operator "onnx.Reshape"(%x, %shape) : (!torch.vtensor<[6],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @flatten_beyond_the_rank(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{axis 3 is out of range for a tensor of rank 2}}
  %y = torch.operator "onnx.Flatten"(%x) {torch.onnx.axis = 3 : si64} : (!torch.vtensor<[2,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @squeeze_of_a_long_axis(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{does not have size 1}}
  %y = torch.operator "onnx.Squeeze"(%x, %axes)
      : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_order_of_blocks(%x: !torch.vtensor<[1,4,2,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the mode 'RCD' is not supported}}
  %y = torch.operator "onnx.DepthToSpace"(%x) {torch.onnx.blocksize = 2 : si64, torch.onnx.mode = "RCD"}
      : (!torch.vtensor<[1,4,2,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
