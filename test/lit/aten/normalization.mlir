// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @softmax_subtracts_the_maximum
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x8xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK:       %[[LOWEST:.+]] = linalg.fill ins(%[[MINUS_INF]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs(%[[LOWEST]] : tensor<?xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.maximumf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:       %[[TOP:.+]] = tensor.expand_shape %[[MAXIMA]] {{\[}}[0, 1]] {{.*}} into tensor<?x1xf32>
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[TOP]] :
// CHECK-NEXT:  ^bb0(%[[X_I2:[^:]+]]: f32, %[[TOP_I:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I2]], %[[TOP_I]] : f32
// CHECK:         %[[EXP:.+]] = math.exp %[[DIFFERENCE]] : f32
// CHECK:         linalg.yield %[[EXP]] : f32
// CHECK:       %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[POWERS]] : {{.*}}) outs(%[[ZEROS]] : tensor<?xf32>)
// CHECK-NEXT:  ^bb0(%[[POWERS_I:[^:]+]]: f32, %[[SO_FAR2:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR2]], %[[POWERS_I]] : f32
// CHECK:       %[[TOTAL:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<?x1xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[POWERS]], %[[TOTAL]] :
// CHECK-NEXT:  ^bb0(%[[POWERS_I2:[^:]+]]: f32, %[[TOTAL_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[POWERS_I2]], %[[TOTAL_I]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @softmax_subtracts_the_maximum(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32> {
  %int-1 = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten.softmax.int %x, %int-1, %none
      : !torch.vtensor<[?,8],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @safe_softmax_gives_zeros_for_a_masked_row
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x8xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<2xf32>)
// CHECK:       %[[TOP:.+]] = tensor.expand_shape %[[MAXIMA]] {{\[}}[0, 1]] {{.*}} into tensor<2x1xf32>
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[TOP]] :
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[POWERS]] : {{.*}}) outs({{.*}} : tensor<2xf32>)
// CHECK:       %[[TOTAL:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<2x1xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[POWERS]], %[[TOTAL]], %[[TOP]] :
// CHECK-NEXT:  ^bb0(%[[POWERS_I:[^:]+]]: f32, %[[TOTAL_I:[^:]+]]: f32, %[[TOP_I:[^:]+]]: f32
// CHECK:         %[[MASKED:.+]] = arith.cmpf oeq, %[[TOP_I]], %[[MINUS_INF]] : f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[POWERS_I]], %[[TOTAL_I]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[MASKED]], %[[ZERO]], %[[QUOTIENT]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @safe_softmax_gives_zeros_for_a_masked_row(%x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,8],f32> {
  %int-1 = torch.constant.int -1
  %none = torch.constant.none
  %y = torch.aten._safe_softmax %x, %int-1, %none
      : !torch.vtensor<[2,8],f32>, !torch.int, !torch.none -> !torch.vtensor<[2,8],f32>
  return %y : !torch.vtensor<[2,8],f32>
}

// -----

// CHECK-LABEL: func @log_softmax_subtracts_the_log_of_the_sum
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x8xf32>
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<2xf32>)
// CHECK:       %[[TOP:.+]] = tensor.expand_shape %[[MAXIMA]] {{\[}}[0, 1]] {{.*}} into tensor<2x1xf32>
// CHECK:       %[[SHIFTED:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[TOP]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[TOP_I:[^:]+]]: f32
// CHECK:         arith.subf %[[X_I]], %[[TOP_I]] : f32
// CHECK:         math.exp
// CHECK:       %[[LOG:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x1xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[SHIFTED]], %[[LOG]] :
// CHECK-NEXT:  ^bb0(%[[SHIFTED_I:[^:]+]]: f32, %[[LOG_I:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[SHIFTED_I]], %[[LOG_I]] : f32
// CHECK:         linalg.yield %[[DIFFERENCE]] : f32
// CHECK:       return %[[Y]] :
func.func @log_softmax_subtracts_the_log_of_the_sum(%x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,8],f32> {
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %y = torch.aten.log_softmax.int %x, %int1, %none
      : !torch.vtensor<[2,8],f32>, !torch.int, !torch.none -> !torch.vtensor<[2,8],f32>
  return %y : !torch.vtensor<[2,8],f32>
}

// -----

// CHECK-LABEL: func @layer_norm_centres_before_it_squares
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x8xf32>, %[[WEIGHT:[^:]+]]: tensor<8xf32>, %[[BIAS:[^:]+]]: tensor<8xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<?x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[COLUMN_I]], %[[EIGHT]] : f32
// CHECK:       %[[CENTRED:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[MEAN]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[MEAN_I:[^:]+]]: f32
// CHECK:         arith.subf %[[X_I]], %[[MEAN_I]] : f32
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]] :
// CHECK-NEXT:  ^bb0(%[[CENTRED_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[CENTRED_I]], %[[CENTRED_I]] : f32
// CHECK:       %[[SQUARE_SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[SQUARE_COLUMN:.+]] = tensor.expand_shape %[[SQUARE_SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<?x1xf32>
// CHECK:       %[[VARIANCE:.+]] = linalg.generic {{.*}} ins(%[[SQUARE_COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[SQUARE_COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[SQUARE_COLUMN_I]], %[[EIGHT]] : f32
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}} ins(%[[VARIANCE]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCE_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[VARIANCE_I]], %[[QUARTER]] : f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[SUM]] : f32
// CHECK:         arith.divf %[[ONE]], %[[ROOT]] : f32
// CHECK:       %[[UNIT:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]], %[[INVERSE]] :
// CHECK-NEXT:  ^bb0(%[[CENTRED_I2:[^:]+]]: f32, %[[INVERSE_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[CENTRED_I2]], %[[INVERSE_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[UNIT]], %[[WEIGHT]], %[[BIAS]] :
// CHECK-NEXT:  ^bb0(%[[UNIT_I:[^:]+]]: f32, %[[WEIGHT_I:[^:]+]]: f32, %[[BIAS_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[UNIT_I]], %[[WEIGHT_I]] : f32
// CHECK:         %[[SUM2:.+]] = arith.addf %[[PRODUCT]], %[[BIAS_I]] : f32
// CHECK:         linalg.yield %[[SUM2]] : f32
// CHECK:       return %[[Y]] :
func.func @layer_norm_centres_before_it_squares(
    %x: !torch.vtensor<[?,8],f32>, %weight: !torch.vtensor<[8],f32>, %bias: !torch.vtensor<[8],f32>)
    -> !torch.vtensor<[?,8],f32> {
  %int8 = torch.constant.int 8
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  %list_8 = torch.prim.ListConstruct %int8 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.layer_norm %x, %list_8, %weight, %bias, %float0.25, %false
      : !torch.vtensor<[?,8],f32>, !torch.list<int>, !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32>, !torch.float, !torch.bool
      -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @rms_norm_does_not_centre
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x8xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<2xf32>)
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<2x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[COLUMN_I]], %[[EIGHT]] : f32
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}} ins(%[[MEAN]] :
// CHECK-NEXT:  ^bb0(%[[MEAN_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[MEAN_I]], %[[QUARTER]] : f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[SUM]] : f32
// CHECK:         arith.divf %[[ONE]], %[[ROOT]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[INVERSE]] :
// CHECK-NEXT:  ^bb0(%[[X_I2:[^:]+]]: f32, %[[INVERSE_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[X_I2]], %[[INVERSE_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @rms_norm_does_not_centre(%x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,8],f32> {
  %int8 = torch.constant.int 8
  %none = torch.constant.none
  %float0.25 = torch.constant.float 0.25
  %list_8 = torch.prim.ListConstruct %int8 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.rms_norm %x, %list_8, %none, %float0.25
      : !torch.vtensor<[2,8],f32>, !torch.list<int>, !torch.none, !torch.float -> !torch.vtensor<[2,8],f32>
  return %y : !torch.vtensor<[2,8],f32>
}

// -----

// CHECK-LABEL: func @group_norm_reduces_within_each_group
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x6x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1, 2], [3]] {{.*}} into tensor<2x3x2x4xf32>
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "parallel", "reduction", "reduction"]} ins(%[[GROUPS]] : {{.*}}) outs({{.*}} : tensor<2x3xf32>)
// CHECK:       %[[WIDE_SUMS:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0], [1, 2, 3]] {{.*}} into tensor<2x3x1x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[WIDE_SUMS]] :
// CHECK-NEXT:  ^bb0(%[[WIDE_SUMS_I:[^:]+]]: f32
// CHECK:         arith.divf %[[WIDE_SUMS_I]], %[[EIGHT]] : f32
// CHECK:       %[[CENTRED:.+]] = linalg.generic {{.*}} ins(%[[GROUPS]], %[[MEAN]] :
// CHECK-NEXT:  ^bb0(%[[GROUPS_I:[^:]+]]: f32, %[[MEAN_I:[^:]+]]: f32
// CHECK:         arith.subf %[[GROUPS_I]], %[[MEAN_I]] : f32
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]] :
// CHECK:       %[[SQUARE_SUMS:.+]] = linalg.generic {{.*}}["parallel", "parallel", "reduction", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<2x3xf32>)
// CHECK:       %[[WIDE_SQUARES:.+]] = tensor.expand_shape %[[SQUARE_SUMS]] {{\[}}[0], [1, 2, 3]] {{.*}} into tensor<2x3x1x1xf32>
// CHECK:       %[[VARIANCE:.+]] = linalg.generic {{.*}} ins(%[[WIDE_SQUARES]] :
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}} ins(%[[VARIANCE]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCE_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[VARIANCE_I]], %[[QUARTER]] : f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[SUM]] : f32
// CHECK:         arith.divf %[[ONE]], %[[ROOT]] : f32
// CHECK:       %[[UNIT:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]], %[[INVERSE]] :
// CHECK-NEXT:  ^bb0(%[[CENTRED_I:[^:]+]]: f32, %[[INVERSE_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[CENTRED_I]], %[[INVERSE_I]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[UNIT]] {{\[}}[0], [1, 2], [3]]
// CHECK:       return %[[Y]] :
func.func @group_norm_reduces_within_each_group(%x: !torch.vtensor<[2,6,4],f32>) -> !torch.vtensor<[2,6,4],f32> {
  %int3 = torch.constant.int 3
  %none = torch.constant.none
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  %y = torch.aten.group_norm %x, %int3, %none, %none, %float0.25, %false
      : !torch.vtensor<[2,6,4],f32>, !torch.int, !torch.none, !torch.none, !torch.float, !torch.bool
      -> !torch.vtensor<[2,6,4],f32>
  return %y : !torch.vtensor<[2,6,4],f32>
}

// -----

// CHECK-LABEL: func @native_group_norm_gives_a_mean_for_each_group
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x6x4xf32>
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1, 2], [3]] {{.*}} into tensor<2x3x2x4xf32>
// CHECK:       %[[SUMS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
// CHECK-SAME:      affine_map<(d0, d1, d2, d3) -> (d0, d1)>
// CHECK-SAME:      ins(%[[GROUPS]] : {{.*}}) outs({{.*}} : tensor<2x3xf32>)
// CHECK:       %[[EXPANDED:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0], [1, 2, 3]] {{.*}} into tensor<2x3x1x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[EXPANDED]] :
// CHECK-NEXT:  ^bb0(%[[EXPANDED_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[EXPANDED_I]], %[[EIGHT]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[MEAN]] {{\[}}[0], [1, 2, 3]]
// CHECK:       return %[[Y]] :
func.func @native_group_norm_gives_a_mean_for_each_group(%x: !torch.vtensor<[2,6,4],f32>) -> !torch.vtensor<[2,3],f32> {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %int6 = torch.constant.int 6
  %int4 = torch.constant.int 4
  %int3 = torch.constant.int 3
  %float0.25 = torch.constant.float 0.25
  %y:3 = torch.aten.native_group_norm %x, %none, %none, %int2, %int6, %int4, %int3, %float0.25
      : !torch.vtensor<[2,6,4],f32>, !torch.none, !torch.none, !torch.int, !torch.int, !torch.int, !torch.int, !torch.float
      -> !torch.vtensor<[2,6,4],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32>
  return %y#1 : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @batch_norm_in_inference_reduces_nothing
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x4xf32>, %[[MEAN:[^:]+]]: tensor<3xf32>, %[[VARIANCE:[^:]+]]: tensor<3xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-NOT:   reduction
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}} ins(%[[VARIANCE]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCE_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[VARIANCE_I]], %[[QUARTER]] : f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[SUM]] : f32
// CHECK:         arith.divf %[[ONE]], %[[ROOT]] : f32
// CHECK:       %[[FACTORS:.+]] = tensor.expand_shape %[[INVERSE]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[MEANS:.+]] = tensor.expand_shape %[[MEAN]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK-NOT:   reduction
// CHECK:       %[[CENTRED:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1, 0)>
// CHECK-SAME:      ins(%[[X]], %[[MEANS]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[MEANS_I:[^:]+]]: f32
// CHECK:         arith.subf %[[X_I]], %[[MEANS_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]], %[[FACTORS]] :
// CHECK-NEXT:  ^bb0(%[[CENTRED_I:[^:]+]]: f32, %[[FACTORS_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[CENTRED_I]], %[[FACTORS_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @batch_norm_in_inference_reduces_nothing(
    %x: !torch.vtensor<[?,3,4],f32>, %mean: !torch.vtensor<[3],f32>, %variance: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[?,3,4],f32> {
  %none = torch.constant.none
  %float0.5 = torch.constant.float 0.5
  %float0.25 = torch.constant.float 0.25
  %y:3 = torch.operator "torch.aten._native_batch_norm_legit_no_training"(%x, %none, %none, %mean, %variance, %float0.5, %float0.25)
      : (!torch.vtensor<[?,3,4],f32>, !torch.none, !torch.none, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.float, !torch.float)
      -> (!torch.vtensor<[?,3,4],f32>, !torch.vtensor<[0],f32>, !torch.vtensor<[0],f32>)
  return %y#0 : !torch.vtensor<[?,3,4],f32>
}

// -----

// CHECK-LABEL: func @batch_norm_in_training_ignores_the_running_statistics
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3x4xf32>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1)>
// CHECK-SAME:      ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[EXPANDED:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1, 2]] {{.*}} into tensor<1x3x1xf32>
// CHECK:       %[[OWN_MEAN:.+]] = linalg.generic {{.*}} ins(%[[EXPANDED]] :
// CHECK-NEXT:  ^bb0(%[[EXPANDED_I:[^:]+]]: f32
// CHECK:         arith.divf %[[EXPANDED_I]], %[[EIGHT]] : f32
// CHECK:       %[[OWN_VARIANCE:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x1xf32>)
// CHECK:       %[[VARIANCES:.+]] = tensor.collapse_shape %[[OWN_VARIANCE]] {{\[}}[0, 1, 2]]
// CHECK:       %[[INVERSE:.+]] = linalg.generic {{.*}} ins(%[[VARIANCES]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCES_I:[^:]+]]: f32
// CHECK:         arith.addf %[[VARIANCES_I]], %[[QUARTER]] : f32
// CHECK:       %[[FACTORS:.+]] = tensor.expand_shape %[[INVERSE]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[MEANS:.+]] = tensor.collapse_shape %[[OWN_MEAN]] {{\[}}[0, 1], [2]]
// CHECK:       %[[CENTRED:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[MEANS]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[CENTRED]], %[[FACTORS]] :
// CHECK:       return %[[Y]] :
func.func @batch_norm_in_training_ignores_the_running_statistics(
    %x: !torch.vtensor<[2,3,4],f32>, %mean: !torch.vtensor<[3],f32>, %variance: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[2,3,4],f32> {
  %none = torch.constant.none
  %true = torch.constant.bool true
  %float0.5 = torch.constant.float 0.5
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  %y = torch.aten.batch_norm %x, %none, %none, %mean, %variance, %true, %float0.5, %float0.25, %false
      : !torch.vtensor<[2,3,4],f32>, !torch.none, !torch.none, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.bool, !torch.float, !torch.float, !torch.bool
      -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}

// -----

// CHECK-LABEL: func @running_variance_is_unbiased
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3x4xf32>, %{{[^:]+}}: tensor<3xf32>, %[[VARIANCE:[^:]+]]: tensor<3xf32>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[THREE_QUARTERS:.+]] = arith.constant 7.500000e-01 : f32
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7.000000e+00 : f32
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[X]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[ELEMENT:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I]], %[[ELEMENT]] : f32
// CHECK:         arith.mulf %[[DIFFERENCE]], %[[DIFFERENCE]] : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["reduction", "parallel", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[EXPANDED:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1, 2]] {{.*}} into tensor<1x3x1xf32>
// CHECK:       %[[UNBIASED:.+]] = linalg.generic {{.*}} ins(%[[EXPANDED]] :
// CHECK-NEXT:  ^bb0(%[[EXPANDED_I:[^:]+]]: f32
// CHECK:         arith.divf %[[EXPANDED_I]], %[[SEVEN]] : f32
// CHECK:       %[[NEW:.+]] = tensor.collapse_shape %[[UNBIASED]] {{\[}}[0, 1, 2]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[VARIANCE]], %[[NEW]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCE_I:[^:]+]]: f32, %[[NEW_I:[^:]+]]: f32
// CHECK:         %[[OLD_SHARE:.+]] = arith.mulf %[[VARIANCE_I]], %[[THREE_QUARTERS]] : f32
// CHECK:         %[[NEW_SHARE:.+]] = arith.mulf %[[NEW_I]], %[[QUARTER]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[OLD_SHARE]], %[[NEW_SHARE]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @running_variance_is_unbiased(
    %x: !torch.vtensor<[2,3,4],f32>, %mean: !torch.vtensor<[3],f32>, %variance: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[3],f32> {
  %none = torch.constant.none
  %true = torch.constant.bool true
  %float0.25 = torch.constant.float 0.25
  %float0.5 = torch.constant.float 0.5
  %y:5 = torch.operator "torch.aten._native_batch_norm_legit_functional"(%x, %none, %none, %mean, %variance, %true, %float0.25, %float0.5)
      : (!torch.vtensor<[2,3,4],f32>, !torch.none, !torch.none, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.bool, !torch.float, !torch.float)
      -> (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>)
  return %y#4 : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @batch_mean_is_taken_over_all_but_the_channels
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3x4xf32>
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1)>
// CHECK-SAME:      ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[EXPANDED:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1, 2]] {{.*}} into tensor<1x3x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[EXPANDED]] :
// CHECK-NEXT:  ^bb0(%[[EXPANDED_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[EXPANDED_I]], %[[EIGHT]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[MEAN]] {{\[}}[0, 1, 2]]
// CHECK:       return %[[Y]] :
func.func @batch_mean_is_taken_over_all_but_the_channels(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[3],f32> {
  %none = torch.constant.none
  %true = torch.constant.bool true
  %float0.5 = torch.constant.float 0.5
  %float0.25 = torch.constant.float 0.25
  %y:3 = torch.operator "torch.aten._native_batch_norm_legit.no_stats"(%x, %none, %none, %true, %float0.5, %float0.25)
      : (!torch.vtensor<[2,3,4],f32>, !torch.none, !torch.none, !torch.bool, !torch.float, !torch.float)
      -> (!torch.vtensor<[2,3,4],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>)
  return %y#1 : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @layer_norm_weight_gradient_sums_over_the_rows
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<2x8xf32>, %[[X:[^:]+]]: tensor<2x8xf32>, %[[MEAN:[^:]+]]: tensor<2x1xf32>, %[[INVERSE:[^:]+]]: tensor<2x1xf32>
// CHECK:       %[[UNIT:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[MEAN]], %[[INVERSE]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[MEAN_I:[^:]+]]: f32, %[[INVERSE_I:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I]], %[[MEAN_I]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[DIFFERENCE]], %[[INVERSE_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       %[[TERMS:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[UNIT]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[UNIT_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[GRAD_I]], %[[UNIT_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[TERMS]] : {{.*}}) outs({{.*}} : tensor<8xf32>)
// CHECK-NEXT:  ^bb0(%[[TERMS_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SO_FAR]], %[[TERMS_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @layer_norm_weight_gradient_sums_over_the_rows(
    %grad: !torch.vtensor<[2,8],f32>, %x: !torch.vtensor<[2,8],f32>, %mean: !torch.vtensor<[2,1],f32>,
    %inverse: !torch.vtensor<[2,1],f32>, %weight: !torch.vtensor<[8],f32>)
    -> !torch.vtensor<[8],f32> {
  %int8 = torch.constant.int 8
  %none = torch.constant.none
  %true = torch.constant.bool true
  %list_8 = torch.prim.ListConstruct %int8 : (!torch.int) -> !torch.list<int>
  %list_true_true_true = torch.prim.ListConstruct %true, %true, %true : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %y:3 = torch.aten.native_layer_norm_backward %grad, %x, %list_8, %mean, %inverse, %weight, %none, %list_true_true_true
      : !torch.vtensor<[2,8],f32>, !torch.vtensor<[2,8],f32>, !torch.list<int>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[8],f32>, !torch.none, !torch.list<bool>
      -> !torch.vtensor<[2,8],f32>, !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32>
  return %y#1 : !torch.vtensor<[8],f32>
}

// -----

// CHECK-LABEL: func @group_norm_bias_gradient_sums_over_samples_and_area
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<2x6x4xf32>
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %[[GRAD]] {{\[}}[0], [1, 2], [3]] {{.*}} into tensor<2x3x2x4xf32>
// CHECK:       %[[SUMS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
// CHECK-SAME:      affine_map<(d0, d1, d2, d3) -> (d1, d2)>
// CHECK-SAME:      ins(%[[GROUPS]] : {{.*}}) outs({{.*}} : tensor<3x2xf32>)
// CHECK-NEXT:  ^bb0(%[[GROUPS_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR]], %[[GROUPS_I]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[SUMS]] {{\[}}[0, 1]]
// CHECK:       return %[[Y]] :
func.func @group_norm_bias_gradient_sums_over_samples_and_area(
    %grad: !torch.vtensor<[2,6,4],f32>, %x: !torch.vtensor<[2,6,4],f32>, %mean: !torch.vtensor<[2,3],f32>,
    %inverse: !torch.vtensor<[2,3],f32>, %weight: !torch.vtensor<[6],f32>)
    -> !torch.vtensor<[6],f32> {
  %int2 = torch.constant.int 2
  %int6 = torch.constant.int 6
  %int4 = torch.constant.int 4
  %int3 = torch.constant.int 3
  %true = torch.constant.bool true
  %list_true_true_true = torch.prim.ListConstruct %true, %true, %true : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %y:3 = torch.aten.native_group_norm_backward %grad, %x, %mean, %inverse, %weight, %int2, %int6, %int4, %int3, %list_true_true_true
      : !torch.vtensor<[2,6,4],f32>, !torch.vtensor<[2,6,4],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[6],f32>, !torch.int, !torch.int, !torch.int, !torch.int, !torch.list<bool>
      -> !torch.vtensor<[2,6,4],f32>, !torch.vtensor<[6],f32>, !torch.vtensor<[6],f32>
  return %y#2 : !torch.vtensor<[6],f32>
}

// -----

func.func @inference_without_statistics(%x: !torch.vtensor<[2,3,4],f32>) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %float0.5 = torch.constant.float 0.5
  %float0.25 = torch.constant.float 0.25
  // expected-error @below {{batch normalization in inference needs running statistics}}
  %y = torch.aten.batch_norm %x, %none, %none, %none, %none, %false, %float0.5, %float0.25, %false
      : !torch.vtensor<[2,3,4],f32>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.bool, !torch.float, !torch.float, !torch.bool
      -> !torch.vtensor<[2,3,4],f32>
  return
}

// -----

func.func @groups_that_do_not_divide_the_channels(%x: !torch.vtensor<[2,6,4],f32>) {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  // expected-error @below {{the number of groups must divide the channels}}
  %y = torch.aten.group_norm %x, %int4, %none, %none, %float0.25, %false
      : !torch.vtensor<[2,6,4],f32>, !torch.int, !torch.none, !torch.none, !torch.float, !torch.bool
      -> !torch.vtensor<[2,6,4],f32>
  return
}
