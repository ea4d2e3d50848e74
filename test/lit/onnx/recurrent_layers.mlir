// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @two_queries_share_each_state
// CHECK:       call @linear_attention{{.*}} -> (tensor<1x?x2x2x4xf32>, tensor<1x2x8x4xf32>)
// CHECK:       func private @linear_attention{{.*}}corrects = true, decays = false
// CHECK:       scf.for
func.func @two_queries_share_each_state(%q: !torch.vtensor<[1,?,32],f32>, %k: !torch.vtensor<[1,?,16],f32>,
    %v: !torch.vtensor<[1,?,8],f32>, %beta: !torch.vtensor<[1,?,2],f32>) -> (!torch.vtensor, !torch.vtensor)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y, %state = torch.operator "onnx.LinearAttention"(%q, %k, %v, %none, %none, %beta)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.q_num_heads = 4 : si64,
       torch.onnx.kv_num_heads = 2 : si64, torch.onnx.update_rule = "delta"}
      : (!torch.vtensor<[1,?,32],f32>, !torch.vtensor<[1,?,16],f32>, !torch.vtensor<[1,?,8],f32>, !torch.none, !torch.none, !torch.vtensor<[1,?,2],f32>)
      -> (!torch.vtensor, !torch.vtensor)
  return %y, %state : !torch.vtensor, !torch.vtensor
}

// -----

// CHECK-LABEL: func @the_state_after_each_token
// CHECK:       func private @linear_attention{{.*}} tensor<1x5x1x8x8xf32>) {{.*}}keeps_states = true
func.func @the_state_after_each_token(%x: !torch.vtensor<[1,5,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  %y, %last, %all = torch.operator "onnx.LinearAttention"(%x, %x, %x)
      {torch.onnx.q_num_heads = 1 : si64, torch.onnx.kv_num_heads = 1 : si64, torch.onnx.update_rule = "linear"}
      : (!torch.vtensor<[1,5,8],f32>, !torch.vtensor<[1,5,8],f32>, !torch.vtensor<[1,5,8],f32>)
      -> (!torch.vtensor, !torch.vtensor, !torch.vtensor)
  return %all : !torch.vtensor
}

// -----

// CHECK-LABEL: func @a_causal_convolution_with_channels_last
// CHECK-SAME:    -> (tensor<1x5x4xf32>, tensor<1x2x4xf32>)
func.func @a_causal_convolution_with_channels_last(%x: !torch.vtensor<[1,5,4],f32>, %w: !torch.vtensor<[4,1,3],f32>)
    -> (!torch.vtensor, !torch.vtensor) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %state = torch.operator "onnx.CausalConvWithState"(%x, %w)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.channels_last = 1 : si64}
      : (!torch.vtensor<[1,5,4],f32>, !torch.vtensor<[4,1,3],f32>) -> (!torch.vtensor, !torch.vtensor)
  return %y, %state : !torch.vtensor, !torch.vtensor
}
