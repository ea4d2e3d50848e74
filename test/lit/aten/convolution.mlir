// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @bias_follows_the_named_op
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw {{.*}} -> tensor<?x4x8x8xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.addf
// CHECK:       return %[[Y]]
func.func @bias_follows_the_named_op(%x: !torch.vtensor<[?,3,8,8],f32>, %w: !torch.vtensor<[4,3,3,3],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4,8,8],f32> {
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %b, %list_1_1, %list_1_1, %list_1_1, %int1
      : !torch.vtensor<[?,3,8,8],f32>, !torch.vtensor<[4,3,3,3],f32>, !torch.vtensor<[4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[?,4,8,8],f32>
  return %y : !torch.vtensor<[?,4,8,8],f32>
}

// -----

func.func @filters_that_do_not_fill_the_groups(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[4,1,3,3],f32>) -> !torch.vtensor<[1,4,8,8],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %int3 = torch.constant.int 3
  // expected-error @below {{whole groups and the filters differ}}
  %y = torch.aten.conv2d %x, %w, %none, %list_1_1, %list_1_1, %list_1_1, %int3
      : !torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[4,1,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,8,8],f32>
  return %y : !torch.vtensor<[1,4,8,8],f32>
}
