// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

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
