// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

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

// CHECK-LABEL: func @transpose_moves_only_the_integers
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xi8>
// CHECK-NOT:   f32
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[X]] : tensor<?x3xi8>) outs({{.*}} : tensor<3x?xi8>) permutation = [1, 0]
// CHECK:       return %[[TRANSPOSED]] :
func.func @transpose_moves_only_the_integers(%x: !torch.vtensor<[?,3],ui8>) -> !torch.vtensor<[3,?],ui8> {
  %float0.25 = torch.constant.float 0.25
  %int3 = torch.constant.int 3
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %float0.25, %int3
      : !torch.vtensor<[?,3],ui8>, !torch.float, !torch.int -> !torch.vtensor<[?,3],!torch.quint8>
  %t = torch.aten.t %q : !torch.vtensor<[?,3],!torch.quint8> -> !torch.vtensor<[3,?],!torch.quint8>
  %y = torch.aten.int_repr %t : !torch.vtensor<[3,?],!torch.quint8> -> !torch.vtensor<[3,?],ui8>
  return %y : !torch.vtensor<[3,?],ui8>
}

// -----

// CHECK-LABEL: func @product_is_summed_in_i32
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3xi8>, %[[B:[^:]+]]: tensor<3x4xi8>
// CHECK-DAG:   %[[EIGHTH:.+]] = arith.constant 1.250000e-01 : f32
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%[[A]], %[[B]] : tensor<2x3xi8>, tensor<3x4xi8>) outs({{.*}} : tensor<2x4xi32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[SUMS_I]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[EIGHTH]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @product_is_summed_in_i32(
    %a: !torch.vtensor<[2,3],si8>, %b: !torch.vtensor<[3,4],si8>) -> !torch.vtensor<[2,4],f32> {
  %float0.25 = torch.constant.float 0.25
  %int0 = torch.constant.int 0
  %float0.5 = torch.constant.float 0.5
  %qa = torch.aten._make_per_tensor_quantized_tensor %a, %float0.25, %int0
      : !torch.vtensor<[2,3],si8>, !torch.float, !torch.int -> !torch.vtensor<[2,3],!torch.qint8>
  %qb = torch.aten._make_per_tensor_quantized_tensor %b, %float0.5, %int0
      : !torch.vtensor<[3,4],si8>, !torch.float, !torch.int -> !torch.vtensor<[3,4],!torch.qint8>
  %q = torch.aten.mm %qa, %qb
      : !torch.vtensor<[2,3],!torch.qint8>, !torch.vtensor<[3,4],!torch.qint8> -> !torch.vtensor<[2,4],!torch.qint32>
  %y = torch.aten.dequantize.self %q : !torch.vtensor<[2,4],!torch.qint32> -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

func.func @a_quantized_argument_has_no_parameters(%x: !torch.vtensor<[4],!torch.qint8>) -> !torch.vtensor<[4],!torch.qint8> {
  // expected-error @+1 {{the scale and zero point of a quantized operand are not known}}
  %y = torch.aten.relu %x : !torch.vtensor<[4],!torch.qint8> -> !torch.vtensor<[4],!torch.qint8>
  return %y : !torch.vtensor<[4],!torch.qint8>
}

// -----

func.func @op_that_would_need_new_parameters(%x: !torch.vtensor<[4],si8>) {
  %float0.25 = torch.constant.float 0.25
  %int0 = torch.constant.int 0
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %float0.25, %int0
      : !torch.vtensor<[4],si8>, !torch.float, !torch.int -> !torch.vtensor<[4],!torch.qint8>
  // expected-error @below {{this op is not supported on quantized tensors}}
  %y = torch.aten.exp %q : !torch.vtensor<[4],!torch.qint8> -> !torch.vtensor<[4],!torch.qint8>
  return
}

// -----

func.func @op_that_mixes_channels(
    %x: !torch.vtensor<[3,4],si8>, %scales: !torch.vtensor<[3],f32>, %zeros: !torch.vtensor<[3],si64>) {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %q = torch.aten._make_per_channel_quantized_tensor %x, %scales, %zeros, %int0
      : !torch.vtensor<[3,4],si8>, !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>, !torch.int
      -> !torch.vtensor<[3,4],!torch.qint8>
  // expected-error @below {{this op is not supported on tensors that are quantized per channel}}
  %y = torch.aten.mean %q, %none : !torch.vtensor<[3,4],!torch.qint8>, !torch.none -> !torch.vtensor<[],!torch.qint8>
  return
}

// -----

func.func @float_bias_of_a_quantized_convolution(%x: !torch.vtensor<[1,1,4],si8>, %bias: !torch.vtensor<[1],f32>) {
  %float0.25 = torch.constant.float 0.25
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %float0.25, %int0
      : !torch.vtensor<[1,1,4],si8>, !torch.float, !torch.int -> !torch.vtensor<[1,1,4],!torch.qint8>
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the bias of a quantized convolution must be si32}}
  %y = torch.aten.convolution %q, %q, %bias, %list_1, %list_0, %list_1, %false, %list_0, %int1
      : !torch.vtensor<[1,1,4],!torch.qint8>, !torch.vtensor<[1,1,4],!torch.qint8>, !torch.vtensor<[1],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,1,1],!torch.qint32>
  return
}
