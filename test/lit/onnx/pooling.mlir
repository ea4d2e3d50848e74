// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @average_pool_keeps_dilation
// CHECK:       %[[SUMS:.+]] = linalg.pooling_nchw_sum {dilations = dense<2>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.divf
// CHECK:       return %[[MEAN]]
func.func @average_pool_keeps_dilation(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,6],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.AveragePool"(%x)
      {torch.onnx.kernel_shape = [2 : si64, 2 : si64], torch.onnx.dilations = [2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,6,6],f32>
  return %y : !torch.vtensor<[1,3,6,6],f32>
}

// -----

// CHECK-LABEL: func @max_pool_pads_unevenly_with_minus_infinity
// CHECK:       %[[LOWEST:.+]] = arith.constant 0xFF800000
// CHECK:       %[[PADDED:.+]] = tensor.pad %{{.+}} low[0, 0, 0, 1] high[0, 0, 2, 0]
// CHECK:         tensor.yield %[[LOWEST]]
// CHECK:       %[[MAX:.+]] = linalg.pooling_nchw_max {{.*}} ins(%[[PADDED]]
// CHECK:       return %[[MAX]]
func.func @max_pool_pads_unevenly_with_minus_infinity(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,8,7],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [3 : si64, 3 : si64], torch.onnx.pads = [0 : si64, 1 : si64, 2 : si64, 0 : si64]}
      : (!torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,8,7],f32>
  return %y : !torch.vtensor<[1,3,8,7],f32>
}

// -----

// CHECK-LABEL: func @unsigned_max_pool_compares_without_sign
// CHECK:       arith.maxui
func.func @unsigned_max_pool_compares_without_sign(%x: !torch.vtensor<[1,3,8],ui8>) -> !torch.vtensor<[1,3,7],ui8>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [2 : si64]}
      : (!torch.vtensor<[1,3,8],ui8>) -> !torch.vtensor<[1,3,7],ui8>
  return %y : !torch.vtensor<[1,3,7],ui8>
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

// CHECK-LABEL: func @global_average_pool_is_a_reduction
// CHECK:       iterator_types = ["parallel", "parallel", "reduction", "reduction"]
// CHECK:         arith.addf
// CHECK:       arith.divf
func.func @global_average_pool_is_a_reduction(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,1,1],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.GlobalAveragePool"(%x)
      : (!torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,1,1],f32>
  return %y : !torch.vtensor<[1,3,1,1],f32>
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
