// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// The offset is the bias less the zero point's share, 100 - 3 (1 + 2). The factor is 0.5 * 2 / 0.25.
// CHECK-LABEL: func @convolution_sums_bytes_in_i32
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 4.000000e+00 :
// CHECK:       %[[SUMS:.+]] = linalg.conv_1d_ncw_fcw {{.*}}ins(%arg0, {{.*}}-> tensor<1x1x4xi32>
// CHECK:       linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         %[[TOTAL:.+]] = arith.addi %{{.+}}, %c91_i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[TOTAL]] :
// CHECK:         arith.mulf %[[REAL]], %[[FACTOR]] :
// CHECK:         math.roundeven
// CHECK:         arith.addi %{{.+}}, %c-1_i32
func.func @convolution_sums_bytes_in_i32(%x: !torch.vtensor<[1,2,4],si8>) -> !torch.vtensor<[1,1,4],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %w = torch.vtensor.literal(dense<[[[1], [2]]]> : tensor<1x2x1xsi8>) : !torch.vtensor<[1,2,1],si8>
  %w_scale = torch.vtensor.literal(dense<2.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %w_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %bias = torch.vtensor.literal(dense<[100]> : tensor<1xsi32>) : !torch.vtensor<[1],si32>
  %y = torch.operator "onnx.QLinearConv"(%x, %x_scale, %x_zero, %w, %w_scale, %w_zero, %y_scale, %y_zero, %bias)
      : (!torch.vtensor<[1,2,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[1,2,1],si8>,
         !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>,
         !torch.vtensor<[1],si32>) -> !torch.vtensor<[1,1,4],si8>
  return %y : !torch.vtensor<[1,1,4],si8>
}

// -----

// CHECK-LABEL: func @integer_convolution_pads_with_its_zero_point
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0, 1] high[0, 0, 0]
// CHECK:         tensor.yield %c3_i8
// CHECK:       %[[SUMS:.+]] = linalg.conv_1d_ncw_fcw {{.*}}ins(%[[PADDED]],
// CHECK:       linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.addi %{{.+}}, %c-9_i32
func.func @integer_convolution_pads_with_its_zero_point(%x: !torch.vtensor<[1,2,4],si8>) -> !torch.vtensor<[1,1,5],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.vtensor.literal(dense<[[[1], [2]]]> : tensor<1x2x1xsi8>) : !torch.vtensor<[1,2,1],si8>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.ConvInteger"(%x, %w, %x_zero) {torch.onnx.pads = [1 : si64, 0 : si64]}
      : (!torch.vtensor<[1,2,4],si8>, !torch.vtensor<[1,2,1],si8>, !torch.vtensor<[],si8>)
      -> !torch.vtensor<[1,1,5],si32>
  return %y : !torch.vtensor<[1,1,5],si32>
}

// -----

// Its share is 3 times the sum of each column.
// CHECK-LABEL: func @integer_product_subtracts_its_zero_point_afterwards
// CHECK:       %[[SHARE:.+]] = arith.constant dense<{{\[}}[12, 18]]>
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%arg0, {{.*}}-> tensor<?x2xi32>
// CHECK:       linalg.generic {{.*}}ins(%[[SUMS]], %[[SHARE]] :
// CHECK:         arith.subi
func.func @integer_product_subtracts_its_zero_point_afterwards(%a: !torch.vtensor<[?,2],si8>)
    -> !torch.vtensor<[?,2],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<[[1, 2], [3, 4]]> : tensor<2x2xsi8>) : !torch.vtensor<[2,2],si8>
  %a_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.MatMulInteger"(%a, %b, %a_zero)
      : (!torch.vtensor<[?,2],si8>, !torch.vtensor<[2,2],si8>, !torch.vtensor<[],si8>) -> !torch.vtensor<[?,2],si32>
  return %y : !torch.vtensor<[?,2],si32>
}

// -----

// CHECK-LABEL: func @product_to_float_applies_both_scales
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 2.000000e+00 :
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%arg0, %arg1 {{.*}}-> tensor<3x5xi32>
// CHECK:       %[[REALS:.+]] = linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       linalg.generic {{.*}}ins(%[[REALS]], %arg2 :
// CHECK:         arith.addf
func.func @product_to_float_applies_both_scales(%a: !torch.vtensor<[3,4],si8>, %b: !torch.vtensor<[4,5],si8>,
    %bias: !torch.vtensor<[5],f32>) -> !torch.vtensor<[3,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_scale = torch.vtensor.literal(dense<4.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %none = torch.constant.none
  %y = torch.operator "onnx.MatMulIntegerToFloat"(%a, %b, %a_scale, %b_scale, %none, %none, %bias)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[3,4],si8>, !torch.vtensor<[4,5],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],f32>,
         !torch.none, !torch.none, !torch.vtensor<[5],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @dynamic_product_quantizes_its_left_operand
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction", "reduction"]} ins(%arg0 :
// CHECK:       %[[BYTES:.+]] = linalg.generic {{.*}}ins(%arg0, {{.*}}outs(%{{.+}} : tensor<3x4xi8>)
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "parallel", "reduction"]} ins(%[[BYTES]], %arg1 :
// CHECK-NEXT:  ^bb0(%[[A:[^:]+]]: i8, %[[B:[^:]+]]: i8
// CHECK:         arith.extui %[[A]] :
// CHECK:         arith.extsi %[[B]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUMS]], {{.*}}outs(%{{.+}} : tensor<3x5xf32>)
// CHECK:       return %[[Y]] :
func.func @dynamic_product_quantizes_its_left_operand(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[4,5],si8>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %y = torch.operator "onnx.DynamicQuantizeMatMul"(%a, %b, %b_scale) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[4,5],si8>, !torch.vtensor<[],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @quantized_product_is_rescaled_once
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 6.000000e+00 :
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%arg0, %arg1 {{.*}}-> tensor<3x5xi32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUMS]] : {{.*}}outs(%{{.+}} : tensor<3x5xi8>)
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:         math.roundeven
// CHECK:         arith.addi %{{.+}}, %c-1_i32
// CHECK:       return %[[Y]] :
func.func @quantized_product_is_rescaled_once(%a: !torch.vtensor<[3,4],si8>, %b: !torch.vtensor<[4,5],si8>)
    -> !torch.vtensor<[3,5],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %a_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %b_scale = torch.vtensor.literal(dense<3.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearMatMul"(%a, %a_scale, %a_zero, %b, %b_scale, %b_zero, %y_scale, %y_zero)
      : (!torch.vtensor<[3,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[4,5],si8>,
         !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>)
      -> !torch.vtensor<[3,5],si8>
  return %y : !torch.vtensor<[3,5],si8>
}

// -----

// CHECK-LABEL: func @gemm_without_an_output_scale_gives_floats
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 1.500000e+00 :
// CHECK:       %[[RIGHT:.+]] = linalg.transpose ins(%arg1 :
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%arg0, %[[RIGHT]] {{.*}}-> tensor<3x5xi32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       return %[[Y]] : tensor<3x5xf32>
func.func @gemm_without_an_output_scale_gives_floats(%a: !torch.vtensor<[3,4],si8>, %b: !torch.vtensor<[5,4],si8>)
    -> !torch.vtensor<[3,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %a_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %b_scale = torch.vtensor.literal(dense<3.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QGemm"(%a, %a_scale, %a_zero, %b, %b_scale, %b_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.transB = 1 : si64}
      : (!torch.vtensor<[3,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[5,4],si8>,
         !torch.vtensor<[],f32>, !torch.vtensor<[],si8>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// Four cells hold four zero points. The factor is 0.5 / 4 / 0.25.
// CHECK-LABEL: func @global_average_with_channels_last
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 5.000000e-01 :
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg0 {{.*}}outs(%{{.+}} : tensor<1x3xi32>)
// CHECK:         arith.addi %{{.+}}, %c-12_i32
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       return %{{.+}} : tensor<1x1x3xi8>
func.func @global_average_with_channels_last(%x: !torch.vtensor<[1,4,3],si8>) -> !torch.vtensor<[1,1,3],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearGlobalAveragePool"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.channels_last = 1 : si64}
      : (!torch.vtensor<[1,4,3],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[1,1,3],si8>
  return %y : !torch.vtensor<[1,1,3],si8>
}

// -----

// CHECK-LABEL: func @mean_sums_integers
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 5.000000e-01 :
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 {{.*}}outs(%{{.+}} : tensor<3xi32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.addi %{{.+}}, %c-12_i32
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       return %[[Y]] : tensor<3xi8>
func.func @mean_sums_integers(%x: !torch.vtensor<[3,4],si8>) -> !torch.vtensor<[3],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearReduceMean"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.axes = [1 : si64], torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[3,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[3],si8>
  return %y : !torch.vtensor<[3],si8>
}

// -----

// CHECK-LABEL: func @average_pool_sums_integers
// CHECK:       %[[STEPS:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         arith.addi %{{.+}}, %c-3_i32
// CHECK:         %[[SUMS:.+]] = linalg.pooling_ncw_sum {{.*}}ins(%[[STEPS]], {{.*}}-> tensor<1x3x3xi32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUMS]] :
// CHECK:         arith.addi %{{.+}}, %c-1_i32
// CHECK:       return %[[Y]] : tensor<1x3x3xi8>
func.func @average_pool_sums_integers(%x: !torch.vtensor<[1,3,4],si8>) -> !torch.vtensor<[1,3,3],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearAveragePool"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.kernel_shape = [2 : si64]}
      : (!torch.vtensor<[1,3,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[1,3,3],si8>
  return %y : !torch.vtensor<[1,3,3],si8>
}

// -----

// CHECK-LABEL: func @elements_are_dequantized_multiplied_and_quantized
// CHECK-DAG:   %[[A_SCALE:.+]] = arith.constant 5.000000e-01 :
// CHECK-DAG:   %[[B_SCALE:.+]] = arith.constant 3.000000e+00 :
// CHECK-DAG:   %[[Y_SCALE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       %[[A:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         arith.addi %{{.+}}, %c-3_i32
// CHECK:         arith.mulf %{{.+}}, %[[A_SCALE]] :
// CHECK:       %[[B:.+]] = linalg.generic {{.*}}ins(%arg1 :
// CHECK:         arith.mulf %{{.+}}, %[[B_SCALE]] :
// CHECK:       %[[PRODUCT:.+]] = linalg.generic {{.*}}ins(%[[A]], %[[B]] :
// CHECK:         arith.mulf
// CHECK:       linalg.generic {{.*}}ins(%[[PRODUCT]] :
// CHECK:         arith.divf %{{.+}}, %[[Y_SCALE]] :
func.func @elements_are_dequantized_multiplied_and_quantized(%a: !torch.vtensor<[8],si8>, %b: !torch.vtensor<[8],si8>)
    -> !torch.vtensor<[8],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %a_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %b_scale = torch.vtensor.literal(dense<3.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearMul"(%a, %a_scale, %a_zero, %b, %b_scale, %b_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[8],si8>,
         !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>)
      -> !torch.vtensor<[8],si8>
  return %y : !torch.vtensor<[8],si8>
}

// -----

// CHECK-LABEL: func @sigmoid_works_on_real_values
// CHECK-DAG:   %[[X_SCALE:.+]] = arith.constant 5.000000e-01 :
// CHECK-DAG:   %[[Y_SCALE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       arith.addi %{{.+}}, %c-3_i32
// CHECK:       arith.mulf %{{.+}}, %[[X_SCALE]] :
// CHECK:       math.exp
// CHECK:       arith.divf %{{.+}}, %[[Y_SCALE]] :
// CHECK:       return %{{.+}} : tensor<8xi8>
func.func @sigmoid_works_on_real_values(%x: !torch.vtensor<[8],si8>) -> !torch.vtensor<[8],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearSigmoid"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[8],si8>
  return %y : !torch.vtensor<[8],si8>
}

// -----

// CHECK-LABEL: func @leaky_relu_takes_its_alpha
// CHECK-DAG:   %[[X_SCALE:.+]] = arith.constant 5.000000e-01 :
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 1.250000e-01 :
// CHECK-DAG:   %[[Y_SCALE:.+]] = arith.constant 2.500000e-01 :
// CHECK:       arith.mulf %{{.+}}, %[[X_SCALE]] :
// CHECK:       %[[LEAK:.+]] = arith.mulf %[[X:[a-z0-9_]+]], %[[ALPHA]] :
// CHECK:       arith.select %{{.+}}, %[[X]], %[[LEAK]] :
// CHECK:       arith.divf %{{.+}}, %[[Y_SCALE]] :
func.func @leaky_relu_takes_its_alpha(%x: !torch.vtensor<[8],si8>) -> !torch.vtensor<[8],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearLeakyRelu"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.alpha = 0.125 : f32}
      : (!torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[8],si8>
  return %y : !torch.vtensor<[8],si8>
}

// -----

// CHECK-LABEL: func @softmax_follows_its_own_opset
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %arg0 {{\[}}[0], [1, 2]]
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[ROWS]] :
// CHECK:         math.exp
// CHECK:       %[[Y:.+]] = tensor.expand_shape {{.*}}into tensor<2x3x4xi8>
// CHECK:       return %[[Y]] :
func.func @softmax_follows_its_own_opset(%x: !torch.vtensor<[2,3,4],si8>) -> !torch.vtensor<[2,3,4],si8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %x_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %x_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearSoftmax"(%x, %x_scale, %x_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.opset = 11 : si64, torch.onnx.axis = 1 : si64}
      : (!torch.vtensor<[2,3,4],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[2,3,4],si8>
  return %y : !torch.vtensor<[2,3,4],si8>
}

// -----

// CHECK-LABEL: func @where_rescales_only_what_differs
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 2.000000e+00 :
// CHECK:       %[[B:.+]] = linalg.generic {{.*}}ins(%arg2 :
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1, %[[B]] :
// CHECK:         arith.select {{.*}}: i8
func.func @where_rescales_only_what_differs(%condition: !torch.vtensor<[8],i1>, %a: !torch.vtensor<[8],si8>,
    %b: !torch.vtensor<[8],si8>) -> !torch.vtensor<[8],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %a_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %b_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearWhere"(%condition, %a, %a_scale, %a_zero, %b, %b_scale, %b_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[8],i1>, !torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>,
         !torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>) -> !torch.vtensor<[8],si8>
  return %y : !torch.vtensor<[8],si8>
}

// -----

// CHECK-LABEL: func @concat_rescales_only_what_differs
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 5.000000e-01 :
// CHECK:       %[[B:.+]] = linalg.generic {{.*}}ins(%arg1 :
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       %[[Y:.+]] = tensor.concat dim(0) %arg0, %[[B]] :
// CHECK:       return %[[Y]] :
func.func @concat_rescales_only_what_differs(%a: !torch.vtensor<[8],si8>, %b: !torch.vtensor<[8],si8>)
    -> !torch.vtensor<[16],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %s = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %t = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %z = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearConcat"(%s, %z, %a, %s, %z, %b, %t, %z)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[8],si8>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],si8>, !torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>)
      -> !torch.vtensor<[16],si8>
  return %y : !torch.vtensor<[16],si8>
}

// -----

// Each factor is the operand's scale over the result's. The offset is -3 * 2.
// CHECK-LABEL: func @sum_is_one_op_from_bytes_to_bytes
// CHECK-DAG:   %[[A_FACTOR:.+]] = arith.constant 2.000000e+00 :
// CHECK-DAG:   %[[B_FACTOR:.+]] = arith.constant 1.200000e+01 :
// CHECK-DAG:   %[[OFFSET:.+]] = arith.constant -6.000000e+00 :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0, %arg1 : {{.*}}outs(%{{.+}} : tensor<8xi8>)
// CHECK:         %[[A:.+]] = arith.mulf %{{.+}}, %[[A_FACTOR]] :
// CHECK:         %[[B:.+]] = arith.mulf %{{.+}}, %[[B_FACTOR]] :
// CHECK:         %[[SUM:.+]] = arith.addf %[[A]], %[[B]] :
// CHECK:         arith.addf %[[SUM]], %[[OFFSET]] :
// CHECK:         arith.addi %{{.+}}, %c-1_i32
// CHECK:       return %[[Y]] :
func.func @sum_is_one_op_from_bytes_to_bytes(%a: !torch.vtensor<[8],si8>, %b: !torch.vtensor<[8],si8>)
    -> !torch.vtensor<[8],si8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a_scale = torch.vtensor.literal(dense<0.5> : tensor<f32>) : !torch.vtensor<[],f32>
  %a_zero = torch.vtensor.literal(dense<3> : tensor<si8>) : !torch.vtensor<[],si8>
  %b_scale = torch.vtensor.literal(dense<3.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %b_zero = torch.vtensor.literal(dense<0> : tensor<si8>) : !torch.vtensor<[],si8>
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  %y = torch.operator "onnx.QLinearAdd"(%a, %a_scale, %a_zero, %b, %b_scale, %b_zero, %y_scale, %y_zero)
      {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[8],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[8],si8>,
         !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>)
      -> !torch.vtensor<[8],si8>
  return %y : !torch.vtensor<[8],si8>
}

// -----

func.func @integer_product_of_wide_operands(%a: !torch.vtensor<[3,4],si32>, %b: !torch.vtensor<[4,5],si32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the operands must be int8 or uint8}}
  %y = torch.operator "onnx.MatMulInteger"(%a, %b)
      : (!torch.vtensor<[3,4],si32>, !torch.vtensor<[4,5],si32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @integer_product_of_a_scalar(%a: !torch.vtensor<[],si8>, %b: !torch.vtensor<[4,5],si8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a matrix product needs operands of rank 1 or more}}
  %y = torch.operator "onnx.MatMulInteger"(%a, %b)
      : (!torch.vtensor<[],si8>, !torch.vtensor<[4,5],si8>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @zero_point_along_the_summed_axis(%a: !torch.vtensor<[3,4],si8>, %b: !torch.vtensor<[4,5],si8>,
    %zero: !torch.vtensor<[3,4],si8>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a zero point varies along the axis that is summed}}
  %y = torch.operator "onnx.MatMulInteger"(%a, %b, %zero)
      : (!torch.vtensor<[3,4],si8>, !torch.vtensor<[4,5],si8>, !torch.vtensor<[3,4],si8>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @concat_without_parameters(%a: !torch.vtensor<[8],si8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y_scale = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %y_zero = torch.vtensor.literal(dense<-1> : tensor<si8>) : !torch.vtensor<[],si8>
  // expected-error @below {{each input needs a scale and a zero point}}
  %y = torch.operator "onnx.QLinearConcat"(%y_scale, %y_zero, %a)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[8],si8>) -> !torch.vtensor
  return %y : !torch.vtensor
}
