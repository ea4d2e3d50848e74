// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// What comes before and after is fused.
// CHECK-LABEL: // magnitudes: 1 step
// CHECK-NEXT:  fft output_0:f32[{{.*}} 8 signals in a vector {{.*}} + exp, re
func.func @magnitudes(%x: !torch.vtensor<[?,400],f32>) -> !torch.vtensor<[?,201],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %e = torch.aten.exp %x : !torch.vtensor<[?,400],f32> -> !torch.vtensor<[?,400],f32>
  %z = torch.aten.fft_rfft %e, %none, %int1, %none
      : !torch.vtensor<[?,400],f32>, !torch.none, !torch.int, !torch.none -> !torch.vtensor<[?,201],complex<f32>>
  %y = torch.aten.abs %z : !torch.vtensor<[?,201],complex<f32>> -> !torch.vtensor<[?,201],f32>
  return %y : !torch.vtensor<[?,201],f32>
}

// One long signal is a matrix, whose columns and then rows fill the lanes.
// CHECK-LABEL: // long_signal:
// CHECK-NEXT:  fft {{.*}}[1,128,128] <- input_0{{.*}} mul
// CHECK-NEXT:  fft {{.*}}[1,128,128]
func.func @long_signal(%x: !torch.vtensor<[16384],f32>) -> !torch.vtensor<[8193],complex<f32>> {
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  %z = torch.aten.fft_rfft %x, %none, %int0, %none
      : !torch.vtensor<[16384],f32>, !torch.none, !torch.int, !torch.none -> !torch.vtensor<[8193],complex<f32>>
  return %z : !torch.vtensor<[8193],complex<f32>>
}
