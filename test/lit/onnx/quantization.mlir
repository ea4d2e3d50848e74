// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// The zero point is added after rounding. NaN gives the lowest value.
// CHECK-LABEL: func @quantize_divides_rounds_to_even_and_saturates
// CHECK-DAG:   %[[LOW:.+]] = arith.constant -1.280000e+02 :
// CHECK-DAG:   %[[HIGH:.+]] = arith.constant 1.270000e+02 :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1,
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[SCALE:[^:]+]]: f32, %[[ZERO:[^:]+]]: i32
// CHECK:         %[[STEPS:.+]] = arith.divf %[[X]], %[[SCALE]] :
// CHECK:         %[[WHOLE:.+]] = math.roundeven %[[STEPS]] :
// CHECK:         %[[POINT:.+]] = arith.sitofp %[[ZERO]] :
// CHECK:         %[[MOVED:.+]] = arith.addf %[[WHOLE]], %[[POINT]] :
// CHECK:         %[[RAISED:.+]] = arith.maxnumf %[[MOVED]], %[[LOW]] :
// CHECK:         %[[CLAMPED:.+]] = arith.minnumf %[[RAISED]], %[[HIGH]] :
// CHECK:         arith.fptosi %[[CLAMPED]] :
func.func @quantize_divides_rounds_to_even_and_saturates(%x: !torch.vtensor<[?],f32>, %scale: !torch.vtensor<[],f32>,
    %zero: !torch.vtensor<[],si8>) -> !torch.vtensor<[?],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.QuantizeLinear"(%x, %scale, %zero)
      : (!torch.vtensor<[?],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor<[?],si8>
  return %y : !torch.vtensor<[?],si8>
}

// -----

// CHECK-LABEL: func @dequantize_has_a_scale_for_each_slice_of_the_axis
// CHECK:       %[[SCALES:.+]] = tensor.expand_shape %arg1 {{.*}}into tensor<2x1xf32>
// CHECK:       linalg.generic {{.*}}affine_map<(d0, d1) -> (d0, 0)>, {{.*}}ins(%arg0, %{{.+}}, %[[SCALES]] :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: i8, %[[ZERO:[^:]+]]: i32, %[[SCALE:[^:]+]]: f32
// CHECK:         %[[WIDE:.+]] = arith.extui %[[X]] :
// CHECK:         %[[STEPS:.+]] = arith.subi %[[WIDE]], %[[ZERO]] :
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[STEPS]] :
// CHECK:         arith.mulf %[[REAL]], %[[SCALE]] :
func.func @dequantize_has_a_scale_for_each_slice_of_the_axis(%x: !torch.vtensor<[2,3],ui8>,
    %scale: !torch.vtensor<[2],f32>, %zero: !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DequantizeLinear"(%x, %scale, %zero) {torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[2,3],ui8>, !torch.vtensor<[2],f32>, !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @dequantize_has_a_scale_for_each_block
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %arg0 {{.*}}into tensor<2x2x4xi8>
// CHECK:       %[[SCALES:.+]] = tensor.expand_shape %arg1 {{.*}}into tensor<2x2x1xf32>
// CHECK:       %[[REALS:.+]] = linalg.generic {{.*}}affine_map<(d0, d1, d2) -> (d0, d1, 0)>, {{.*}}ins(%[[BLOCKS]], %[[SCALES]] :
// CHECK:         arith.mulf
// CHECK:       tensor.collapse_shape %[[REALS]] {{.*}}into tensor<2x8xf32>
func.func @dequantize_has_a_scale_for_each_block(%x: !torch.vtensor<[2,8],si8>, %scale: !torch.vtensor<[2,2],f32>)
    -> !torch.vtensor<[2,8],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DequantizeLinear"(%x, %scale) {torch.onnx.block_size = 4 : si64}
      : (!torch.vtensor<[2,8],si8>, !torch.vtensor<[2,2],f32>) -> !torch.vtensor<[2,8],f32>
  return %y : !torch.vtensor<[2,8],f32>
}

// -----

// CHECK-LABEL: func @dynamic_range_includes_zero
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK-DAG:   %[[STEPS:.+]] = arith.constant 2.550000e+02 :
// CHECK:       %[[MIN:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0 :
// CHECK:       %[[MAX:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0 :
// CHECK:       %[[LEAST:.+]] = linalg.generic {{.*}}ins(%[[MIN]] :
// CHECK:         arith.minimumf %{{.+}}, %[[ZERO]] :
// CHECK:       %[[MOST:.+]] = linalg.generic {{.*}}ins(%[[MAX]] :
// CHECK:         arith.maximumf %{{.+}}, %[[ZERO]] :
// CHECK:       %[[SCALE:.+]] = linalg.generic {{.*}}ins(%[[LEAST]], %[[MOST]] :
// CHECK:         arith.divf %{{.+}}, %[[STEPS]] :
// CHECK:       %[[POINT:.+]] = linalg.generic {{.*}}ins(%[[LEAST]], %[[SCALE]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0, %[[SCALE]],
// CHECK:       return %[[Y]], %[[SCALE]], %[[POINT]] :
func.func @dynamic_range_includes_zero(%x: !torch.vtensor<[8],f32>)
    -> (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y, %scale, %zero = torch.operator "onnx.DynamicQuantizeLinear"(%x)
      : (!torch.vtensor<[8],f32>) -> (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>)
  return %y, %scale, %zero : !torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>
}

// -----

// CHECK-LABEL: func @convolution_has_int8_operands_and_one_requantization
// CHECK-SAME:    %[[X:[a-z0-9]+]]: tensor<1x1x4x4xi8>
// CHECK-NOT:   xf32>
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]]
// CHECK:         tensor.yield %c3_i8
// CHECK-NOT:   xf32>
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw {{.*}} ins(%[[PADDED]], %{{.+}} : tensor<1x1x6x6xi8>, tensor<2x1x1x1xi8>) outs(%{{.+}} : tensor<1x2x6x6xi32>)
// CHECK-NOT:   xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]], %{{.+}} : tensor<1x2x6x6xi32>, tensor<2x1x1xi32>)
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    arith.sitofp
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    arith.maximumf
// CHECK-NEXT:    arith.minimumf
// CHECK-NEXT:    math.roundeven
// CHECK-NEXT:    arith.fptosi
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    arith.trunci
// CHECK-NEXT:    linalg.yield
// CHECK:       return %[[Y]]
func.func @convolution_has_int8_operands_and_one_requantization(%x: !torch.vtensor<[1,1,4,4],si8>) -> !torch.vtensor<[1,2,6,6],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %z = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %w = torch.vtensor.literal(dense<[[[[129]]], [[[126]]]]> : tensor<2x1x1x1xui8>) : !torch.vtensor<[2,1,1,1],ui8>
  %wz = torch.vtensor.literal(dense<128> : tensor<ui8>) : !torch.vtensor<[],ui8>
  %b = torch.vtensor.literal(dense<[7, -5]> : tensor<2xsi32>) : !torch.vtensor<[2],si32>
  %bs = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %0 = torch.operator "onnx.DequantizeLinear"(%x, %s, %z) : (!torch.vtensor<[1,1,4,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor
  %1 = torch.operator "onnx.DequantizeLinear"(%w, %s, %wz) : (!torch.vtensor<[2,1,1,1],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>) -> !torch.vtensor
  %2 = torch.operator "onnx.DequantizeLinear"(%b, %bs) : (!torch.vtensor<[2],si32>, !torch.vtensor<[],f32>) -> !torch.vtensor
  %3 = torch.operator "onnx.Conv"(%0, %1, %2) {torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]} : (!torch.vtensor, !torch.vtensor, !torch.vtensor) -> !torch.vtensor
  %4 = torch.operator "onnx.Relu"(%3) : (!torch.vtensor) -> !torch.vtensor
  %y = torch.operator "onnx.QuantizeLinear"(%4, %s, %z) : (!torch.vtensor, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor<[1,2,6,6],si8>
  return %y : !torch.vtensor<[1,2,6,6],si8>
}

// -----

// CHECK-LABEL: func @max_pool_stays_in_int8
// CHECK-NOT:   f32
// CHECK:       %[[Y:.+]] = linalg.pooling_nchw_max {{.*}} ins(%arg0
// CHECK-NEXT:  return %[[Y]]
func.func @max_pool_stays_in_int8(%x: !torch.vtensor<[1,1,4,4],si8>) -> !torch.vtensor<[1,1,3,3],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %z = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %0 = torch.operator "onnx.DequantizeLinear"(%x, %s, %z) : (!torch.vtensor<[1,1,4,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor
  %1 = torch.operator "onnx.MaxPool"(%0) {torch.onnx.kernel_shape = [2 : si64, 2 : si64]} : (!torch.vtensor) -> !torch.vtensor
  %y = torch.operator "onnx.QuantizeLinear"(%1, %s, %z) : (!torch.vtensor, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor<[1,1,3,3],si8>
  return %y : !torch.vtensor<[1,1,3,3],si8>
}

// -----

// CHECK-LABEL: func @add_is_one_op_from_bytes_to_bytes
// CHECK-NOT:   xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%arg0, %arg1 : tensor<8xi8>, tensor<8xi8>) outs(%{{.+}} : tensor<8xi8>)
// CHECK-NOT:   arith.divf
// CHECK:       return %[[Y]]
func.func @add_is_one_op_from_bytes_to_bytes(%a: !torch.vtensor<[8],ui8>, %b: !torch.vtensor<[8],ui8>) -> !torch.vtensor<[8],ui8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %t = torch.vtensor.literal(dense<0.3> : tensor<f32>) : !torch.vtensor<[],f32>
  %0 = torch.operator "onnx.DequantizeLinear"(%a, %s) : (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>) -> !torch.vtensor
  %1 = torch.operator "onnx.DequantizeLinear"(%b, %t) : (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>) -> !torch.vtensor
  %2 = torch.operator "onnx.Add"(%0, %1) : (!torch.vtensor, !torch.vtensor) -> !torch.vtensor
  %y = torch.operator "onnx.QuantizeLinear"(%2, %t) : (!torch.vtensor, !torch.vtensor<[],f32>) -> !torch.vtensor<[8],ui8>
  return %y : !torch.vtensor<[8],ui8>
}

// -----

// CHECK-LABEL: func @concat_joins_bytes
// CHECK-NOT:   xf32>
// CHECK:       %[[B:.+]] = linalg.generic {{.*}} ins(%arg1 : tensor<8xi8>) outs(%{{.+}} : tensor<8xi8>)
// CHECK:       %[[Y:.+]] = tensor.concat dim(0) %arg0, %[[B]]
// CHECK-NEXT:  return %[[Y]]
func.func @concat_joins_bytes(%a: !torch.vtensor<[8],ui8>, %b: !torch.vtensor<[8],ui8>) -> !torch.vtensor<[16],ui8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %t = torch.vtensor.literal(dense<0.3> : tensor<f32>) : !torch.vtensor<[],f32>
  %0 = torch.operator "onnx.DequantizeLinear"(%a, %s) : (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>) -> !torch.vtensor
  %1 = torch.operator "onnx.DequantizeLinear"(%b, %t) : (!torch.vtensor<[8],ui8>, !torch.vtensor<[],f32>) -> !torch.vtensor
  %2 = torch.operator "onnx.Concat"(%0, %1) {torch.onnx.axis = 0 : si64} : (!torch.vtensor, !torch.vtensor) -> !torch.vtensor
  %y = torch.operator "onnx.QuantizeLinear"(%2, %s) : (!torch.vtensor, !torch.vtensor<[],f32>) -> !torch.vtensor<[16],ui8>
  return %y : !torch.vtensor<[16],ui8>
}

// -----

// They saturate at code 126, which is 448.
// CHECK-LABEL: func @small_floats_are_not_rounded_to_integers
// CHECK-DAG:   %[[SCALE:.+]] = arith.constant 5.000000e-01 :
// CHECK:       %[[RATIO:.+]] = arith.divf %{{.+}}, %[[SCALE]] :
// CHECK-NOT:   math.roundeven
// CHECK:       arith.bitcast %[[RATIO]] : f32 to i32
// CHECK:       arith.minsi %{{.+}}, %c126_i32
func.func @small_floats_are_not_rounded_to_integers(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f8E4M3FN>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %y = torch.operator "onnx.QuantizeLinear"(%x, %scale) {torch.onnx.output_dtype = 17 : si64}
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[4],f8E4M3FN>
  return %y : !torch.vtensor<[4],f8E4M3FN>
}

// -----

func.func @scales_must_fit_the_axis(%x: !torch.vtensor<[2,3],f32>, %s: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2,3],ui8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{the parameters and the size of axis 1 differ: 2 and 3}}
  %y = torch.operator "onnx.QuantizeLinear"(%x, %s) : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[2,3],ui8>
  return %y : !torch.vtensor<[2,3],ui8>
}

// -----

func.func @zero_point_of_another_type(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  // expected-error @below {{but the zero point is}}
  %y = torch.operator "onnx.QuantizeLinear"(%x, %scale, %zero) {torch.onnx.output_dtype = 2 : si64}
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @quantize_to_a_plain_float(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  // expected-error @below {{f32 is not a quantized type}}
  %y = torch.operator "onnx.QuantizeLinear"(%x, %scale) {torch.onnx.output_dtype = 1 : si64}
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @quantize_to_strings(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  // expected-error @below {{the element type 8 is not supported}}
  %y = torch.operator "onnx.QuantizeLinear"(%x, %scale) {torch.onnx.output_dtype = 8 : si64}
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
