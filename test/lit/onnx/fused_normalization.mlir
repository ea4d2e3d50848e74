// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @the_sum_is_normalized_and_returned
// CHECK:       %[[SUM:.+]] = linalg.generic
// CHECK:         arith.addf
// CHECK:       linalg.generic {{.*}} ins(%[[SUM]]
// CHECK:         arith.mulf
// CHECK:       math.sqrt
// CHECK:       return {{.*}}, %[[SUM]] :
func.func @the_sum_is_normalized_and_returned(%x: !torch.vtensor<[2,8],f32>, %skip: !torch.vtensor<[2,8],f32>, %g: !torch.vtensor<[8],f32>)
    -> (!torch.vtensor<[2,8],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,8],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y:4 = torch.operator "onnx.SkipSimplifiedLayerNormalization"(%x, %skip, %g)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[2,8],f32>, !torch.vtensor<[2,8],f32>, !torch.vtensor<[8],f32>) -> (!torch.vtensor<[2,8],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,8],f32>)
  return %y#0, %y#1, %y#2, %y#3 : !torch.vtensor<[2,8],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,8],f32>
}

// -----

// CHECK-LABEL: func @half_precision_is_summed_in_f32
// CHECK:       arith.extf
// CHECK:       arith.addf {{.*}} : f32
// CHECK:       arith.subf
// CHECK:       arith.truncf
func.func @half_precision_is_summed_in_f32(%x: !torch.vtensor<[2,8],f16>, %g: !torch.vtensor<[8],f16>)
    -> !torch.vtensor<[2,8],f16> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.SkipLayerNormalization"(%x, %x, %g)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[2,8],f16>, !torch.vtensor<[2,8],f16>, !torch.vtensor<[8],f16>) -> !torch.vtensor<[2,8],f16>
  return %y : !torch.vtensor<[2,8],f16>
}

// -----

// CHECK-LABEL: func @the_simplified_norm_subtracts_no_mean
// CHECK-NOT:   arith.subf
// CHECK:       math.sqrt
func.func @the_simplified_norm_subtracts_no_mean(%x: !torch.vtensor<[?,8],f32>, %g: !torch.vtensor<[8],f32>)
    -> !torch.vtensor<[?,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.SimplifiedLayerNormalization"(%x, %g)
      : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @positions_are_a_slice_of_their_table
// CHECK:       tensor.extract {{.*}} : tensor<30x8xf32>
// CHECK:       tensor.extract_slice {{.*}} : tensor<16x8xf32> to tensor<?x8xf32>
func.func @positions_are_a_slice_of_their_table(%ids: !torch.vtensor<[1,?],si32>, %words: !torch.vtensor<[30,8],f32>, %positions: !torch.vtensor<[16,8],f32>, %g: !torch.vtensor<[8],f32>)
    -> !torch.vtensor<[1,?,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %y = torch.operator "onnx.EmbedLayerNormalization"(%ids, %none, %words, %positions, %none, %g, %g)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[1,?],si32>, !torch.none, !torch.vtensor<[30,8],f32>, !torch.vtensor<[16,8],f32>, !torch.none, !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor<[1,?,8],f32>
  return %y : !torch.vtensor<[1,?,8],f32>
}

// -----

func.func @residual_of_a_higher_rank(%x: !torch.vtensor<[8],f32>, %skip: !torch.vtensor<[2,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{cannot be added to}}
  %y = torch.operator "onnx.SkipLayerNormalization"(%x, %skip, %x) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[2,8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @segments_without_their_embedding(%ids: !torch.vtensor<[1,3],si32>, %table: !torch.vtensor<[30,8],f32>,
    %gamma: !torch.vtensor<[8],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  // expected-error @below {{segment_ids and their embedding must be given together}}
  %y = torch.operator "onnx.EmbedLayerNormalization"(%ids, %ids, %table, %table, %none, %gamma, %gamma)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[1,3],si32>, !torch.vtensor<[1,3],si32>, !torch.vtensor<[30,8],f32>,
         !torch.vtensor<[30,8],f32>, !torch.none, !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
