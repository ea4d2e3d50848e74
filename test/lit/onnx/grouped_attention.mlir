// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @new_keys_follow_the_valid_part_of_the_past
// CHECK-SAME:    %[[PAST:[^:]+]]: tensor<1x2x?x8xf32>
// CHECK:       cf.assert {{.*}} "seqlens_k does not fit
// CHECK:       %[[VALID:.+]] = tensor.extract_slice %[[PAST]][0, 0, 0, 0]
// CHECK:       %[[PRESENT:.+]] = tensor.concat dim(2) %[[VALID]]
// CHECK:       tensor.extract_slice %[[PRESENT]][0, 0, 0, 0]
// CHECK:       math.exp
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
