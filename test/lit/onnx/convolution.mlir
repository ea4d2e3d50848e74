// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @same_lower_puts_the_odd_cell_first
// CHECK:       %[[PADDED:.+]] = tensor.pad %{{.+}} low[0, 0, 1, 1] high[0, 0, 0, 0]
// CHECK:       %[[Y:.+]] = linalg.conv_2d_nchw_fchw {{.*}} strides = dense<2>{{.*}} ins(%[[PADDED]]
// CHECK:       return %[[Y]]
func.func @same_lower_puts_the_odd_cell_first(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[4,3,3,3],f32>) -> !torch.vtensor<[1,4,4,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Conv"(%x, %w)
      {torch.onnx.auto_pad = "SAME_LOWER", torch.onnx.strides = [2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[4,3,3,3],f32>) -> !torch.vtensor<[1,4,4,4],f32>
  return %y : !torch.vtensor<[1,4,4,4],f32>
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

// CHECK-LABEL: func @unread_input_is_sliced_off
// CHECK:       %[[READ:.+]] = tensor.extract_slice %{{.+}}[0, 0, 0, 0, 0] [1, 8, 3, 7, 7]
// CHECK:       linalg.conv_3d_ncdhw_fcdhw {{.*}} ins(%[[READ]]
func.func @unread_input_is_sliced_off(%x: !torch.vtensor<[1,8,4,7,7],f32>, %w: !torch.vtensor<[4,8,3,1,1],f32>) -> !torch.vtensor<[1,4,1,7,7],f32>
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

func.func @unknown_padding(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[4,3,3,3],f32>) -> !torch.vtensor<[1,4,8,8],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{auto_pad is 'SAME'}}
  %y = torch.operator "onnx.Conv"(%x, %w)
      {torch.onnx.auto_pad = "SAME"}
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[4,3,3,3],f32>) -> !torch.vtensor<[1,4,8,8],f32>
  return %y : !torch.vtensor<[1,4,8,8],f32>
}
