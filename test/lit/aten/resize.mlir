// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @axis_that_keeps_its_size_is_not_filtered
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x8x5xf32>)
// CHECK-NOT:   linalg.generic
// CHECK:       return %[[Y]]
func.func @axis_that_keeps_its_size_is_not_filtered(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,8,5],f32> {
  %int8 = torch.constant.int 8
  %int5 = torch.constant.int 5
  %list_8_5 = torch.prim.ListConstruct %int8, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.upsample_bilinear2d %x, %list_8_5, %false, %none, %none
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.bool, !torch.none, !torch.none
      -> !torch.vtensor<[1,3,8,5],f32>
  return %y : !torch.vtensor<[1,3,8,5],f32>
}

// -----

func.func @output_size_of_zero(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,0,5],f32> {
  %int0 = torch.constant.int 0
  %int5 = torch.constant.int 5
  %list_0_5 = torch.prim.ListConstruct %int0, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %none = torch.constant.none
  // expected-error @below {{the output size is not positive}}
  %y = torch.aten.upsample_nearest2d %x, %list_0_5, %none, %none
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.none, !torch.none
      -> !torch.vtensor<[1,3,0,5],f32>
  return %y : !torch.vtensor<[1,3,0,5],f32>
}
