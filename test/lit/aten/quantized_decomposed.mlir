// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @linear_keeps_its_transposed_weight_in_int8
// CHECK-NOT:   x3xf32>
// CHECK:       %[[W:.+]] = arith.constant dense<{{.*}}1, 4], [2, 5], [3, 6]]> : tensor<3x2xi8>
// CHECK-NOT:   3x2xf32>
// CHECK:       linalg.matmul ins(%arg0, %[[W]] : tensor<4x3xi8>, tensor<3x2xi8>) outs(%{{.+}} : tensor<4x2xi32>)
func.func @linear_keeps_its_transposed_weight_in_int8(%x: !torch.vtensor<[4,3],si8>) -> !torch.vtensor<[4,2],f32> {
  %scale = torch.constant.float 0.05
  %zero = torch.constant.int 0
  %low = torch.constant.int -128
  %high = torch.constant.int 127
  %int8 = torch.constant.int 1
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xsi8>) : !torch.vtensor<[2,3],si8>
  %scales = torch.vtensor.literal(dense<[0.1, 0.2]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %0 = torch.operator "torch.quantized_decomposed.dequantize_per_tensor"(%x, %scale, %zero, %low, %high, %int8, %none)
      : (!torch.vtensor<[4,3],si8>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int, !torch.none) -> !torch.vtensor<[4,3],f32>
  %1 = torch.operator "torch.quantized_decomposed.dequantize_per_channel"(%w, %scales, %none, %zero, %low, %high, %int8, %none)
      : (!torch.vtensor<[2,3],si8>, !torch.vtensor<[2],f32>, !torch.none, !torch.int, !torch.int, !torch.int, !torch.int, !torch.none) -> !torch.vtensor<[2,3],f32>
  %y = torch.aten.linear %0, %1, %none : !torch.vtensor<[4,3],f32>, !torch.vtensor<[2,3],f32>, !torch.none -> !torch.vtensor<[4,2],f32>
  return %y : !torch.vtensor<[4,2],f32>
}

// -----

// CHECK-LABEL: func @quantize_rounds_before_it_adds_the_zero_point
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[C100:.+]] = arith.constant 1.000000e+02 : f32
// CHECK-DAG:   %[[MINUS_100:.+]] = arith.constant -1.000000e+02 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[FOUR]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[SCALED]] : f32
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[ROUNDED]], %[[THREE]] : f32
// CHECK:         %[[RAISED:.+]] = arith.maxnumf %[[SHIFTED]], %[[MINUS_100]] : f32
// CHECK:         %[[CLAMPED:.+]] = arith.minnumf %[[RAISED]], %[[C100]] : f32
// CHECK:         %[[WHOLE:.+]] = arith.fptosi %[[CLAMPED]] : f32 to i32
// CHECK:         %[[NARROW:.+]] = arith.trunci %[[WHOLE]] : i32 to i8
// CHECK:         linalg.yield %[[NARROW]] : i8
// CHECK:       return %[[Y]] :
func.func @quantize_rounds_before_it_adds_the_zero_point(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],si8> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %int-100 = torch.constant.int -100
  %int100 = torch.constant.int 100
  %int1 = torch.constant.int 1
  %y = torch.quantized_decomposed.quantize_per_tensor %x, %float0.25, %int3, %int-100, %int100, %int1
      : !torch.vtensor<[?],f32>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[?],si8>
  return %y : !torch.vtensor<[?],si8>
}

// -----

// CHECK-LABEL: func @dequantize_subtracts_and_scales
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi8>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[MINUS_THREE:.+]] = arith.constant -3 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8
// CHECK:         %[[WIDE:.+]] = arith.extsi %[[X_I]] : i8 to i32
// CHECK:         %[[STEPS:.+]] = arith.addi %[[WIDE]], %[[MINUS_THREE]] : i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[STEPS]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[QUARTER]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @dequantize_subtracts_and_scales(%x: !torch.vtensor<[4],si8>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %int-128 = torch.constant.int -128
  %int127 = torch.constant.int 127
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %y = torch.quantized_decomposed.dequantize_per_tensor %x, %float0.25, %int3, %int-128, %int127, %int1, %none
      : !torch.vtensor<[4],si8>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int, !torch.none
      -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @channel_scales_follow_their_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>, %[[SCALES:[^:]+]]: tensor<3xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[SCALES]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[INVERSES:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[ONE]], %[[COLUMN_I]] : f32
// CHECK:       %[[POINTS:.+]] = linalg.generic
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[X]], %[[INVERSES]], %[[POINTS]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[INVERSES_I:[^:]+]]: f32, %[[POINTS_I:[^:]+]]: i32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[INVERSES_I]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[SCALED]] : f32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[POINTS_I]] : i32 to f32
// CHECK:         arith.addf %[[ROUNDED]], %[[REAL]] : f32
// CHECK:       return %[[Y]] :
func.func @channel_scales_follow_their_axis(
    %x: !torch.vtensor<[3,4],f32>, %scales: !torch.vtensor<[3],f32>, %zeros: !torch.vtensor<[3],si64>)
    -> !torch.vtensor<[3,4],si8> {
  %int0 = torch.constant.int 0
  %int-128 = torch.constant.int -128
  %int127 = torch.constant.int 127
  %int1 = torch.constant.int 1
  %y = torch.quantized_decomposed.quantize_per_channel %x, %scales, %zeros, %int0, %int-128, %int127, %int1
      : !torch.vtensor<[3,4],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[3,4],si8>
  return %y : !torch.vtensor<[3,4],si8>
}

// -----

// CHECK-LABEL: func @token_adds_the_zero_point_before_it_rounds
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x4xf32>, %[[SCALES:[^:]+]]: tensor<2x1xf32>, %[[ZEROS:[^:]+]]: tensor<2x1xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[X]], %[[SCALES]], %[[ZEROS]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SCALES_I:[^:]+]]: f32, %[[ZEROS_I:[^:]+]]: f32
// CHECK:         %[[INVERSE:.+]] = arith.divf %[[ONE]], %[[SCALES_I]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[INVERSE]] : f32
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[SCALED]], %[[ZEROS_I]] : f32
// CHECK:         math.roundeven %[[SHIFTED]] : f32
// CHECK:       return %[[Y]] :
func.func @token_adds_the_zero_point_before_it_rounds(
    %x: !torch.vtensor<[2,4],f32>, %scales: !torch.vtensor<[2,1],f32>, %zeros: !torch.vtensor<[2,1],f32>)
    -> !torch.vtensor<[2,4],si8> {
  %int-128 = torch.constant.int -128
  %int127 = torch.constant.int 127
  %int1 = torch.constant.int 1
  %y = torch.operator "torch.quantized_decomposed.quantize_per_token"(%x, %scales, %zeros, %int-128, %int127, %int1)
      : (!torch.vtensor<[2,4],f32>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>, !torch.int, !torch.int, !torch.int)
      -> !torch.vtensor<[2,4],si8>
  return %y : !torch.vtensor<[2,4],si8>
}

// -----

// CHECK-LABEL: func @each_token_has_its_scale
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x4xi8>, %[[SCALES:[^:]+]]: tensor<2x1xf32>, %[[ZEROS:[^:]+]]: tensor<2x1xi64>
// CHECK:       %[[POINTS:.+]] = linalg.generic {{.*}} ins(%[[ZEROS]] :
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[X]], %[[POINTS]], %[[SCALES]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8, %[[POINTS_I:[^:]+]]: i32, %[[SCALES_I:[^:]+]]: f32
// CHECK:         %[[WIDE:.+]] = arith.extsi %[[X_I]] : i8 to i32
// CHECK:         %[[STEPS:.+]] = arith.subi %[[WIDE]], %[[POINTS_I]] : i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[STEPS]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[SCALES_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @each_token_has_its_scale(
    %x: !torch.vtensor<[2,4],si8>, %scales: !torch.vtensor<[2,1],f32>, %zeros: !torch.vtensor<[2,1],si64>)
    -> !torch.vtensor<[2,4],f32> {
  %int-128 = torch.constant.int -128
  %int127 = torch.constant.int 127
  %int1 = torch.constant.int 1
  %int6 = torch.constant.int 6
  %y = torch.operator "torch.quantized_decomposed.dequantize_per_token"(%x, %scales, %zeros, %int-128, %int127, %int1, %int6)
      : (!torch.vtensor<[2,4],si8>, !torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],si64>, !torch.int, !torch.int, !torch.int, !torch.int)
      -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @groups_are_quantized_as_rows
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x8xf32>, %[[SCALES:[^:]+]]: tensor<3x2xf32>
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7.000000e+00 : f32
// CHECK-DAG:   %[[MINUS_EIGHT:.+]] = arith.constant -8.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[FLAT_SCALES:.+]] = tensor.collapse_shape %[[SCALES]] {{\[}}[0, 1]]
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[FLAT_SCALES]] {{\[}}[0, 1]] {{.*}} into tensor<6x1xf32>
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %[[FLAT]] {{\[}}[0, 1]] {{.*}} into tensor<6x4xf32>
// CHECK:       %[[INTS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[GROUPS]], %[[COLUMN]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[GROUPS_I:[^:]+]]: f32, %[[COLUMN_I:[^:]+]]: f32
// CHECK:         %[[INVERSE:.+]] = arith.divf %[[ONE]], %[[COLUMN_I]] : f32
// CHECK:         arith.mulf %[[GROUPS_I]], %[[INVERSE]] : f32
// CHECK:         %[[STEPS:.+]] = arith.addf %{{.+}}, %[[ZERO]] : f32
// CHECK:         %[[RAISED:.+]] = arith.maxnumf %[[STEPS]], %[[MINUS_EIGHT]] : f32
// CHECK:         arith.minnumf %[[RAISED]], %[[SEVEN]] : f32
// CHECK:       %[[FLAT_INTS:.+]] = tensor.collapse_shape %[[INTS]] {{\[}}[0, 1]]
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[FLAT_INTS]] {{\[}}[0, 1]] {{.*}} into tensor<3x8xi8>
// CHECK:       return %[[Y]] :
func.func @groups_are_quantized_as_rows(
    %x: !torch.vtensor<[3,8],f32>, %scales: !torch.vtensor<[3,2],f32>, %zeros: !torch.vtensor<[3,2],f32>)
    -> !torch.vtensor<[3,8],si8> {
  %int-8 = torch.constant.int -8
  %int7 = torch.constant.int 7
  %int1 = torch.constant.int 1
  %int4 = torch.constant.int 4
  %y = torch.quantized_decomposed.quantize_per_channel_group %x, %scales, %zeros, %int-8, %int7, %int1, %int4
      : !torch.vtensor<[3,8],f32>, !torch.vtensor<[3,2],f32>, !torch.vtensor<[3,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[3,8],si8>
  return %y : !torch.vtensor<[3,8],si8>
}

// -----

// CHECK-LABEL: func @groups_are_dequantized_as_rows
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x8xi8>, %[[SCALES:[^:]+]]: tensor<3x2xf32>
// CHECK:       %[[FLAT_SCALES:.+]] = tensor.collapse_shape %[[SCALES]] {{\[}}[0, 1]]
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[FLAT_SCALES]] {{\[}}[0, 1]] {{.*}} into tensor<6x1xf32>
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       %[[GROUPS:.+]] = tensor.expand_shape %[[FLAT]] {{\[}}[0, 1]] {{.*}} into tensor<6x4xi8>
// CHECK:       %[[REALS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      ins(%[[GROUPS]], %[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[GROUPS_I:[^:]+]]: i8, %[[COLUMN_I:[^:]+]]: f32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[GROUPS_I]] : i8 to f32
// CHECK:         arith.mulf %[[REAL]], %[[COLUMN_I]] : f32
// CHECK:       %[[FLAT_REALS:.+]] = tensor.collapse_shape %[[REALS]] {{\[}}[0, 1]]
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[FLAT_REALS]] {{\[}}[0, 1]] {{.*}} into tensor<3x8xf32>
// CHECK:       return %[[Y]] :
func.func @groups_are_dequantized_as_rows(
    %x: !torch.vtensor<[3,8],si8>, %scales: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,8],f32> {
  %none = torch.constant.none
  %int-8 = torch.constant.int -8
  %int7 = torch.constant.int 7
  %int1 = torch.constant.int 1
  %int4 = torch.constant.int 4
  %int6 = torch.constant.int 6
  %y = torch.quantized_decomposed.dequantize_per_channel_group %x, %scales, %none, %int-8, %int7, %int1, %int4, %int6
      : !torch.vtensor<[3,8],si8>, !torch.vtensor<[3,2],f32>, !torch.none, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @scale_spans_the_range_and_zero
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xf32>
// CHECK-DAG:   %[[EIGHTH:.+]] = arith.constant 1.250000e-01 : f32
// CHECK-DAG:   %[[C255:.+]] = arith.constant 2.550000e+02 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[MINIMUM:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.minimumf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:       %[[MAXIMUM:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK-NEXT:  ^bb0(%[[X_I2:[^:]+]]: f32, %[[SO_FAR2:[^:]+]]: f32
// CHECK:         arith.maximumf %[[SO_FAR2]], %[[X_I2]] : f32
// CHECK:       %[[LEAST:.+]] = linalg.generic {{.*}} ins(%[[MINIMUM]] :
// CHECK-NEXT:  ^bb0(%[[MINIMUM_I:[^:]+]]: f32
// CHECK:         arith.minimumf %[[MINIMUM_I]], %[[ZERO]] : f32
// CHECK:       %[[MOST:.+]] = linalg.generic {{.*}} ins(%[[MAXIMUM]] :
// CHECK-NEXT:  ^bb0(%[[MAXIMUM_I:[^:]+]]: f32
// CHECK:         arith.maximumf %[[MAXIMUM_I]], %[[ZERO]] : f32
// CHECK:       %[[SCALE:.+]] = linalg.generic {{.*}} ins(%[[LEAST]], %[[MOST]] :
// CHECK-NEXT:  ^bb0(%[[LEAST_I:[^:]+]]: f32, %[[MOST_I:[^:]+]]: f32
// CHECK:         %[[SPAN:.+]] = arith.subf %[[MOST_I]], %[[LEAST_I]] : f32
// CHECK:         %[[STEP:.+]] = arith.divf %[[SPAN]], %[[C255]] : f32
// CHECK:         arith.maximumf %[[STEP]], %[[EIGHTH]] : f32
// CHECK:       %[[WIDE:.+]] = linalg.generic {{.*}} ins(%[[SCALE]] :
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[WIDE]] [] {{.*}} into tensor<1xf64>
// CHECK:       return %[[Y]] :
func.func @scale_spans_the_range_and_zero(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[1],f64> {
  %int-128 = torch.constant.int -128
  %int127 = torch.constant.int 127
  %float0.125 = torch.constant.float 0.125
  %int1 = torch.constant.int 1
  %y:2 = torch.operator "torch.quantized_decomposed.choose_qparams.tensor"(%x, %int-128, %int127, %float0.125, %int1)
      : (!torch.vtensor<[8],f32>, !torch.int, !torch.int, !torch.float, !torch.int)
      -> (!torch.vtensor<[1],f64>, !torch.vtensor<[1],si64>)
  return %y#0 : !torch.vtensor<[1],f64>
}

// -----

// CHECK-LABEL: func @symmetric_token_scale_comes_from_the_largest_magnitude
// CHECK-DAG:   %[[C127:.+]] = arith.constant 1.270000e+02 : f32
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 9.99999974E-6 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[LEAST:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x1xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: f32
// CHECK:         arith.minimumf %[[ELEMENT]], %[[ZERO]] : f32
// CHECK:       %[[MOST:.+]] = linalg.generic
// CHECK-NEXT:  ^bb0(%[[ELEMENT2:[^:]+]]: f32
// CHECK:         arith.maximumf %[[ELEMENT2]], %[[ZERO]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[LEAST]], %[[MOST]] :
// CHECK-NEXT:  ^bb0(%[[LEAST_I:[^:]+]]: f32, %[[MOST_I:[^:]+]]: f32
// CHECK:         %[[NEGATED:.+]] = arith.negf %[[LEAST_I]] : f32
// CHECK:         %[[MAGNITUDE:.+]] = arith.maximumf %[[NEGATED]], %[[MOST_I]] : f32
// CHECK:         %[[KEPT:.+]] = arith.maximumf %[[MAGNITUDE]], %[[EPSILON]] : f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[KEPT]], %[[C127]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @symmetric_token_scale_comes_from_the_largest_magnitude(
    %x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,1],f32> {
  %int1 = torch.constant.int 1
  %y:2 = torch.operator "torch.quantized_decomposed.choose_qparams_per_token"(%x, %int1)
      : (!torch.vtensor<[2,8],f32>, !torch.int) -> (!torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>)
  return %y#0 : !torch.vtensor<[2,1],f32>
}

// -----

// CHECK-LABEL: func @asymmetric_token_scale_comes_from_the_span
// CHECK-DAG:   %[[EPSILON:.+]] = arith.constant 1.1920929E-7 : f32
// CHECK-DAG:   %[[C255:.+]] = arith.constant 2.550000e+02 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[LEAST:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x1xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: f32
// CHECK:         arith.minimumf %[[ELEMENT]], %[[ZERO]] : f32
// CHECK:       %[[MOST:.+]] = linalg.generic
// CHECK-NEXT:  ^bb0(%[[ELEMENT2:[^:]+]]: f32
// CHECK:         arith.maximumf %[[ELEMENT2]], %[[ZERO]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[LEAST]], %[[MOST]] :
// CHECK-NEXT:  ^bb0(%[[LEAST_I:[^:]+]]: f32, %[[MOST_I:[^:]+]]: f32
// CHECK:         %[[SPAN:.+]] = arith.subf %[[MOST_I]], %[[LEAST_I]] : f32
// CHECK:         %[[STEP:.+]] = arith.divf %[[SPAN]], %[[C255]] : f32
// CHECK:         %[[MAX:.+]] = arith.maximumf %[[STEP]], %[[EPSILON]] : f32
// CHECK:         linalg.yield %[[MAX]] : f32
// CHECK:       return %[[Y]] :
func.func @asymmetric_token_scale_comes_from_the_span(%x: !torch.vtensor<[2,8],f32>) -> !torch.vtensor<[2,1],f32> {
  %int1 = torch.constant.int 1
  %y:2 = torch.operator "torch.quantized_decomposed.choose_qparams_per_token_asymmetric"(%x, %int1)
      : (!torch.vtensor<[2,8],f32>, !torch.int) -> (!torch.vtensor<[2,1],f32>, !torch.vtensor<[2,1],f32>)
  return %y#0 : !torch.vtensor<[2,1],f32>
}

// -----

// CHECK-LABEL: func @unfused_conversion_is_a_cast
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[X_I]] : f32 to f16
// CHECK:         linalg.yield %[[NARROW]] : f16
// CHECK:       return %[[Y]] :
func.func @unfused_conversion_is_a_cast(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f16> {
  %int5 = torch.constant.int 5
  %y = torch.operator "torch.quantized_decomposed.convert_element_type.no_fuse"(%x, %int5)
      : (!torch.vtensor<[4],f32>, !torch.int) -> !torch.vtensor<[4],f16>
  return %y : !torch.vtensor<[4],f16>
}

// -----

func.func @range_outside_the_type(%x: !torch.vtensor<[4],f32>) {
  %float0.25 = torch.constant.float 0.25
  %int0 = torch.constant.int 0
  %int255 = torch.constant.int 255
  %int1 = torch.constant.int 1
  // expected-error @below {{the range 0 to 255 does not lie within}}
  %y = torch.quantized_decomposed.quantize_per_tensor %x, %float0.25, %int0, %int0, %int255, %int1
      : !torch.vtensor<[4],f32>, !torch.float, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4],si8>
  return
}
