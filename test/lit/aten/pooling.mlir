// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @unused_indices_cost_nothing
// CHECK:       %[[MAX:.+]] = linalg.pooling_nchw_max
// CHECK-NEXT:  return %[[MAX]]
func.func @unused_indices_cost_nothing(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %y, %indices = torch.aten.max_pool2d_with_indices %x, %list_2_2, %list_2_2, %list_0_0, %list_1_1, %false
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool
      -> !torch.vtensor<[1,3,4,4],f32>, !torch.vtensor<[1,3,4,4],si64>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}

// -----

// CHECK-LABEL: func @half_average_sums_in_f32
// CHECK:       %[[SUMS:.+]] = linalg.pooling_nchw_sum {{.*}} -> tensor<1x3x4x4xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.truncf
// CHECK:       return %[[MEAN]]
func.func @half_average_sums_in_f32(%x: !torch.vtensor<[1,3,8,8],f16>) -> !torch.vtensor<[1,3,4,4],f16> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.avg_pool2d %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %none
      : !torch.vtensor<[1,3,8,8],f16>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[1,3,4,4],f16>
  return %y : !torch.vtensor<[1,3,4,4],f16>
}

// -----

// CHECK-LABEL: func @even_adaptive_pool_is_a_plain_pool
// CHECK:       linalg.pooling_nchw_sum {{.*}} strides = dense<[4, 2]>
func.func @even_adaptive_pool_is_a_plain_pool(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,2,4],f32> {
  %int2 = torch.constant.int 2
  %int4 = torch.constant.int 4
  %list_2_4 = torch.prim.ListConstruct %int2, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool2d %x, %list_2_4
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>
      -> !torch.vtensor<[1,3,2,4],f32>
  return %y : !torch.vtensor<[1,3,2,4],f32>
}

// -----

func.func @divisor_of_zero(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,4,4],f32> {
  %int2 = torch.constant.int 2
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  // expected-error @below {{the divisor is 0}}
  %y = torch.aten.avg_pool2d %x, %list_2_2, %list_2_2, %list_0_0, %false, %true, %int0
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.bool, !torch.int
      -> !torch.vtensor<[1,3,4,4],f32>
  return %y : !torch.vtensor<[1,3,4,4],f32>
}
