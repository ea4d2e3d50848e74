// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @each_group_multiplies_only_its_own_rows
// CHECK:       cf.assert {{.*}} "the offsets fall, or are out of range"
// CHECK:       call @grouped_matmul(
// CHECK:       func private @grouped_matmul({{.*}}torchlin.composite = "grouped_matmul"
// CHECK:       %[[Y:.+]] = scf.for
// CHECK:         linalg.matmul {{.*}} : tensor<?x16xf32>, tensor<16x8xf32>)
// CHECK:       return %[[Y]] : tensor<12x8xf32>
func.func @each_group_multiplies_only_its_own_rows(%x: !torch.vtensor<[12,16],f32>, %w: !torch.vtensor<[4,16,8],f32>, %ends: !torch.vtensor<[4],si32>)
    -> !torch.vtensor<[12,8],f32> {
  %none = torch.constant.none
  %y = torch.operator "torch.aten._grouped_mm"(%x, %w, %ends, %none, %none)
      : (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>, !torch.vtensor<[4],si32>, !torch.none, !torch.none) -> !torch.vtensor<[12,8],f32>
  return %y : !torch.vtensor<[12,8],f32>
}

// -----

func.func @a_matrix_without_offsets(%x: !torch.vtensor<[12,16],f32>, %w: !torch.vtensor<[4,16,8],f32>) {
  %none = torch.constant.none
  // expected-error @below {{it needs two batches of matrices, or a matrix and offsets}}
  %y = torch.operator "torch.aten._grouped_mm"(%x, %w, %none, %none, %none)
      : (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>, !torch.none, !torch.none, !torch.none) -> !torch.vtensor<[12,8],f32>
  return
}

// -----

// CHECK-LABEL: func @the_op_of_transformers_and_its_gradients
// CHECK:       call @grouped_matmul{{.*}} -> tensor<12x8xf32>
// CHECK:       call @grouped_matmul{{.*}} -> tensor<12x16xf32>
// CHECK:       scf.for
// CHECK:         linalg.matmul {{.*}} : tensor<16x?xf32>, tensor<?x8xf32>)
func.func @the_op_of_transformers_and_its_gradients(%x: !torch.vtensor<[12,16],f32>, %w: !torch.vtensor<[4,16,8],f32>, %ends: !torch.vtensor<[4],si32>)
    -> (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>) {
  %y = torch.operator "torch.transformers.grouped_mm_fallback"(%x, %w, %ends)
      : (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>, !torch.vtensor<[4],si32>) -> !torch.vtensor<[12,8],f32>
  %dx, %dw = torch.operator "torch.transformers.grouped_mm_fallback_backward"(%x, %w, %ends, %y)
      : (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>, !torch.vtensor<[4],si32>, !torch.vtensor<[12,8],f32>)
      -> (!torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>)
  return %dx, %dw : !torch.vtensor<[12,16],f32>, !torch.vtensor<[4,16,8],f32>
}
