// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @new_keys_follow_the_valid_part_of_the_past
// CHECK-SAME:    %[[PAST:[^:]+]]: tensor<1x2x?x8xf32>
// CHECK:       cf.assert {{.*}} "seqlens_k does not fit
// CHECK:       %[[VALID:.+]] = tensor.extract_slice %[[PAST]][0, 0, 0, 0]
// CHECK:       %[[PRESENT:.+]] = tensor.concat dim(2) %[[VALID]]
// CHECK:       tensor.extract_slice %[[PRESENT]][0, 0, 0, 0]
// CHECK:       call @attention(
// CHECK:       return %{{.+}}, %[[PRESENT]],
func.func @new_keys_follow_the_valid_part_of_the_past(%q: !torch.vtensor<[1,1,32],f32>, %k: !torch.vtensor<[1,1,16],f32>, %v: !torch.vtensor<[1,1,16],f32>, %pk: !torch.vtensor<[1,2,?,8],f32>, %pv: !torch.vtensor<[1,2,?,8],f32>, %last: !torch.vtensor<[1],si32>, %total: !torch.vtensor<[],si32>)
    -> (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,2,?,8],f32>, !torch.vtensor<[1,2,?,8],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y:3 = torch.operator "onnx.GroupQueryAttention"(%q, %k, %v, %pk, %pv, %last, %total)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 4 : si64,
       torch.onnx.kv_num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,2,?,8],f32>, !torch.vtensor<[1,2,?,8],f32>, !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>) -> (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,2,?,8],f32>, !torch.vtensor<[1,2,?,8],f32>)
  return %y#0, %y#1, %y#2 : !torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,2,?,8],f32>, !torch.vtensor<[1,2,?,8],f32>
}

// -----

// CHECK-LABEL: func @halves_are_turned_and_joined
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x2x3x8xf32>
// CHECK:       %[[LOW:.+]] = tensor.extract_slice %[[X]][0, 0, 0, 0] [1, 2, 3, 4]
// CHECK:       %[[HIGH:.+]] = tensor.extract_slice %[[X]][0, 0, 0, 4] [1, 2, 3, 4]
// CHECK:       %[[FIRST:.+]] = linalg.generic {{.*}} ins(%[[LOW]], %[[HIGH]]
// CHECK:         arith.subf
// CHECK:       %[[SECOND:.+]] = linalg.generic {{.*}} ins(%[[LOW]], %[[HIGH]]
// CHECK:         arith.addf
// CHECK:       tensor.concat dim(3) %[[FIRST]], %[[SECOND]]
func.func @halves_are_turned_and_joined(%x: !torch.vtensor<[1,2,3,8],f32>, %ids: !torch.vtensor<[1,3],si64>, %cos: !torch.vtensor<[9,4],f32>, %sin: !torch.vtensor<[9,4],f32>)
    -> !torch.vtensor<[1,2,3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.RotaryEmbedding"(%x, %ids, %cos, %sin)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[1,2,3,8],f32>, !torch.vtensor<[1,3],si64>, !torch.vtensor<[9,4],f32>, !torch.vtensor<[9,4],f32>) -> !torch.vtensor<[1,2,3,8],f32>
  return %y : !torch.vtensor<[1,2,3,8],f32>
}

// -----

func.func @quantized_cache(%q: !torch.vtensor<[1,1,64],f32>, %last: !torch.vtensor<[1],si32>, %total: !torch.vtensor<[],si32>)
    -> !torch.vtensor<[1,1,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @+1 {{a quantized or sliding cache is not supported}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %none, %none, %none, %none, %last, %total)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 4 : si64,
       torch.onnx.kv_num_heads = 2 : si64, torch.onnx.kv_cache_bit_width = 8 : si64}
      : (!torch.vtensor<[1,1,64],f32>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor<[1,1,32],f32>
  return %y : !torch.vtensor<[1,1,32],f32>
}

// -----

func.func @scaled_rotation(%x: !torch.vtensor<[1,2,3,8],f32>, %ids: !torch.vtensor<[1,3],si64>,
    %table: !torch.vtensor<[9,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a scale other than 1, are not supported}}
  %y = torch.operator "onnx.RotaryEmbedding"(%x, %ids, %table, %table)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.scale = 2.0 : f32}
      : (!torch.vtensor<[1,2,3,8],f32>, !torch.vtensor<[1,3],si64>, !torch.vtensor<[9,4],f32>,
         !torch.vtensor<[9,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @fractional_positions(%x: !torch.vtensor<[1,2,3,8],f32>, %ids: !torch.vtensor<[1,3],f32>,
    %table: !torch.vtensor<[9,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs an input of rank 3 or 4, whole positions}}
  %y = torch.operator "onnx.RotaryEmbedding"(%x, %ids, %table, %table) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[1,2,3,8],f32>, !torch.vtensor<[1,3],f32>, !torch.vtensor<[9,4],f32>,
         !torch.vtensor<[9,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @partial_rotation_without_heads(%x: !torch.vtensor<[1,3,16],f32>, %ids: !torch.vtensor<[1,3],si64>,
    %table: !torch.vtensor<[9,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{rotary_embedding_dim needs num_heads}}
  %y = torch.operator "onnx.RotaryEmbedding"(%x, %ids, %table, %table)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.rotary_embedding_dim = 4 : si64}
      : (!torch.vtensor<[1,3,16],f32>, !torch.vtensor<[1,3],si64>, !torch.vtensor<[9,2],f32>,
         !torch.vtensor<[9,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @positions_of_rank_three(%x: !torch.vtensor<[1,2,3,8],f32>, %ids: !torch.vtensor<[1,1,3],si64>,
    %table: !torch.vtensor<[9,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{position_ids must have rank 2}}
  %y = torch.operator "onnx.RotaryEmbedding"(%x, %ids, %table, %table) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[1,2,3,8],f32>, !torch.vtensor<[1,1,3],si64>, !torch.vtensor<[9,4],f32>,
         !torch.vtensor<[9,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @key_without_a_value(%q: !torch.vtensor<[1,1,32],f32>, %last: !torch.vtensor<[1],si32>,
    %total: !torch.vtensor<[],si32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{key and value must be given together}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %q, %none, %none, %none, %last, %total)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.kv_num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.none, !torch.none, !torch.none,
         !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @no_lengths(%q: !torch.vtensor<[1,1,32],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs seqlens_k, total_sequence_length}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %q, %q)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.kv_num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @empty_window(%q: !torch.vtensor<[1,1,32],f32>, %last: !torch.vtensor<[1],si32>,
    %total: !torch.vtensor<[],si32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{qk_output or local_window_size is invalid}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %q, %q, %none, %none, %last, %total)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.kv_num_heads = 2 : si64,
       torch.onnx.local_window_size = 0 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.none,
         !torch.none, !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @rotation_without_tables(%q: !torch.vtensor<[1,1,32],f32>, %last: !torch.vtensor<[1],si32>,
    %total: !torch.vtensor<[],si32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{do_rotary needs cos_cache and sin_cache}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %q, %q, %none, %none, %last, %total)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.kv_num_heads = 2 : si64,
       torch.onnx.do_rotary = 1 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.none,
         !torch.none, !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @scale_of_the_keys(%q: !torch.vtensor<[1,1,32],f32>, %last: !torch.vtensor<[1],si32>,
    %total: !torch.vtensor<[],si32>, %s: !torch.vtensor<[1],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{k_scale, v_scale and query_seqlens are not supported}}
  %y = torch.operator "onnx.GroupQueryAttention"(%q, %q, %q, %none, %none, %last, %total, %none, %none, %none, %none, %none, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.num_heads = 2 : si64, torch.onnx.kv_num_heads = 2 : si64}
      : (!torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.vtensor<[1,1,32],f32>, !torch.none,
         !torch.none, !torch.vtensor<[1],si32>, !torch.vtensor<[],si32>, !torch.none, !torch.none, !torch.none,
         !torch.none, !torch.none, !torch.vtensor<[1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @rotation_that_upstream_has_converted
// CHECK:         arith.subf
// CHECK:         arith.addf
// CHECK:       tensor.concat dim(3)
func.func @rotation_that_upstream_has_converted(%x: !torch.vtensor<[1,2,3,8],f32>, %ids: !torch.vtensor<[1,3],si64>,
    %table: !torch.vtensor<[9,4],f32>) -> !torch.vtensor<[1,2,3,8],f32> {
  %int0 = torch.constant.int 0
  %one = torch.constant.float 1.0
  %y = torch.onnx.rotary_embedding %x, %ids, %table, %table, %int0, %int0, %int0, %int0, %one
      : !torch.vtensor<[1,2,3,8],f32>, !torch.vtensor<[1,3],si64>, !torch.vtensor<[9,4],f32>, !torch.vtensor<[9,4],f32>,
        !torch.int, !torch.int, !torch.int, !torch.int, !torch.float -> !torch.vtensor<[1,2,3,8],f32>
  return %y : !torch.vtensor<[1,2,3,8],f32>
}
