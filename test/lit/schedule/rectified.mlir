// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon print-plan' --split-input-file | FileCheck %s --check-prefix=NEON

// With few rows, a kernel of its own lists the elements that are not 0.
// CHECK-LABEL: // after_a_relu:
// CHECK-NEXT:  elementwise t1
// CHECK-NEXT:  nonzeros t2:{{.*}} <- t1
// CHECK-NEXT:  matmul output_0:f32[64,192] <- t1, t2, packed {{.*}} skips zeros 1x96
// NEON-LABEL: // after_a_relu:
// NEON-NEXT:  elementwise t1
// NEON-NEXT:  matmul output_0:f32[64,192] <- t1, packed {{.*}} fma
func.func @after_a_relu(%x: !torch.vtensor<[64,128],f32>) -> !torch.vtensor<[64,192],f32> {
  %w = torch.vtensor.literal(dense<0.5> : tensor<128x192xf32>) : !torch.vtensor<[128,192],f32>
  %r = torch.aten.relu %x : !torch.vtensor<[64,128],f32> -> !torch.vtensor<[64,128],f32>
  %y = torch.aten.mm %r, %w : !torch.vtensor<[64,128],f32>, !torch.vtensor<[128,192],f32> -> !torch.vtensor<[64,192],f32>
  return %y : !torch.vtensor<[64,192],f32>
}

// -----

// The two tensors of 96 channels are never stored.
// CHECK-LABEL: // inverted_residual:
// CHECK-NEXT:  copy t1
// CHECK-NEXT:  depthwise t2:f32[1,24,112,112] <- t1, {{.*}} gemm before gemm after
// CHECK-NEXT:  copy output_0
func.func @inverted_residual(%x: !torch.vtensor<[1,16,112,112],f32>)
    -> !torch.vtensor<[1,24,112,112],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %u = torch.vtensor.literal(dense<0.5> : tensor<96x16x1x1xf32>) : !torch.vtensor<[96,16,1,1],f32>
  %w = torch.vtensor.literal(dense<0.5> : tensor<96x1x3x3xf32>) : !torch.vtensor<[96,1,3,3],f32>
  %v = torch.vtensor.literal(dense<0.5> : tensor<24x96x1x1xf32>) : !torch.vtensor<[24,96,1,1],f32>
  %a = torch.operator "onnx.Conv"(%x, %u)
      : (!torch.vtensor<[1,16,112,112],f32>, !torch.vtensor<[96,16,1,1],f32>) -> !torch.vtensor<[1,96,112,112],f32>
  %b = torch.operator "onnx.Conv"(%a, %w) {torch.onnx.group = 96 : si64, torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,96,112,112],f32>, !torch.vtensor<[96,1,3,3],f32>) -> !torch.vtensor<[1,96,112,112],f32>
  %y = torch.operator "onnx.Conv"(%b, %v)
      : (!torch.vtensor<[1,96,112,112],f32>, !torch.vtensor<[24,96,1,1],f32>) -> !torch.vtensor<[1,24,112,112],f32>
  return %y : !torch.vtensor<[1,24,112,112],f32>
}
