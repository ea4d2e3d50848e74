// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma mr=3 nr=24 mc=10 nc=40 kc=100 print-plan' | FileCheck %s
// RUN: not torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma mc=2000 nc=2000 print-plan' 2>&1 | FileCheck %s --check-prefix=LARGE
// RUN: not torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='mr=0' 2>&1 | FileCheck %s --check-prefix=ZERO

// The blocks are rounded up to whole tiles.
// CHECK: matmul output_0:f32[512,640] <- input_0, input_1 fma 3x24 mc=12 nc=48 kc=100 packs B
// LARGE: error: a GEMM of 6x16 mc=2004 nc=2000 kc=384 needs {{.*}} bytes of scratch memory, and a task has 1,048,576
// ZERO: error: a GEMM's mr is from 1 to 32, and not 0
func.func @main(%a: !torch.vtensor<[512,768],f32>, %b: !torch.vtensor<[768,640],f32>) -> !torch.vtensor<[512,640],f32> {
  %c = torch.aten.mm %a, %b : !torch.vtensor<[512,768],f32>, !torch.vtensor<[768,640],f32> -> !torch.vtensor<[512,640],f32>
  return %c : !torch.vtensor<[512,640],f32>
}
