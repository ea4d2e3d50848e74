// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @bias_is_added_to_each_channel_of_a_dynamic_batch
// CHECK:       %[[SUMS:.+]] = linalg.conv_1d_ncw_fcw {dilations = dense<2>{{.*}}ins(%arg0, %arg1 {{.*}}-> tensor<?x4x4xf32>
// CHECK:       %[[BIAS:.+]] = tensor.expand_shape %arg2
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}}ins(%[[SUMS]], %[[BIAS]] :
// CHECK:         arith.addf
// CHECK:       return %[[Y]] :
func.func @bias_is_added_to_each_channel_of_a_dynamic_batch(%x: !torch.vtensor<[?,3,8],f32>,
    %w: !torch.vtensor<[4,3,3],f32>, %bias: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Conv"(%x, %w, %bias) {torch.onnx.dilations = [2 : si64]}
      : (!torch.vtensor<[?,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.vtensor<[4],f32>)
      -> !torch.vtensor<[?,4,4],f32>
  return %y : !torch.vtensor<[?,4,4],f32>
}

// -----

// CHECK-LABEL: func @depthwise_is_a_named_op
// CHECK:       %[[Y:.+]] = linalg.depthwise_conv_2d_nchw_chw
// CHECK:       return %[[Y]]
func.func @depthwise_is_a_named_op(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[3,1,3,3],f32>) -> !torch.vtensor<[1,3,6,6],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Conv"(%x, %w)
      {torch.onnx.group = 3 : si64}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[3,1,3,3],f32>) -> !torch.vtensor<[1,3,6,6],f32>
  return %y : !torch.vtensor<[1,3,6,6],f32>
}

// -----

// CHECK-LABEL: func @input_may_be_left_unread
// CHECK:       linalg.conv_3d_ncdhw_fcdhw {{.*}} ins(%arg0, %arg1
func.func @input_may_be_left_unread(%x: !torch.vtensor<[1,8,4,7,7],f32>, %w: !torch.vtensor<[4,8,3,1,1],f32>) -> !torch.vtensor<[1,4,1,7,7],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Conv"(%x, %w)
      {torch.onnx.strides = [2 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,8,4,7,7],f32>, !torch.vtensor<[4,8,3,1,1],f32>) -> !torch.vtensor<[1,4,1,7,7],f32>
  return %y : !torch.vtensor<[1,4,1,7,7],f32>
}

// -----

// CHECK-LABEL: func @transposed_phases_become_channels
// CHECK:       %[[PHASES:.+]] = linalg.conv_2d_nchw_fchw {{.*}} -> tensor<1x8x9x9xf32>
// CHECK:       tensor.expand_shape %[[PHASES]]
func.func @transposed_phases_become_channels(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[3,2,4,4],f32>) -> !torch.vtensor<[1,2,18,18],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w)
      {torch.onnx.strides = [2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[3,2,4,4],f32>) -> !torch.vtensor<[1,2,18,18],f32>
  return %y : !torch.vtensor<[1,2,18,18],f32>
}

// -----

// CHECK-LABEL: func @transposed_spreads_without_a_strided_insert
// CHECK-NOT:   tensor.insert_slice
// CHECK:       linalg.conv_2d_nchw_fchw
func.func @transposed_spreads_without_a_strided_insert(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[3,2,3,3],f32>) -> !torch.vtensor<[1,2,17,17],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w)
      {torch.onnx.strides = [2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[3,2,3,3],f32>) -> !torch.vtensor<[1,2,17,17],f32>
  return %y : !torch.vtensor<[1,2,17,17],f32>
}

// -----

// The whole result has 10 cells. The one too many is the first, and is not computed.
// CHECK-LABEL: func @transposed_kernel_is_flipped_and_output_shape_sets_the_pads
// CHECK:       %[[FLIPPED:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<2x3x3xf32>)
// CHECK:         %[[TAP:.+]] = linalg.index 2
// CHECK:         arith.subi %c2, %[[TAP]] :
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 2]
// CHECK:       %[[Y:.+]] = linalg.conv_1d_ncw_fcw {{.*}}ins(%[[PADDED]], %[[FLIPPED]] :
// CHECK:       return %[[Y]] :
func.func @transposed_kernel_is_flipped_and_output_shape_sets_the_pads(%x: !torch.vtensor<[1,3,8],f32>,
    %w: !torch.vtensor<[3,2,3],f32>) -> !torch.vtensor<[1,2,9],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w) {torch.onnx.output_shape = [9 : si64]}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[3,2,3],f32>) -> !torch.vtensor<[1,2,9],f32>
  return %y : !torch.vtensor<[1,2,9],f32>
}

// -----

// CHECK-LABEL: func @deformed_taps_are_interpolated_and_then_multiplied
// CHECK:       %[[DOWN:.+]] = tensor.extract %arg2[%c0, %c0,
// CHECK:       %[[ROW:.+]] = arith.addf %[[DOWN]],
// CHECK:       %[[RIGHT:.+]] = tensor.extract %arg2[%c0, %c1,
// CHECK:       %[[COLUMN:.+]] = arith.addf %[[RIGHT]],
// CHECK-DAG:   math.floor %[[ROW]] :
// CHECK-DAG:   math.floor %[[COLUMN]] :
// CHECK:       tensor.extract %arg0[
// CHECK:       %[[Y:.+]] = linalg.conv_2d_nchw_fchw {{.*}}ins(%{{.+}}, %arg1 :
// CHECK:       return %[[Y]] :
func.func @deformed_taps_are_interpolated_and_then_multiplied(%x: !torch.vtensor<[1,3,4,4],f32>,
    %w: !torch.vtensor<[5,3,1,1],f32>, %offset: !torch.vtensor<[1,2,4,4],f32>) -> !torch.vtensor<[1,5,4,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DeformConv"(%x, %w, %offset)
      : (!torch.vtensor<[1,3,4,4],f32>, !torch.vtensor<[5,3,1,1],f32>, !torch.vtensor<[1,2,4,4],f32>)
      -> !torch.vtensor<[1,5,4,4],f32>
  return %y : !torch.vtensor<[1,5,4,4],f32>
}

// -----

// CHECK-LABEL: func @causal_convolution_continues_from_its_state
// CHECK:       %[[WHOLE:.+]] = tensor.concat dim(2) %arg2, %arg0 :
// CHECK:       %[[Y:.+]] = linalg.depthwise_conv_1d_ncw_cw {{.*}}ins(%[[WHOLE]],
// CHECK:       %[[STATE:.+]] = tensor.extract_slice %[[WHOLE]][0, 0, 8] [1, 3, 2]
// CHECK:       return %[[Y]], %[[STATE]] :
func.func @causal_convolution_continues_from_its_state(%x: !torch.vtensor<[1,3,8],f32>,
    %w: !torch.vtensor<[3,1,3],f32>, %past: !torch.vtensor<[1,3,2],f32>)
    -> (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,2],f32>)
    attributes {torch.onnx_meta.opset_version = 27 : si64} {
  %none = torch.constant.none
  %y, %state = torch.operator "onnx.CausalConvWithState"(%x, %w, %none, %past)
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[3,1,3],f32>, !torch.none, !torch.vtensor<[1,3,2],f32>)
      -> (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,2],f32>)
  return %y, %state : !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,2],f32>
}

// -----

// CHECK-LABEL: func @overlapping_columns_are_summed
// CHECK:       call @fold(%{{.+}}, %c5) : (tensor<3x2x4xf32>, index) -> tensor<3x5xf32>
// CHECK:       func private @fold({{.*}} attributes {after = [0], before = [0], dilations = [1], strides = [1], torchlin.composite = "fold"}
// CHECK:         %[[CELL:.+]] = linalg.index 1
// CHECK:         scf.for %[[TAP:[a-z0-9_]+]] = %c0 to %c2 step
// CHECK:         arith.subi %[[CELL]], %[[TAP]] :
// CHECK:         %[[ENTRY:.+]] = tensor.extract %arg0[
// CHECK:         %[[COUNTED:.+]] = arith.select %{{.+}}, %[[ENTRY]],
// CHECK:         arith.addf %{{.+}}, %[[COUNTED]] :
func.func @overlapping_columns_are_summed(%columns: !torch.vtensor<[1,6,4],f32>) -> !torch.vtensor<[1,3,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %image_shape = torch.vtensor.literal(dense<[5]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %block_shape = torch.vtensor.literal(dense<[2]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Col2Im"(%columns, %image_shape, %block_shape)
      : (!torch.vtensor<[1,6,4],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>)
      -> !torch.vtensor<[1,3,5],f32>
  return %y : !torch.vtensor<[1,3,5],f32>
}

// -----

func.func @output_shape_of_another_rank(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[3,2,3],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{output_shape [9, 9] does not fit}}
  %y = torch.operator "onnx.ConvTranspose"(%x, %w) {torch.onnx.output_shape = [9 : si64, 9 : si64]}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[3,2,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_activation(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[3,1,3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 27 : si64} {
  // expected-error @below {{the activation 'relu'}}
  %y = torch.operator "onnx.CausalConvWithState"(%x, %w) {torch.onnx.activation = "relu"}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[3,1,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @channels_that_do_not_fit(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[4,2,3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the channels of the input and of the weight differ: 3 and 2}}
  %y = torch.operator "onnx.Conv"(%x, %w) : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[4,2,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @groups_are_a_named_op
// CHECK-DAG:   %[[X:.+]] = tensor.expand_shape %arg0 {{.*}} into tensor<1x2x4x7x7xf32>
// CHECK-DAG:   %[[W:.+]] = tensor.expand_shape %arg1 {{.*}} into tensor<2x3x4x3x3xf32>
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_ngchw_gfchw {{.*}} ins(%[[X]], %[[W]]
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[SUMS]]
// CHECK:       return %[[Y]]
func.func @groups_are_a_named_op(%x: !torch.vtensor<[1,8,7,7],f32>, %w: !torch.vtensor<[6,4,3,3],f32>) -> !torch.vtensor<[1,6,5,5],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.group = 2 : si64}
      : (!torch.vtensor<[1,8,7,7],f32>, !torch.vtensor<[6,4,3,3],f32>) -> !torch.vtensor<[1,6,5,5],f32>
  return %y : !torch.vtensor<[1,6,5,5],f32>
}
