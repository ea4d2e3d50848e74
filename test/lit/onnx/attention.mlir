// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @scores_are_scaled_by_the_root_of_the_depth
// CHECK-DAG:   %[[SCALE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       arith.mulf %{{.+}}, %[[SCALE]] :
// CHECK:       arith.maximumf
// CHECK:       math.exp
// CHECK:       arith.divf
// CHECK:       return %{{.+}} : tensor<1x2x3x8xf32>
func.func @scores_are_scaled_by_the_root_of_the_depth(%q: !torch.vtensor<[1,2,3,16],f32>,
    %k: !torch.vtensor<[1,2,5,16],f32>, %v: !torch.vtensor<[1,2,5,8],f32>) -> !torch.vtensor<[1,2,3,8],f32>
    attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %y = torch.operator "onnx.Attention"(%q, %k, %v)
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,5,16],f32>, !torch.vtensor<[1,2,5,8],f32>)
      -> !torch.vtensor<[1,2,3,8],f32>
  return %y : !torch.vtensor<[1,2,3,8],f32>
}

// -----

// CHECK-LABEL: func @causal_mask_counts_the_cached_keys
// CHECK:       %[[CACHED:.+]] = tensor.dim %arg2, %c2
// CHECK:       %[[KEYS:.+]] = tensor.concat dim(2) %arg2, %arg1 :
// CHECK:       %[[Y:.+]] = call @attention(%arg0, %[[KEYS]], %[[KEYS]], %[[CACHED]])
// CHECK:       return %[[Y]], %[[KEYS]],
// CHECK:       func private @attention_scores(
// CHECK:       %[[HIDDEN:.+]] = arith.constant 0xFF800000 :
// CHECK:       arith.cmpi sle
// CHECK:       arith.select %{{.+}}, %{{.+}}, %[[HIDDEN]] :
func.func @causal_mask_counts_the_cached_keys(%q: !torch.vtensor<[1,2,3,16],f32>, %k: !torch.vtensor<[1,2,3,16],f32>,
    %past: !torch.vtensor<[1,2,?,16],f32>)
    -> (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,?,16],f32>, !torch.vtensor<[1,2,?,16],f32>)
    attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %none = torch.constant.none
  %y, %keys, %values = torch.operator "onnx.Attention"(%q, %k, %k, %none, %past, %past)
      {torch.onnx.is_causal = 1 : si64}
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.none,
         !torch.vtensor<[1,2,?,16],f32>, !torch.vtensor<[1,2,?,16],f32>)
      -> (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,?,16],f32>, !torch.vtensor<[1,2,?,16],f32>)
  return %y, %keys, %values : !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,?,16],f32>, !torch.vtensor<[1,2,?,16],f32>
}

// -----

// CHECK-LABEL: func @short_mask_hides_the_remaining_keys
// CHECK-DAG:   %[[HIDDEN:.+]] = arith.constant 0xFF800000 :
// CHECK:       %[[MASK:.+]] = tensor.pad %arg2 low[0, 0] high[0, 1]
// CHECK:         tensor.yield %[[HIDDEN]] :
// CHECK:       %[[TERM:.+]] = tensor.expand_shape %[[MASK]]
// CHECK:       call @attention(%arg0, %arg1, %arg1, %[[TERM]])
// CHECK:         arith.addf
// CHECK:         math.exp
func.func @short_mask_hides_the_remaining_keys(%q: !torch.vtensor<[1,2,3,16],f32>, %k: !torch.vtensor<[1,2,5,16],f32>,
    %mask: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[1,2,3,16],f32>
    attributes {torch.onnx_meta.opset_version = 24 : si64} {
  %y = torch.operator "onnx.Attention"(%q, %k, %k, %mask)
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,5,16],f32>, !torch.vtensor<[1,2,5,16],f32>,
         !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[1,2,3,16],f32>
  return %y : !torch.vtensor<[1,2,3,16],f32>
}

// -----

// CHECK-LABEL: func @heads_are_split_from_the_last_axis_and_scores_capped
// CHECK:       %[[HEADS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<1x3x2x16xf32>
// CHECK:       linalg.transpose ins(%[[HEADS]] {{.*}}permutation = [0, 2, 1, 3]
// CHECK:       %[[Y:.+]] = tensor.collapse_shape {{.*}}tensor<1x3x2x16xf32> into tensor<1x3x32xf32>
// CHECK:       return %[[Y]] :
// CHECK:       %[[CAP:.+]] = arith.constant 3.000000e+01 :
// CHECK:       %[[SMALL:.+]] = arith.divf %{{.+}}, %[[CAP]] :
// CHECK:       %[[BOUNDED:.+]] = math.tanh %[[SMALL]] :
// CHECK:       arith.mulf %[[BOUNDED]], %[[CAP]] :
func.func @heads_are_split_from_the_last_axis_and_scores_capped(%q: !torch.vtensor<[1,3,32],f32>,
    %k: !torch.vtensor<[1,5,16],f32>) -> !torch.vtensor<[1,3,32],f32>
    attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %y = torch.operator "onnx.Attention"(%q, %k, %k)
      {torch.onnx.q_num_heads = 2 : si64, torch.onnx.kv_num_heads = 1 : si64, torch.onnx.softcap = 30.0 : f32}
      : (!torch.vtensor<[1,3,32],f32>, !torch.vtensor<[1,5,16],f32>, !torch.vtensor<[1,5,16],f32>)
      -> !torch.vtensor<[1,3,32],f32>
  return %y : !torch.vtensor<[1,3,32],f32>
}

// -----

func.func @heads_without_a_number(%q: !torch.vtensor<[1,3,16],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 23 : si64} {
  // expected-error @below {{must have rank 4, or rank 3 and a number of heads}}
  %y = torch.operator "onnx.Attention"(%q, %q, %q)
      : (!torch.vtensor<[1,3,16],f32>, !torch.vtensor<[1,3,16],f32>, !torch.vtensor<[1,3,16],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @mask_longer_than_the_keys(%q: !torch.vtensor<[1,2,3,16],f32>, %mask: !torch.vtensor<[3,4],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 24 : si64} {
  // expected-error @below {{the mask is longer than the keys}}
  %y = torch.operator "onnx.Attention"(%q, %q, %q, %mask)
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>,
         !torch.vtensor<[3,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_output_mode(%q: !torch.vtensor<[1,2,3,16],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 23 : si64} {
  // expected-error @below {{qk_matmul_output_mode or a window size is out of range}}
  %y = torch.operator "onnx.Attention"(%q, %q, %q) {torch.onnx.qk_matmul_output_mode = 4 : si64}
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>)
      -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @key_lengths_with_a_cache(%q: !torch.vtensor<[1,2,3,16],f32>, %lengths: !torch.vtensor<[1],si64>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 24 : si64} {
  %none = torch.constant.none
  // expected-error @below {{nonpad_kv_seqlen cannot be combined with past_key}}
  %y = torch.operator "onnx.Attention"(%q, %q, %q, %none, %q, %q, %lengths)
      : (!torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.none,
         !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1,2,3,16],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}
