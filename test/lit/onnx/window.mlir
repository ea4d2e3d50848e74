// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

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

// CHECK-LABEL: func @same_upper_puts_the_odd_cell_last
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 2]
// CHECK:         linalg.pooling_ncw_max {{.*}}ins(%[[PADDED]], {{.*}}-> tensor<1x3x8xf32>
func.func @same_upper_puts_the_odd_cell_last(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [4 : si64], torch.onnx.auto_pad = "SAME_UPPER"}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,8],f32>
  return %y : !torch.vtensor<[1,3,8],f32>
}

// -----

// CHECK-LABEL: func @valid_overrides_the_pads
// CHECK:       linalg.pooling_ncw_max {{.*}}ins(%arg0, {{.*}}-> tensor<1x3x6xf32>
func.func @valid_overrides_the_pads(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,6],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64], torch.onnx.auto_pad = "VALID", torch.onnx.pads = [1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,6],f32>
  return %y : !torch.vtensor<[1,3,6],f32>
}

// -----

// CHECK-LABEL: func @ceil_mode_pads_for_the_last_window
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 0] high[0, 0, 1]
// CHECK:         linalg.pooling_ncw_max {{.*}}strides = dense<2>{{.*}}ins(%[[PADDED]], {{.*}}-> tensor<1x3x4xf32>
func.func @ceil_mode_pads_for_the_last_window(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64], torch.onnx.strides = [2 : si64], torch.onnx.ceil_mode = 1 : si64}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}

// -----

// CHECK-LABEL: func @dynamic_size_is_checked_against_the_window
// CHECK:       cf.assert %{{.+}}, "the window is larger than the padded input"
// CHECK:       linalg.pooling_ncw_max
func.func @dynamic_size_is_checked_against_the_window(%x: !torch.vtensor<[1,3,?],f32>) -> !torch.vtensor<[1,3,?],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64]}
      : (!torch.vtensor<[1,3,?],f32>) -> !torch.vtensor<[1,3,?],f32>
  return %y : !torch.vtensor<[1,3,?],f32>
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

// -----

func.func @kernel_of_another_rank(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,8],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{a kernel of rank 1 does not fit an input of rank 4}}
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,8],f32>
  return %y : !torch.vtensor<[1,3,6,8],f32>
}

// -----

func.func @stride_of_zero(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,6],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{strides and dilations must be positive}}
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64, 3 : si64], torch.onnx.strides = [0 : si64, 1 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,6],f32>
  return %y : !torch.vtensor<[1,3,6,6],f32>
}

// -----

func.func @negative_pads(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the pads [-1, 0] are negative}}
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [3 : si64], torch.onnx.pads = [-1 : si64, 0 : si64]}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @kernel_shape_of_another_rank(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{kernel_shape [3, 3] does not fit the weight}}
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.kernel_shape = [3 : si64, 3 : si64]}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[4,3,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @kernel_shape_of_another_size(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{kernel_shape and the weight's sizes differ: 2 and 3}}
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.kernel_shape = [2 : si64]}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[4,3,3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
