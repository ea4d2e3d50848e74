// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s

// Weights that are an input are neither copied nor transposed beforehand.
// CHECK-LABEL: // many_rows:
// CHECK-NEXT:  matmul output_0:f32[512,256] <- input_0, input_1 fma 6x16 mc={{[0-9]+}} nc={{[0-9]+}} kc=256 packs B
// CHECK-NEXT:  weights:
func.func @many_rows(%x: !torch.vtensor<[512,1024],f32>, %w: !torch.vtensor<[256,1024],f32>) -> !torch.vtensor<[512,256],f32> {
  %none = torch.constant.none
  %y = torch.aten.linear %x, %w, %none : !torch.vtensor<[512,1024],f32>, !torch.vtensor<[256,1024],f32>, !torch.none -> !torch.vtensor<[512,256],f32>
  return %y : !torch.vtensor<[512,256],f32>
}

// -----

// CHECK-LABEL: // one_row_by_rows:
// CHECK-NEXT:  matmul output_0:f32[1,256] <- input_0, input_1 B in place gemv 8 streams 4 tasks
// CHECK-NEXT:  weights:
func.func @one_row_by_rows(%x: !torch.vtensor<[1,1024],f32>, %w: !torch.vtensor<[256,1024],f32>) -> !torch.vtensor<[1,256],f32> {
  %none = torch.constant.none
  %y = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1024],f32>, !torch.vtensor<[256,1024],f32>, !torch.none -> !torch.vtensor<[1,256],f32>
  return %y : !torch.vtensor<[1,256],f32>
}

// -----

// CHECK-LABEL: // one_row_by_columns:
// CHECK-NEXT:  matmul [[PARTS:t[0-9]+]]:f32[8,1,1,256] <- input_0, input_1 B in place split-K 8 tasks
// CHECK-NEXT:  reduce output_0:f32[1,256] <- [[PARTS]]
// CHECK-NEXT:  weights:
func.func @one_row_by_columns(%x: !torch.vtensor<[1,1024],f32>, %w: !torch.vtensor<[1024,256],f32>) -> !torch.vtensor<[1,256],f32> {
  %y = torch.aten.mm %x, %w : !torch.vtensor<[1,1024],f32>, !torch.vtensor<[1024,256],f32> -> !torch.vtensor<[1,256],f32>
  return %y : !torch.vtensor<[1,256],f32>
}

// -----

// No matrix of scores is stored.
// CHECK-LABEL: // attention_gradient:
// CHECK-NEXT:  reduce t1:f32[1,4,200,1]
// CHECK-NEXT:  attention_gradient {{.*}} fma 6x16 8 tasks + mul, sub
// CHECK-NOT:   200,200
!t = !torch.vtensor<[1,4,200,32],f32>
func.func @attention_gradient(%g: !t, %q: !t, %k: !t, %v: !t, %y: !t, %totals: !torch.vtensor<[1,4,200],f32>) -> (!t, !t, !t) {
  %none = torch.constant.none
  %zero = torch.constant.float 0.0
  %false = torch.constant.bool false
  %r:3 = torch.operator "torch.aten._scaled_dot_product_flash_attention_for_cpu_backward"(%g, %q, %k, %v, %y, %totals, %zero, %false, %none, %none)
      : (!t, !t, !t, !t, !t, !torch.vtensor<[1,4,200],f32>, !torch.float, !torch.bool, !torch.none, !torch.none) -> (!t, !t, !t)
  return %r#0, %r#1, %r#2 : !t, !t, !t
}
