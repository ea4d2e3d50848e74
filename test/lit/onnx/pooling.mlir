// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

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

// CHECK-LABEL: func @padding_does_not_count_in_an_average
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 1]
// CHECK:         %[[SUMS:.+]] = linalg.pooling_ncw_sum {{.*}}ins(%[[PADDED]],
// CHECK:       %[[COUNTS:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<4xi64>)
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d2)>, {{.*}}ins(%[[SUMS]], %[[COUNTS]] :
// CHECK-NEXT:  ^bb0(%[[SUM:[^:]+]]: f32, %[[COUNT:[^:]+]]: i64
// CHECK:         %[[CELLS:.+]] = arith.sitofp %[[COUNT]] :
// CHECK:         arith.divf %[[SUM]], %[[CELLS]] :
func.func @padding_does_not_count_in_an_average(%x: !torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.AveragePool"(%x)
      {torch.onnx.kernel_shape = [3 : si64], torch.onnx.pads = [1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}

// -----

// CHECK-LABEL: func @padding_may_count_in_an_average
// CHECK-DAG:   %[[CELLS:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 1]
// CHECK:         %[[SUMS:.+]] = linalg.pooling_ncw_sum {{.*}}ins(%[[PADDED]],
// CHECK:       linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.divf %{{.+}}, %[[CELLS]] :
func.func @padding_may_count_in_an_average(%x: !torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.AveragePool"(%x)
      {torch.onnx.kernel_shape = [3 : si64], torch.onnx.pads = [1 : si64, 1 : si64],
       torch.onnx.count_include_pad = 1 : si64}
      : (!torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}

// -----

// CHECK-LABEL: func @indices_of_maxima_count_over_the_whole_tensor
// CHECK:       %[[MAXIMA:.+]] = linalg.pooling_ncw_max {{.*}}ins(%arg0,
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1, d2, d3) -> (d0, d1, d2 + d3)>, {{.*}}ins(%arg0, %{{.+}}, %[[MAXIMA]] :
// CHECK:         arith.minsi
// CHECK:       %[[INDICES:.+]] = linalg.generic {{.*}}ins(%{{.+}} : tensor<2x3x4xi64>, tensor<2x3x1xi64>)
// CHECK-NEXT:  ^bb0(%[[INDEX:[^:]+]]: i64, %[[PLANE:[^:]+]]: i64
// CHECK:         %[[BEFORE:.+]] = arith.muli %[[PLANE]], %c5_i64
// CHECK:         arith.addi %[[BEFORE]], %[[INDEX]] :
// CHECK:       return %[[MAXIMA]], %[[INDICES]] :
func.func @indices_of_maxima_count_over_the_whole_tensor(%x: !torch.vtensor<[2,3,5],f32>)
    -> (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,3,4],si64>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %indices = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [2 : si64]}
      : (!torch.vtensor<[2,3,5],f32>) -> (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,3,4],si64>)
  return %y, %indices : !torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,3,4],si64>
}

// -----

// CHECK-LABEL: func @global_max_pool_starts_from_minus_infinity
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant 0xFF800000 :
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[LOWEST]] :
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:         arith.maximumf
// CHECK:       tensor.expand_shape %[[MAXIMA]] {{.*}}into tensor<1x3x1xf32>
func.func @global_max_pool_starts_from_minus_infinity(%x: !torch.vtensor<[1,3,?],f32>) -> !torch.vtensor<[1,3,1],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GlobalMaxPool"(%x) : (!torch.vtensor<[1,3,?],f32>) -> !torch.vtensor<[1,3,1],f32>
  return %y : !torch.vtensor<[1,3,1],f32>
}

// -----

// CHECK-LABEL: func @lp_pool_is_the_root_of_summed_powers
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         arith.mulf
// CHECK:         %[[SUMS:.+]] = linalg.pooling_ncw_sum {{.*}}ins(%[[POWERS]],
// CHECK:       linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         math.sqrt
func.func @lp_pool_is_the_root_of_summed_powers(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,7],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LpPool"(%x) {torch.onnx.kernel_shape = [2 : si64]}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,7],f32>
  return %y : !torch.vtensor<[1,3,7],f32>
}

// -----

// CHECK-LABEL: func @global_lp_pool_is_a_norm
// CHECK:       %[[SIZES:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         math.absf
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]} ins(%[[SIZES]] :
// CHECK:         arith.addf
// CHECK:       tensor.expand_shape %[[SUMS]] {{.*}}into tensor<1x3x1xf32>
func.func @global_lp_pool_is_a_norm(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,1],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GlobalLpPool"(%x) {torch.onnx.p = 1 : si64}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor<[1,3,1],f32>
  return %y : !torch.vtensor<[1,3,1],f32>
}

// -----

// Indices count over the whole result.
// CHECK-LABEL: func @unpool_writes_into_zeros
// CHECK:       arith.constant {{.*}}0.000000e+00
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 24"
// CHECK:       return %{{.+}} : tensor<1x3x8xf32>
func.func @unpool_writes_into_zeros(%x: !torch.vtensor<[1,3,4],f32>, %indices: !torch.vtensor<[1,3,4],si64>)
    -> !torch.vtensor<[1,3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxUnpool"(%x, %indices)
      {torch.onnx.kernel_shape = [2 : si64], torch.onnx.strides = [2 : si64]}
      : (!torch.vtensor<[1,3,4],f32>, !torch.vtensor<[1,3,4],si64>) -> !torch.vtensor<[1,3,8],f32>
  return %y : !torch.vtensor<[1,3,8],f32>
}

// -----

// The index is (plane * 5 + column) * 3 + row.
// CHECK-LABEL: func @indices_may_be_in_column_major_order
// CHECK:       linalg.generic {{.*}}ins(%{{.+}} : tensor<1x1x2x4xi64>, tensor<1x1x1x1xi64>)
// CHECK-NEXT:  ^bb0(%[[INDEX:[^:]+]]: i64, %[[PLANE:[^:]+]]: i64
// CHECK:         %[[BEFORE:.+]] = arith.muli %[[PLANE]], %c5_i64
// CHECK:         %[[INDEX]], %c5_i64
// CHECK:         %[[COLUMNS:.+]] = arith.addi %[[BEFORE]],
// CHECK:         %[[CELLS:.+]] = arith.muli %[[COLUMNS]], %c3_i64
// CHECK:         %[[PLACE:.+]] = arith.addi %[[CELLS]],
// CHECK:         linalg.yield %[[PLACE]] :
func.func @indices_may_be_in_column_major_order(%x: !torch.vtensor<[1,1,3,5],f32>)
    -> (!torch.vtensor<[1,1,2,4],f32>, !torch.vtensor<[1,1,2,4],si64>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %indices = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [2 : si64, 2 : si64], torch.onnx.storage_order = 1 : si64}
      : (!torch.vtensor<[1,1,3,5],f32>) -> (!torch.vtensor<[1,1,2,4],f32>, !torch.vtensor<[1,1,2,4],si64>)
  return %y, %indices : !torch.vtensor<[1,1,2,4],f32>, !torch.vtensor<[1,1,2,4],si64>
}

// -----

func.func @power_of_zero(%x: !torch.vtensor<[1,3,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{and must be positive}}
  %y = torch.operator "onnx.LpPool"(%x) {torch.onnx.kernel_shape = [2 : si64], torch.onnx.p = 0 : si64}
      : (!torch.vtensor<[1,3,8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @a_window_over_the_whole_input_is_a_reduction
// CHECK-NOT:   tensor.pad
// CHECK:       %[[CELLS:.+]] = arith.constant 4.900000e+01
// CHECK-NOT:   tensor.pad
// CHECK:       iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%arg0
// CHECK:       arith.divf %{{.+}}, %[[CELLS]]
func.func @a_window_over_the_whole_input_is_a_reduction(%x: !torch.vtensor<[1,3,7,7],f32>) -> !torch.vtensor<[1,3,1,1],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.AveragePool"(%x)
      {torch.onnx.kernel_shape = [1280 : si64, 1280 : si64], torch.onnx.strides = [1280 : si64, 1280 : si64],
       torch.onnx.ceil_mode = 1 : si64}
      : (!torch.vtensor<[1,3,7,7],f32>) -> !torch.vtensor<[1,3,1,1],f32>
  return %y : !torch.vtensor<[1,3,1,1],f32>
}

// -----

// CHECK-LABEL: func @taps_that_see_only_padding_are_dropped
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 3] high[0, 0, 3]
// CHECK:       linalg.pooling_ncw_max {{.*}} ins(%[[PADDED]], %{{.+}} : tensor<1x3x10xf32>, tensor<7xf32>)
func.func @taps_that_see_only_padding_are_dropped(%x: !torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [101 : si64], torch.onnx.pads = [50 : si64, 50 : si64]}
      : (!torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,4],f32>
  return %y : !torch.vtensor<[1,3,4],f32>
}

// -----

// CHECK-LABEL: func @a_huge_window_on_a_dynamic_input_loops_over_its_cells
// CHECK-NOT:   tensor.pad
// CHECK:       linalg.generic
// CHECK:         scf.for
// CHECK:           scf.for
// CHECK:             tensor.extract %arg0
func.func @a_huge_window_on_a_dynamic_input_loops_over_its_cells(%x: !torch.vtensor<[1,3,?,?],f32>) -> !torch.vtensor<[1,3,?,?],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x)
      {torch.onnx.kernel_shape = [1280 : si64, 1280 : si64], torch.onnx.strides = [1280 : si64, 1280 : si64],
       torch.onnx.ceil_mode = 1 : si64}
      : (!torch.vtensor<[1,3,?,?],f32>) -> !torch.vtensor<[1,3,?,?],f32>
  return %y : !torch.vtensor<[1,3,?,?],f32>
}

// -----

// CHECK-LABEL: func @maximum_over_three_axes_is_a_named_op
// CHECK:       linalg.pooling_ndhwc_max
func.func @maximum_over_three_axes_is_a_named_op(%x: !torch.vtensor<[1,2,4,4,4],f32>) -> !torch.vtensor<[1,2,3,3,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [2 : si64, 2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,2,4,4,4],f32>) -> !torch.vtensor<[1,2,3,3,3],f32>
  return %y : !torch.vtensor<[1,2,3,3,3],f32>
}
