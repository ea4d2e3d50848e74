// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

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

func.func @scales_must_fit_the_axis(%x: !torch.vtensor<[2,3],f32>, %s: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2,3],ui8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{the parameters and the size of axis 1 differ: 2 and 3}}
  %y = torch.operator "onnx.QuantizeLinear"(%x, %s) : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[2,3],ui8>
  return %y : !torch.vtensor<[2,3],ui8>
}
