// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @small_integers_are_packed_in_pairs
// CHECK:       %[[BYTES:.+]] = arith.constant dense<{{.*}}[16, 50]{{.*}}[84, 118]{{.*}}> : tensor<1x2x2xi8>
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} ins(%[[BYTES]],
// CHECK:         arith.shrsi
// CHECK:         arith.mulf
// CHECK:       tensor.collapse_shape %[[WEIGHTS]] {{.*}} into tensor<1x8xf32>
func.func @small_integers_are_packed_in_pairs(%scale: !torch.vtensor<[1,2],f32>) -> !torch.vtensor<[1,8],f32> {
  %numbers = torch.vtensor.literal(dense<[[-4, -3, -2, -1, 0, 1, 2, 3]]> : tensor<1x8xsi8>) : !torch.vtensor<[1,8],si8>
  %int1 = torch.constant.int 1
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %block = torch.prim.ListConstruct %int1, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.operator "torch.torchao.dequantize_affine"(%numbers, %block, %scale, %none)
      : (!torch.vtensor<[1,8],si8>, !torch.list<int>, !torch.vtensor<[1,2],f32>, !torch.none) -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}

// -----

// CHECK-LABEL: func @offsets_meet_the_totals_of_the_groups
// CHECK:       linalg.matmul {{.*}} : tensor<3x64xf32>, tensor<64x32xf32>)
// CHECK:       linalg.matmul {{.*}} : tensor<3x2xf32>, tensor<2x32xf32>)
func.func @offsets_meet_the_totals_of_the_groups(%x: !torch.vtensor<[3,64],f32>, %w: !torch.vtensor<[32,32],ui8>, %p: !torch.vtensor<[2,32,2],f32>)
    -> !torch.vtensor<[3,32],f32> {
  %int32 = torch.constant.int 32
  %true = torch.constant.bool true
  %y = torch.operator "torch.aten._weight_int4pack_mm_for_cpu"(%x, %w, %int32, %p, %int32, %true)
      : (!torch.vtensor<[3,64],f32>, !torch.vtensor<[32,32],ui8>, !torch.int, !torch.vtensor<[2,32,2],f32>, !torch.int, !torch.bool) -> !torch.vtensor<[3,32],f32>
  return %y : !torch.vtensor<[3,32],f32>
}

// -----

func.func @packed_by_an_unknown_cpu(%x: !torch.vtensor<[3,64],f32>, %w: !torch.vtensor<[32,32],ui8>, %p: !torch.vtensor<[2,32,2],f32>) {
  %int32 = torch.constant.int 32
  // expected-error @below {{the order of its weights depends on the CPU that packed them}}
  %y = torch.operator "torch.aten._weight_int4pack_mm_for_cpu"(%x, %w, %int32, %p)
      : (!torch.vtensor<[3,64],f32>, !torch.vtensor<[32,32],ui8>, !torch.int, !torch.vtensor<[2,32,2],f32>) -> !torch.vtensor<[3,32],f32>
  return
}
