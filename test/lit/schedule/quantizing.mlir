// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni quantize=int8 print-plan' | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma quantize=int4 print-plan' | FileCheck %s --check-prefix=INT4

// 70 terms make three groups. The second product is too small, and stays in floats.
// CHECK-LABEL: // layers:
// CHECK-NEXT:  quantize t1:i8[12,3,40] <- input_0
// CHECK-NEXT:  (no int8 product: 64 by 16 weights are too few to gain)
// CHECK-NEXT:  matmul_w8 t2:f32[12,64] <- t1, constants 256 B, packed 6.14 KB vnni 6x32 mc=12 nc=32 kc=96
// CHECK-NEXT:  matmul output_0:f32[12,16] <- t2
// INT4:        matmul_w4 t2:f32[12,64] <- t1, packed 3.46 KB pmaddubsw 4x16
func.func @layers(%x: !torch.vtensor<[12,70],f32>) -> !torch.vtensor<[12,16],f32> {
  %w = torch.vtensor.literal(dense<0.5> : tensor<70x64xf32>) : !torch.vtensor<[70,64],f32>
  %v = torch.vtensor.literal(dense<0.25> : tensor<64x16xf32>) : !torch.vtensor<[64,16],f32>
  %h = torch.aten.mm %x, %w : !torch.vtensor<[12,70],f32>, !torch.vtensor<[70,64],f32> -> !torch.vtensor<[12,64],f32>
  %y = torch.aten.mm %h, %v : !torch.vtensor<[12,64],f32>, !torch.vtensor<[64,16],f32> -> !torch.vtensor<[12,16],f32>
  return %y : !torch.vtensor<[12,16],f32>
}
