// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @half_attention_keeps_its_scores_in_f32
// CHECK:       %[[KEYS:.+]] = linalg.transpose ins(%arg0
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%arg0, %[[KEYS]] {{.*}} -> tensor<2x5x5xf32>
// CHECK:       linalg.generic {{.*}} ins(%[[SCORES]]
// CHECK:         math.exp {{.*}} : f32
// CHECK:       linalg.batch_matmul ins(%{{.+}}, %arg0 : tensor<2x5x5xf32>, tensor<2x5x4xf16>)
func.func @half_attention_keeps_its_scores_in_f32(%x: !torch.vtensor<[2,5,4],f16>) -> !torch.vtensor<[2,5,4],f16> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,5,4],f16>
  return %y : !torch.vtensor<[2,5,4],f16>
}

// -----

func.func @dropout(%x: !torch.vtensor<[2,5,4],f32>) -> !torch.vtensor<[2,5,4],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.5
  // expected-error @below {{attention with dropout is not supported}}
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,5,4],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,5,4],f32>
  return %y : !torch.vtensor<[2,5,4],f32>
}
