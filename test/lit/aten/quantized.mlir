// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @quantize_scales_rounds_and_saturates
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[C255:.+]] = arith.constant 2.550000e+02 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[FOUR]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[SCALED]] : f32
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[ROUNDED]], %[[THREE]] : f32
// CHECK:         %[[RAISED:.+]] = arith.maxnumf %[[SHIFTED]], %[[ZERO]] : f32
// CHECK:         %[[CLAMPED:.+]] = arith.minnumf %[[RAISED]], %[[C255]] : f32
// CHECK:         %[[WHOLE:.+]] = arith.fptosi %[[CLAMPED]] : f32 to i32
// CHECK:         %[[NARROW:.+]] = arith.trunci %[[WHOLE]] : i32 to i8
// CHECK:         linalg.yield %[[NARROW]] : i8
// CHECK:       return %[[Y]] :
func.func @quantize_scales_rounds_and_saturates(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],ui8> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %int13 = torch.constant.int 13
  %q = torch.aten.quantize_per_tensor %x, %float0.25, %int3, %int13
      : !torch.vtensor<[?],f32>, !torch.float, !torch.int, !torch.int -> !torch.vtensor<[?],!torch.quint8>
  %y = torch.aten.int_repr %q : !torch.vtensor<[?],!torch.quint8> -> !torch.vtensor<[?],ui8>
  return %y : !torch.vtensor<[?],ui8>
}

// -----

// CHECK-LABEL: func @each_channel_has_its_scale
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
func.func @each_channel_has_its_scale(
    %x: !torch.vtensor<[3,4],f32>, %scales: !torch.vtensor<[3],f32>, %zeros: !torch.vtensor<[3],si64>)
    -> !torch.vtensor<[3,4],si8> {
  %int0 = torch.constant.int 0
  %int12 = torch.constant.int 12
  %q = torch.aten.quantize_per_channel %x, %scales, %zeros, %int0, %int12
      : !torch.vtensor<[3,4],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.int
      -> !torch.vtensor<[3,4],!torch.qint8>
  %y = torch.aten.int_repr %q : !torch.vtensor<[3,4],!torch.qint8> -> !torch.vtensor<[3,4],si8>
  return %y : !torch.vtensor<[3,4],si8>
}

// -----

// CHECK-LABEL: func @dequantize_subtracts_the_zero_point_first
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi8>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[MINUS_THREE:.+]] = arith.constant -3 : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8
// CHECK:         %[[WIDE:.+]] = arith.extui %[[X_I]] : i8 to i32
// CHECK:         %[[STEPS:.+]] = arith.addi %[[WIDE]], %[[MINUS_THREE]] : i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[STEPS]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[QUARTER]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @dequantize_subtracts_the_zero_point_first(%x: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %float0.25, %int3
      : !torch.vtensor<[4],ui8>, !torch.float, !torch.int -> !torch.vtensor<[4],!torch.quint8>
  %y = torch.aten.dequantize.self %q : !torch.vtensor<[4],!torch.quint8> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @parameters_are_read_back
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f64
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : i64
// CHECK:       return %[[QUARTER]], %[[THREE]] :
func.func @parameters_are_read_back(%x: !torch.vtensor<[4],ui8>) -> (!torch.float, !torch.int) {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %float0.25, %int3
      : !torch.vtensor<[4],ui8>, !torch.float, !torch.int -> !torch.vtensor<[4],!torch.quint8>
  %scale = torch.operator "torch.aten.q_scale"(%q) : (!torch.vtensor<[4],!torch.quint8>) -> !torch.float
  %zero = torch.operator "torch.aten.q_zero_point"(%q) : (!torch.vtensor<[4],!torch.quint8>) -> !torch.int
  return %scale, %zero : !torch.float, !torch.int
}

// -----

// CHECK-LABEL: func @fake_quantization_clamps_to_its_range
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK-DAG:   %[[MINUS_THREE:.+]] = arith.constant -3 : i32
// CHECK-DAG:   %[[C15:.+]] = arith.constant 1.500000e+01 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK:       %[[INTS:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[FOUR]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[SCALED]] : f32
// CHECK:         %[[SHIFTED:.+]] = arith.addf %[[ROUNDED]], %[[THREE]] : f32
// CHECK:         %[[RAISED:.+]] = arith.maxnumf %[[SHIFTED]], %[[ZERO]] : f32
// CHECK:         arith.minnumf %[[RAISED]], %[[C15]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[INTS]] :
// CHECK-NEXT:  ^bb0(%[[INTS_I:[^:]+]]: i8
// CHECK:         %[[WIDE:.+]] = arith.extsi %[[INTS_I]] : i8 to i32
// CHECK:         %[[STEPS:.+]] = arith.addi %[[WIDE]], %[[MINUS_THREE]] : i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[STEPS]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[QUARTER]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @fake_quantization_clamps_to_its_range(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %int15 = torch.constant.int 15
  %y = torch.aten.fake_quantize_per_tensor_affine %x, %float0.25, %int3, %int0, %int15
      : !torch.vtensor<[4],f32>, !torch.float, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @mask_tells_what_was_not_clamped
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3xf32>, %[[SCALES:[^:]+]]: tensor<3xf32>, %[[ZEROS:[^:]+]]: tensor<3xi32>
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7.000000e+00 : f32
// CHECK-DAG:   %[[MINUS_EIGHT:.+]] = arith.constant -8.000000e+00 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[INVERSES:.+]] = linalg.generic {{.*}} ins(%[[SCALES]] :
// CHECK-NEXT:  ^bb0(%[[SCALES_I:[^:]+]]: f32
// CHECK:         arith.divf %[[ONE]], %[[SCALES_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[X]], %[[INVERSES]], %[[ZEROS]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[INVERSES_I:[^:]+]]: f32, %[[ZEROS_I:[^:]+]]: i32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[INVERSES_I]] : f32
// CHECK:         %[[ROUNDED:.+]] = math.roundeven %[[SCALED]] : f32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[ZEROS_I]] : i32 to f32
// CHECK:         %[[STEPS:.+]] = arith.addf %[[ROUNDED]], %[[REAL]] : f32
// CHECK:         %[[ABOVE:.+]] = arith.cmpf oge, %[[STEPS]], %[[MINUS_EIGHT]] : f32
// CHECK:         %[[BELOW:.+]] = arith.cmpf ole, %[[STEPS]], %[[SEVEN]] : f32
// CHECK:         %[[BOTH:.+]] = arith.andi %[[ABOVE]], %[[BELOW]] : i1
// CHECK:         linalg.yield %[[BOTH]] : i1
// CHECK:       return %[[Y]] :
func.func @mask_tells_what_was_not_clamped(
    %x: !torch.vtensor<[2,3],f32>, %scales: !torch.vtensor<[3],f32>, %zeros: !torch.vtensor<[3],si32>)
    -> !torch.vtensor<[2,3],i1> {
  %int1 = torch.constant.int 1
  %int-8 = torch.constant.int -8
  %int7 = torch.constant.int 7
  %y:2 = torch.aten.fake_quantize_per_channel_affine_cachemask %x, %scales, %zeros, %int1, %int-8, %int7
      : !torch.vtensor<[2,3],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],si32>, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],i1>
  return %y#1 : !torch.vtensor<[2,3],i1>
}

// -----

// CHECK-LABEL: func @int_mm_sums_bytes_in_i32
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3xi8>, %[[B:[^:]+]]: tensor<3x4xi8>
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[A]], %[[B]] : tensor<2x3xi8>, tensor<3x4xi8>) outs({{.*}} : tensor<2x4xi32>)
// CHECK:       return %[[PRODUCT]] :
func.func @int_mm_sums_bytes_in_i32(
    %a: !torch.vtensor<[2,3],si8>, %b: !torch.vtensor<[3,4],si8>) -> !torch.vtensor<[2,4],si32> {
  %y = torch.aten._int_mm %a, %b : !torch.vtensor<[2,3],si8>, !torch.vtensor<[3,4],si8> -> !torch.vtensor<[2,4],si32>
  return %y : !torch.vtensor<[2,4],si32>
}

// -----

// CHECK-LABEL: func @packed_weights_are_scaled_after_the_sum
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3xf32>, %[[W:[^:]+]]: tensor<4x3xi8>, %[[SCALES:[^:]+]]: tensor<4xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[W]] : {{.*}}) outs({{.*}} : tensor<3x4xi8>) permutation = [1, 0]
// CHECK:       %[[REALS:.+]] = linalg.generic {{.*}} ins(%[[TRANSPOSED]] :
// CHECK-NEXT:  ^bb0(%[[TRANSPOSED_I:[^:]+]]: i8
// CHECK:         arith.sitofp %[[TRANSPOSED_I]] : i8 to f32
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%[[X]], %[[REALS]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[SUMS]], %[[SCALES]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32, %[[SCALES_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[SUMS_I]], %[[SCALES_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @packed_weights_are_scaled_after_the_sum(
    %x: !torch.vtensor<[2,3],f32>, %w: !torch.vtensor<[4,3],si8>, %scales: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %y = torch.operator "torch.aten._weight_int8pack_mm"(%x, %w, %scales)
      : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[4,3],si8>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

func.func @fake_quantization_that_is_off(
    %x: !torch.vtensor<[4],f32>, %scale: !torch.vtensor<[1],f32>, %zero: !torch.vtensor<[1],si32>) {
  %int0 = torch.constant.int 0
  %int255 = torch.constant.int 255
  %off = torch.vtensor.literal(dense<0> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{fake quantization that is switched off is not supported}}
  %y:2 = torch.aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams %x, %scale, %zero, %off, %int0, %int255
      : !torch.vtensor<[4],f32>, !torch.vtensor<[1],f32>, !torch.vtensor<[1],si32>, !torch.vtensor<[1],si64>, !torch.int, !torch.int
      -> !torch.vtensor<[4],f32>, !torch.vtensor<[4],i1>
  return
}

// -----

func.func @scales_for_another_axis(
    %x: !torch.vtensor<[3,4],f32>, %scales: !torch.vtensor<[3],f32>, %zeros: !torch.vtensor<[3],si64>) {
  %int1 = torch.constant.int 1
  %int12 = torch.constant.int 12
  // expected-error @below {{the parameters and the size of axis 1 differ}}
  %y = torch.aten.quantize_per_channel %x, %scales, %zeros, %int1, %int12
      : !torch.vtensor<[3,4],f32>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.int
      -> !torch.vtensor<[3,4],!torch.qint8>
  return
}
