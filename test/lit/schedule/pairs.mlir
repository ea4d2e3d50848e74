// RUN: torchlin-opt %s --convert-torch-to-linalg -o %t
// RUN: torchlin-opt %t --torchlin-schedule-cpu='features=avx2,avx512f,avx512bw,avx512vnni,avx512bf16,sse4a precision=high print-plan' | FileCheck %s --check-prefix=ZEN
// RUN: torchlin-opt %t --torchlin-schedule-cpu='features=avx2 precision=high print-plan' | FileCheck %s --check-prefix=AVX2
// RUN: torchlin-opt %t --torchlin-schedule-cpu='features=avx2,avx512f,avx512bw,avx512vnni,avx512bf16 print-plan' | FileCheck %s --check-prefix=INTEL
// RUN: torchlin-opt %t --torchlin-schedule-cpu='features=neon,bf16 precision=high print-plan' | FileCheck %s --check-prefix=ARM

// ZEN-LABEL:   // layer:
// ZEN-NEXT:    round {{.*}} <- input_0
// ZEN-NEXT:    matmul {{.*}} vpdpwssd
// AVX2-LABEL:  // layer:
// AVX2:        matmul {{.*}} pmaddwd
// INTEL-LABEL: // layer:
// INTEL-NEXT:  matmul {{.*}} fma
// ARM-LABEL:   // layer:
// ARM-NEXT:    matmul {{.*}} fma
func.func @layer(%x: !torch.vtensor<[128,384],f32>) -> !torch.vtensor<[128,1536],f32> {
  %w = torch.vtensor.literal(dense<0.5> : tensor<384x1536xf32>) : !torch.vtensor<[384,1536],f32>
  %y = torch.aten.mm %x, %w
      : !torch.vtensor<[128,384],f32>, !torch.vtensor<[384,1536],f32> -> !torch.vtensor<[128,1536],f32>
  return %y : !torch.vtensor<[128,1536],f32>
}

// ZEN-LABEL:   // brain:
// ZEN-NEXT:    matmul {{.*}} vdpbf16ps {{.*}} packs B
// INTEL-LABEL: // brain:
// INTEL:       matmul {{.*}} fma
// ARM-LABEL:   // brain:
// ARM-NEXT:    matmul {{.*}} bfdot
func.func @brain(%x: !torch.vtensor<[128,384],bf16>, %w: !torch.vtensor<[384,512],bf16>)
    -> !torch.vtensor<[128,512],bf16> {
  %y = torch.aten.mm %x, %w
      : !torch.vtensor<[128,384],bf16>, !torch.vtensor<[384,512],bf16> -> !torch.vtensor<[128,512],bf16>
  return %y : !torch.vtensor<[128,512],bf16>
}
