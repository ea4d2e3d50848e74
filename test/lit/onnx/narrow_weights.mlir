// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @bytes_are_unpacked_and_scaled_in_one_op
// CHECK-SAME:    %[[A:.+]]: tensor<?x64xf32>, %[[BYTES:.+]]: tensor<8x2x16xi8> {{.*}}, %[[SCALES:.+]]: tensor<8x2xf32>
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} ins(%[[BYTES]], %[[SCALES]]
// CHECK:         arith.shrsi
// CHECK:         arith.andi
// CHECK:         arith.subi
// CHECK:         arith.mulf
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %[[WEIGHTS]] {{.*}} into tensor<8x64xf32>
// CHECK:       %[[COLUMNS:.+]] = linalg.transpose ins(%[[ROWS]]
// CHECK:       linalg.matmul {{.*}}ins(%[[A]], %[[COLUMNS]]
func.func @bytes_are_unpacked_and_scaled_in_one_op(%a: !torch.vtensor<[?,64],f32>, %b: !torch.vtensor<[8,2,16],ui8>, %s: !torch.vtensor<[8,2],f32>)
    -> !torch.vtensor<[?,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64}
      : (!torch.vtensor<[?,64],f32>, !torch.vtensor<[8,2,16],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @accuracy_level_4_rounds_the_activations_to_bytes
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape {{.*}} into tensor<?x2x32xf32>
// CHECK:       arith.maximumf
// CHECK:       %[[ROUNDED:.+]] = linalg.generic {{.*}} ins(%[[GROUPS]],
// CHECK:         math.roundeven
// CHECK:         %[[BYTE:.+]] = arith.trunci {{.*}} to i8
// CHECK:         arith.sitofp %[[BYTE]]
// CHECK:       linalg.generic {{.*}}"reduction", "reduction"]} ins(%[[ROUNDED]], {{.*}} tensor<8x2x32xf32>)
func.func @accuracy_level_4_rounds_the_activations_to_bytes(%a: !torch.vtensor<[?,64],f32>, %b: !torch.vtensor<[8,2,16],ui8>, %s: !torch.vtensor<[8,2],f32>)
    -> !torch.vtensor<[?,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.accuracy_level = 4 : si64}
      : (!torch.vtensor<[?,64],f32>, !torch.vtensor<[8,2,16],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @rows_are_gathered_while_they_are_packed
// CHECK:       tensor.extract {{.*}} : tensor<100x16xi8>
// CHECK:       -> tensor<?x16xi8>
// CHECK:       arith.shrsi
// CHECK-NOT:   tensor<100x32xf32>
// CHECK:       return {{.*}} : tensor<?x32xf32>
func.func @rows_are_gathered_while_they_are_packed(%table: !torch.vtensor<[100,16],ui8>, %ids: !torch.vtensor<[?],si64>, %s: !torch.vtensor<[100,2],f32>)
    -> !torch.vtensor<[?,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,16],ui8>, !torch.vtensor<[?],si64>, !torch.vtensor<[100,2],f32>) -> !torch.vtensor<[?,32],f32>
  return %y : !torch.vtensor<[?,32],f32>
}

// -----

func.func @three_bits(%a: !torch.vtensor<[1,64],f32>, %b: !torch.vtensor<[8,2,12],ui8>, %s: !torch.vtensor<[8,2],f32>)
    -> !torch.vtensor<[1,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{bits must be 2, 4 or 8}}
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.bits = 3 : si64}
      : (!torch.vtensor<[1,64],f32>, !torch.vtensor<[8,2,12],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}

// -----

func.func @prepacked_weights(%a: !torch.vtensor<[1,64],f32>, %b: !torch.vtensor<[8,2,16],ui8>,
    %s: !torch.vtensor<[8,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{B must be bytes that are not prepacked for a GPU}}
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.weight_prepacked = 1 : si64}
      : (!torch.vtensor<[1,64],f32>, !torch.vtensor<[8,2,16],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @block_of_half_a_byte(%a: !torch.vtensor<[1,64],f32>, %b: !torch.vtensor<[8,2,16],ui8>,
    %s: !torch.vtensor<[8,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a block must fill whole bytes}}
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 64 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 1 : si64}
      : (!torch.vtensor<[1,64],f32>, !torch.vtensor<[8,2,16],ui8>, !torch.vtensor<[8,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @gather_along_the_packed_axis(%table: !torch.vtensor<[100,16],ui8>, %ids: !torch.vtensor<[3],si64>,
    %s: !torch.vtensor<[100,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it cannot gather along the axis that is packed}}
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.gather_axis = 1 : si64, torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,16],ui8>, !torch.vtensor<[3],si64>, !torch.vtensor<[100,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @table_of_floats(%table: !torch.vtensor<[100,32],f32>, %ids: !torch.vtensor<[3],si64>,
    %s: !torch.vtensor<[100,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs quantized data}}
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,32],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[100,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @zero_points_of_another_type(%table: !torch.vtensor<[100,16],ui8>, %ids: !torch.vtensor<[3],si64>,
    %s: !torch.vtensor<[100,2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{need the type and the rank of the data}}
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,16],ui8>, !torch.vtensor<[3],si64>, !torch.vtensor<[100,2],f32>,
         !torch.vtensor<[100,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unpacked_zero_points(%table: !torch.vtensor<[100,16],ui8>, %ids: !torch.vtensor<[3],si64>,
    %s: !torch.vtensor<[100,2],f32>, %z: !torch.vtensor<[100,2],ui8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the zero points do not fit the scales}}
  %y = torch.operator "onnx.GatherBlockQuantized"(%table, %ids, %s, %z)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.block_size = 16 : si64}
      : (!torch.vtensor<[100,16],ui8>, !torch.vtensor<[3],si64>, !torch.vtensor<[100,2],f32>,
         !torch.vtensor<[100,2],ui8>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @nf4_levels_are_chosen_from_the_packed_bytes
// CHECK:       linalg.generic {{.*}} : tensor<8x2x8xi8>
// CHECK-COUNT-15: arith.select
// CHECK:       linalg.matmul
func.func @nf4_levels_are_chosen_from_the_packed_bytes(%x: !torch.vtensor<[3,32],f32>, %b: !torch.vtensor<[128],ui8>,
    %absmax: !torch.vtensor<[16],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMulBnb4"(%x, %b, %absmax)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 32 : si64, torch.onnx.N = 8 : si64,
       torch.onnx.block_size = 16 : si64, torch.onnx.quant_type = 1 : si64}
      : (!torch.vtensor<[3,32],f32>, !torch.vtensor<[128],ui8>, !torch.vtensor<[16],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
