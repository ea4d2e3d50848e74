// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @mean_of_a_quantized_tensor_sums_integers
// CHECK-NOT:   xf32>
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}"reduction", "reduction"]} ins(%arg0 : tensor<1x8x7x7xi8>) outs(%{{.+}} : tensor<1x8xi32>)
// CHECK:         arith.extui
// CHECK-NOT:   xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] : tensor<1x8xi32>) outs(%{{.+}} : tensor<1x8xi8>)
// CHECK-NOT:   arith.divf
// CHECK:       return %[[MEAN]]
func.func @mean_of_a_quantized_tensor_sums_integers(%x: !torch.vtensor<[1,8,7,7],ui8>) -> !torch.vtensor<[1,8],ui8> {
  %scale = torch.constant.float 0.05
  %zero = torch.constant.int 131
  %two = torch.constant.int 2
  %three = torch.constant.int 3
  %false = torch.constant.bool false
  %none = torch.constant.none
  %axes = torch.prim.ListConstruct %two, %three : (!torch.int, !torch.int) -> !torch.list<int>
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %scale, %zero : !torch.vtensor<[1,8,7,7],ui8>, !torch.float, !torch.int -> !torch.vtensor<[1,8,7,7],!torch.quint8>
  %m = torch.aten.mean.dim %q, %axes, %false, %none : !torch.vtensor<[1,8,7,7],!torch.quint8>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[1,8],!torch.quint8>
  %y = torch.aten.int_repr %m : !torch.vtensor<[1,8],!torch.quint8> -> !torch.vtensor<[1,8],ui8>
  return %y : !torch.vtensor<[1,8],ui8>
}

// -----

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

func.func @a_quantized_argument_has_no_parameters(%x: !torch.vtensor<[4],!torch.qint8>) -> !torch.vtensor<[4],!torch.qint8> {
  // expected-error @+1 {{the scale and zero point of a quantized operand are not known}}
  %y = torch.aten.relu %x : !torch.vtensor<[4],!torch.qint8> -> !torch.vtensor<[4],!torch.qint8>
  return %y : !torch.vtensor<[4],!torch.qint8>
}
