// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @each_projection_is_a_product_of_its_own
// CHECK-COUNT-3: linalg.matmul {{.*}} -> tensor<6x8xf32>
// CHECK:       arith.select
// CHECK:       math.exp
func.func @each_projection_is_a_product_of_its_own(%x: !torch.vtensor<[2,3,8],f32>, %w: !torch.vtensor<[8,24],f32>, %b: !torch.vtensor<[24],f32>, %lengths: !torch.vtensor<[2],si32>)
    -> !torch.vtensor<[2,3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Attention"(%x, %w, %b, %lengths)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[2,3,8],f32>, !torch.vtensor<[8,24],f32>, !torch.vtensor<[24],f32>, !torch.vtensor<[2],si32>) -> !torch.vtensor<[2,3,8],f32>
  return %y : !torch.vtensor<[2,3,8],f32>
}

// -----

// CHECK-LABEL: func @quantized_projections_multiply_integers
// CHECK:       linalg.matmul {{.*}} -> tensor<6x24xi32>
// CHECK:       math.exp
func.func @quantized_projections_multiply_integers(%x: !torch.vtensor<[2,3,8],si8>, %w: !torch.vtensor<[8,24],si8>, %b: !torch.vtensor<[24],f32>, %xs: !torch.vtensor<[],f32>, %ws: !torch.vtensor<[],f32>)
    -> !torch.vtensor<[2,3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.QAttention"(%x, %w, %b, %xs, %ws)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[2,3,8],si8>, !torch.vtensor<[8,24],si8>, !torch.vtensor<[24],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[2,3,8],f32>
  return %y : !torch.vtensor<[2,3,8],f32>
}

// -----

// CHECK-LABEL: func @the_past_comes_first
// CHECK-SAME:    %[[PAST:[^:]+]]: tensor<1x2x?x4xf32>
// CHECK:       %[[KEYS:.+]] = tensor.concat dim(2) %[[PAST]]
// CHECK:       return %{{.+}}, %[[KEYS]]
func.func @the_past_comes_first(%x: !torch.vtensor<[1,1,8],f32>, %past: !torch.vtensor<[1,2,?,4],f32>)
    -> (!torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,2,?,4],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y:2 = torch.operator "onnx.MultiHeadAttention"(%x, %x, %x, %none, %none, %none, %past, %past)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,1,8],f32>, !torch.none, !torch.none, !torch.none, !torch.vtensor<[1,2,?,4],f32>, !torch.vtensor<[1,2,?,4],f32>) -> (!torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,2,?,4],f32>)
  return %y#0, %y#1 : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,2,?,4],f32>
}

// -----

func.func @missing_value(%x: !torch.vtensor<[1,1,8],f32>)
    -> !torch.vtensor<[1,1,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{a key or a value is missing}}
  %y = torch.operator "onnx.MultiHeadAttention"(%x, %x)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,1,8],f32>) -> !torch.vtensor<[1,1,8],f32>
  return %y : !torch.vtensor<[1,1,8],f32>
}

// -----

func.func @lengths_for_another_batch(%x: !torch.vtensor<[1,3,8],f32>, %ends: !torch.vtensor<[3],si32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{the length of the mask does not fit the batch}}
  %y = torch.operator "onnx.MultiHeadAttention"(%x, %x, %x, %none, %ends)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.none,
         !torch.vtensor<[3],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @mask_of_rank_four(%x: !torch.vtensor<[1,3,8],f32>, %mask: !torch.vtensor<[1,1,3,3],si32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{the mask must have rank 1, 2 or 3}}
  %y = torch.operator "onnx.MultiHeadAttention"(%x, %x, %x, %none, %mask)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.none,
         !torch.vtensor<[1,1,3,3],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @past_keys_without_values(%x: !torch.vtensor<[1,3,8],f32>, %past: !torch.vtensor<[1,2,5,4],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{past_key and past_value must be given together}}
  %y = torch.operator "onnx.MultiHeadAttention"(%x, %x, %x, %none, %none, %none, %past)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.none,
         !torch.none, !torch.none, !torch.vtensor<[1,2,5,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @length_of_a_shared_past(%x: !torch.vtensor<[1,3,8],f32>, %length: !torch.vtensor<[1],si32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{past_sequence_length, and that needs a past}}
  %y = torch.operator "onnx.MultiHeadAttention"(%x, %x, %x, %none, %none, %none, %none, %none, %length)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[1,3,8],f32>, !torch.none,
         !torch.none, !torch.none, !torch.none, !torch.none, !torch.vtensor<[1],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @rotation(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[8,24],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{do_rotary and past_present_share_buffer are not supported}}
  %y = torch.operator "onnx.Attention"(%x, %w)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.do_rotary = 1 : si64}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[8,24],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @two_projections(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[8,16],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{three sizes in qkv_hidden_sizes}}
  %y = torch.operator "onnx.Attention"(%x, %w)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64,
       torch.onnx.qkv_hidden_sizes = [8 : si64, 8 : si64]}
      : (!torch.vtensor<[1,3,8],f32>, !torch.vtensor<[8,16],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @quantized_rotation(%x: !torch.vtensor<[1,3,8],si8>, %w: !torch.vtensor<[8,24],si8>,
    %bias: !torch.vtensor<[24],f32>, %s: !torch.vtensor<[],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{do_rotary and past_present_share_buffer are not supported}}
  %y = torch.operator "onnx.QAttention"(%x, %w, %bias, %s, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.do_rotary = 1 : si64}
      : (!torch.vtensor<[1,3,8],si8>, !torch.vtensor<[8,24],si8>, !torch.vtensor<[24],f32>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
