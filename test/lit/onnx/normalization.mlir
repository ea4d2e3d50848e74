// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @softmax_subtracts_the_maximum
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant 0xFF800000 :
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[LOWEST]] :
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:       %[[TOP:.+]] = tensor.expand_shape %[[MAXIMA]]
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}}ins(%arg0, %[[TOP]] :
// CHECK:         %[[LESS:.+]] = arith.subf
// CHECK:         math.exp %[[LESS]] :
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[POWERS]] :
// CHECK:       %[[TOTAL:.+]] = tensor.expand_shape %[[SUMS]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[POWERS]], %[[TOTAL]] :
// CHECK:         arith.divf
// CHECK:       return %[[Y]] :
func.func @softmax_subtracts_the_maximum(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Softmax"(%x) : (!torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @old_softmax_joins_the_later_axes
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]]
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[ROWS]] :
// CHECK:         arith.divf
// CHECK:       %[[Y:.+]] = tensor.expand_shape {{.*}}into tensor<2x3x4xf32>
// CHECK:       return %[[Y]] :
func.func @old_softmax_joins_the_later_axes(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[2,3,4],f32>
    attributes {torch.onnx_meta.opset_version = 11 : si64} {
  %y = torch.operator "onnx.Softmax"(%x) : (!torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}

// -----

// First the maximum, and then the logarithm of the sum. No probability is formed, so none underflows.
// CHECK-LABEL: func @log_softmax_subtracts_twice
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "parallel"]} ins(%arg0 :
// CHECK:         arith.maximumf
// CHECK:       %[[SHIFTED:.+]] = linalg.generic {{.*}}ins(%arg0,
// CHECK:         arith.subf
// CHECK:       linalg.generic {{.*}}ins(%[[SHIFTED]] :
// CHECK:         math.exp
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "parallel"]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SHIFTED]], %{{.+}} : tensor<3x8xf32>, tensor<1x8xf32>)
// CHECK:         arith.subf
// CHECK:       return %[[Y]] :
func.func @log_softmax_subtracts_twice(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LogSoftmax"(%x) {torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @hardmax_marks_one_position
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %[[MAXIMA]] :
// CHECK:         arith.minsi
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3x8xf32>)
// CHECK:       %[[FIRST:.+]] = tensor.extract
// CHECK:       %[[HERE:.+]] = arith.cmpi eq, %[[FIRST]],
// CHECK:       arith.uitofp %[[HERE]] :
// CHECK:       return %[[Y]] :
func.func @hardmax_marks_one_position(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Hardmax"(%x) : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @variance_is_taken_about_the_mean
// CHECK:       linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0
// CHECK:         arith.subf
// CHECK:         arith.mulf
// CHECK:       linalg.generic {{.*}}"reduction"
func.func @variance_is_taken_about_the_mean(%x: !torch.vtensor<[?,8],f32>, %w: !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.LayerNormalization"(%x, %w) : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @layer_norm_gives_its_statistics
// CHECK-DAG:   %[[COUNT:.+]] = arith.constant 8.000000e+00 :
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3x1xf32>)
// CHECK:         arith.divf %{{.+}}, %[[COUNT]] :
// CHECK:       %[[CENTRED:.+]] = linalg.generic {{.*}}ins(%arg0, %[[MEAN]] :
// CHECK:         arith.divf %{{.+}}, %[[COUNT]] :
// CHECK:       %[[INVERSE:.+]] = linalg.generic
// CHECK:         %[[SAFE:.+]] = arith.addf %{{.+}}, %[[EPSILON]] :
// CHECK:         math.sqrt %[[SAFE]] :
// CHECK:       %[[UNIT:.+]] = linalg.generic {{.*}}ins(%[[CENTRED]], %[[INVERSE]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[UNIT]], %arg1, %arg2 :
// CHECK:       return %[[Y]], %[[MEAN]], %[[INVERSE]] :
func.func @layer_norm_gives_its_statistics(%x: !torch.vtensor<[3,8],f32>, %scale: !torch.vtensor<[8],f32>,
    %bias: !torch.vtensor<[8],f32>) -> (!torch.vtensor<[3,8],f32>, !torch.vtensor<[3,1],f32>, !torch.vtensor<[3,1],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %mean, %inverse = torch.operator "onnx.LayerNormalization"(%x, %scale, %bias) {torch.onnx.epsilon = 0.25 : f32}
      : (!torch.vtensor<[3,8],f32>, !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32>)
      -> (!torch.vtensor<[3,8],f32>, !torch.vtensor<[3,1],f32>, !torch.vtensor<[3,1],f32>)
  return %y, %mean, %inverse : !torch.vtensor<[3,8],f32>, !torch.vtensor<[3,1],f32>, !torch.vtensor<[3,1],f32>
}

// -----

// CHECK-LABEL: func @rms_norm_does_not_centre
// CHECK-DAG:   %[[COUNT:.+]] = arith.constant 8.000000e+00 :
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         arith.mulf %[[X]], %[[X]] :
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[SQUARES]] :
// CHECK:         arith.divf %{{.+}}, %[[COUNT]] :
// CHECK:       %[[INVERSE:.+]] = linalg.generic
// CHECK:         %[[SAFE:.+]] = arith.addf %{{.+}}, %[[EPSILON]] :
// CHECK:         math.sqrt %[[SAFE]] :
// CHECK:       %[[UNIT:.+]] = linalg.generic {{.*}}ins(%arg0, %[[INVERSE]] :
// CHECK:       linalg.generic {{.*}}ins(%[[UNIT]], %arg1 :
func.func @rms_norm_does_not_centre(%x: !torch.vtensor<[?,8],f32>, %scale: !torch.vtensor<[8],f32>)
    -> !torch.vtensor<[?,8],f32> attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %y = torch.operator "onnx.RMSNormalization"(%x, %scale) {torch.onnx.epsilon = 0.25 : f32}
      : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @instance_norm_reduces_each_plane
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0 :
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]
// CHECK:       %[[SCALE:.+]] = tensor.expand_shape %arg1
// CHECK:       %[[BIAS:.+]] = tensor.expand_shape %arg2
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}}ins(%{{.+}}, %[[SCALE]], %[[BIAS]] :
func.func @instance_norm_reduces_each_plane(%x: !torch.vtensor<[2,3,8],f32>, %scale: !torch.vtensor<[3],f32>,
    %bias: !torch.vtensor<[3],f32>) -> !torch.vtensor<[2,3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.InstanceNormalization"(%x, %scale, %bias)
      : (!torch.vtensor<[2,3,8],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) -> !torch.vtensor<[2,3,8],f32>
  return %y : !torch.vtensor<[2,3,8],f32>
}

// -----

// CHECK-LABEL: func @group_norm_reduces_the_channels_of_a_group
// CHECK-DAG:   %[[COUNT:.+]] = arith.constant 2.400000e+01 :
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<?x2x3x8xf32>
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%[[GROUPS]] :
// CHECK:         arith.divf %{{.+}}, %[[COUNT]] :
// CHECK:       %[[UNIT:.+]] = tensor.collapse_shape {{.*}}into tensor<?x6x8xf32>
// CHECK:       %[[SCALE:.+]] = tensor.expand_shape %arg1
// CHECK:       %[[BIAS:.+]] = tensor.expand_shape %arg2
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}}ins(%[[UNIT]], %[[SCALE]], %[[BIAS]] :
func.func @group_norm_reduces_the_channels_of_a_group(%x: !torch.vtensor<[?,6,8],f32>, %scale: !torch.vtensor<[6],f32>,
    %bias: !torch.vtensor<[6],f32>) -> !torch.vtensor<[?,6,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.GroupNormalization"(%x, %scale, %bias) {torch.onnx.num_groups = 2 : si64}
      : (!torch.vtensor<[?,6,8],f32>, !torch.vtensor<[6],f32>, !torch.vtensor<[6],f32>) -> !torch.vtensor<[?,6,8],f32>
  return %y : !torch.vtensor<[?,6,8],f32>
}

// -----

// CHECK-LABEL: func @old_group_norm_has_a_scale_for_each_group
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %arg1
// CHECK:       %[[COPIES:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1) -> (d0, 0)>, {{.*}}ins(%[[COLUMN]] {{.*}}outs(%{{.+}} : tensor<2x3xf32>)
// CHECK:       %[[CHANNELS:.+]] = tensor.collapse_shape %[[COPIES]]
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction", "reduction"]
// CHECK:       %[[SCALE:.+]] = tensor.expand_shape %[[CHANNELS]] {{\[}}[
// CHECK:       linalg.generic {{.*}}ins(%{{.+}}, %[[SCALE]],
func.func @old_group_norm_has_a_scale_for_each_group(%x: !torch.vtensor<[1,6,8],f32>, %scale: !torch.vtensor<[2],f32>,
    %bias: !torch.vtensor<[2],f32>) -> !torch.vtensor<[1,6,8],f32>
    attributes {torch.onnx_meta.opset_version = 18 : si64} {
  %y = torch.operator "onnx.GroupNormalization"(%x, %scale, %bias) {torch.onnx.num_groups = 2 : si64}
      : (!torch.vtensor<[1,6,8],f32>, !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[1,6,8],f32>
  return %y : !torch.vtensor<[1,6,8],f32>
}

// -----

// CHECK-LABEL: func @batch_norm_uses_the_given_statistics
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}}ins(%arg4 :
// CHECK:         %[[SAFE:.+]] = arith.addf %{{.+}}, %[[EPSILON]] :
// CHECK:         math.sqrt %[[SAFE]] :
// CHECK:       %[[FACTORS:.+]] = linalg.generic {{.*}}ins(%[[INVERSE]], %arg1 :
// CHECK:       %[[FACTOR:.+]] = tensor.expand_shape %[[FACTORS]]
// CHECK:       %[[MEAN:.+]] = tensor.expand_shape %arg3
// CHECK:       %[[CENTRED:.+]] = linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}}ins(%arg0, %[[MEAN]] :
// CHECK:       %[[BIAS:.+]] = tensor.expand_shape %arg2
// CHECK:       linalg.generic {{.*}}ins(%[[CENTRED]], %[[FACTOR]], %[[BIAS]] :
func.func @batch_norm_uses_the_given_statistics(%x: !torch.vtensor<[?,3,8],f32>, %scale: !torch.vtensor<[3],f32>,
    %bias: !torch.vtensor<[3],f32>, %mean: !torch.vtensor<[3],f32>, %variance: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[?,3,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.BatchNormalization"(%x, %scale, %bias, %mean, %variance) {torch.onnx.epsilon = 0.25 : f32}
      : (!torch.vtensor<[?,3,8],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>,
         !torch.vtensor<[3],f32>) -> !torch.vtensor<[?,3,8],f32>
  return %y : !torch.vtensor<[?,3,8],f32>
}

// -----

// CHECK-LABEL: func @training_batch_norm_updates_its_statistics
// CHECK-DAG:   %[[MOMENTUM:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[REST:.+]] = arith.constant 2.500000e-01 :
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "parallel"]} ins(%arg0 :
// CHECK:       %[[MEAN:.+]] = tensor.collapse_shape
// CHECK:       %[[VARIANCE:.+]] = tensor.collapse_shape
// CHECK:       %[[NEW_MEAN:.+]] = linalg.generic {{.*}}ins(%arg3, %[[MEAN]] :
// CHECK-NEXT:  ^bb0(%[[OLD:[^:]+]]: f32, %[[SEEN:[^:]+]]: f32
// CHECK:         arith.mulf %[[OLD]], %[[MOMENTUM]] :
// CHECK:         arith.mulf %[[SEEN]], %[[REST]] :
// CHECK:       %[[NEW_VARIANCE:.+]] = linalg.generic {{.*}}ins(%arg4, %[[VARIANCE]] :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %[[MEAN]] :
// CHECK:       return %{{.+}}, %[[NEW_MEAN]], %[[NEW_VARIANCE]] :
func.func @training_batch_norm_updates_its_statistics(%x: !torch.vtensor<[2,3],f32>, %scale: !torch.vtensor<[3],f32>,
    %bias: !torch.vtensor<[3],f32>, %mean: !torch.vtensor<[3],f32>, %variance: !torch.vtensor<[3],f32>)
    -> (!torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %new_mean, %new_variance = torch.operator "onnx.BatchNormalization"(%x, %scale, %bias, %mean, %variance)
      {torch.onnx.training_mode = 1 : si64, torch.onnx.momentum = 0.75 : f32}
      : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>,
         !torch.vtensor<[3],f32>) -> (!torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>)
  return %y, %new_mean, %new_variance : !torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @lp_norm_scales_by_the_peak_and_keeps_zero_rows
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]
// CHECK:         arith.maximumf
// CHECK:       %[[SCALED:.+]] = linalg.generic {{.*}}ins(%arg0,
// CHECK:         arith.divf
// CHECK:       linalg.generic {{.*}}ins(%[[SCALED]] :
// CHECK:         math.absf
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]
// CHECK:         arith.addf
// CHECK:       linalg.generic {{.*}}ins(%[[SCALED]],
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[NORM:[^:]+]]: f32
// CHECK:         %[[EMPTY:.+]] = arith.cmpf oeq, %[[NORM]], %[[ZERO]] :
// CHECK:         %[[RATIO:.+]] = arith.divf %[[X]], %[[NORM]] :
// CHECK:         arith.select %[[EMPTY]], %[[ZERO]], %[[RATIO]] :
func.func @lp_norm_scales_by_the_peak_and_keeps_zero_rows(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LpNormalization"(%x) {torch.onnx.p = 1 : si64}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @mean_variance_norm_adds_epsilon_after_the_root
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "parallel"]} ins(%arg0 :
// CHECK:       %[[MEAN:.+]] = linalg.generic
// CHECK:         %[[ROOT:.+]] = math.sqrt
// CHECK:         arith.addf %[[ROOT]],
// CHECK:       linalg.generic {{.*}}ins(%arg0, %[[MEAN]],
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[CENTRE:[^:]+]]: f32, %[[DEVIATION:[^:]+]]: f32
// CHECK:         %[[CENTRED:.+]] = arith.subf %[[X]], %[[CENTRE]] :
// CHECK:         arith.divf %[[CENTRED]], %[[DEVIATION]] :
func.func @mean_variance_norm_adds_epsilon_after_the_root(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MeanVarianceNormalization"(%x) {torch.onnx.axes = [0 : si64]}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// An even window has one more channel after than before, and alpha is divided by its size.
// CHECK-LABEL: func @lrn_sums_squares_over_neighbouring_channels
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 2.500000e-01 :
// CHECK-DAG:   %[[BIAS:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[PADDED:.+]] = tensor.pad %{{.+}} low[0, 0, 1, 0] high[0, 0, 2, 0]
// CHECK:         linalg.pooling_nchw_sum {{.*}}ins(%[[PADDED]], %{{.+}} : {{.*}}tensor<4x1xf32>)
// CHECK:       linalg.generic {{.*}}ins(%arg0,
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[SUM:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[SUM]], %[[ALPHA]] :
// CHECK:         %[[BASE:.+]] = arith.addf %[[SCALED]], %[[BIAS]] :
// CHECK:         %[[POWER:.+]] = math.sqrt %[[BASE]] :
// CHECK:         arith.divf %[[X]], %[[POWER]] :
func.func @lrn_sums_squares_over_neighbouring_channels(%x: !torch.vtensor<[1,6,5],f32>) -> !torch.vtensor<[1,6,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LRN"(%x)
      {torch.onnx.size = 4 : si64, torch.onnx.alpha = 1.0 : f32, torch.onnx.beta = 0.5 : f32,
       torch.onnx.bias = 3.0 : f32}
      : (!torch.vtensor<[1,6,5],f32>) -> !torch.vtensor<[1,6,5],f32>
  return %y : !torch.vtensor<[1,6,5],f32>
}

// -----

func.func @norm_of_order_three(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{p must be 1 or 2, not 3}}
  %y = torch.operator "onnx.LpNormalization"(%x) {torch.onnx.p = 3 : si64}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @groups_that_do_not_divide_the_channels(%x: !torch.vtensor<[1,6,8],f32>, %scale: !torch.vtensor<[6],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the number of groups must divide the channels}}
  %y = torch.operator "onnx.GroupNormalization"(%x, %scale, %scale) {torch.onnx.num_groups = 4 : si64}
      : (!torch.vtensor<[1,6,8],f32>, !torch.vtensor<[6],f32>, !torch.vtensor<[6],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
