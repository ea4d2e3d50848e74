// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s --check-prefix=AVX2
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw print-plan' --split-input-file | FileCheck %s --check-prefix=AVX512
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon print-plan' --split-input-file | FileCheck %s --check-prefix=NEON
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon,dotprod print-plan' --split-input-file | FileCheck %s --check-prefix=SDOT
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon,dotprod,i8mm print-plan' --split-input-file | FileCheck %s --check-prefix=I8MM

// Each CPU has its own way to multiply bytes.
// CHECK-LABEL: // bytes:
// CHECK-NEXT:  matmul_i8 output_0:i32[7,32] <- input_0, packed {{.*}} vnni 7x32
// CHECK-NEXT:  weights:
// AVX2:   matmul_i8 {{.*}} pmaddubsw/{{[1-4]}}
// AVX512: matmul_i8 {{.*}} pmaddubsw/{{[1-4]}}
// NEON:   matmul_i8 {{.*}} widening
// SDOT:   matmul_i8 {{.*}} sdot
func.func @bytes(%x: !torch.vtensor<[7,30],ui8>)
    -> !torch.vtensor<[7,32],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<-3> : tensor<30x32xsi8>}
      : () -> !torch.vtensor<[30,32],si8>
  %y = torch.operator "onnx.MatMulInteger"(%x, %w)
      : (!torch.vtensor<[7,30],ui8>, !torch.vtensor<[30,32],si8>) -> !torch.vtensor<[7,32],si32>
  return %y : !torch.vtensor<[7,32],si32>
}

// -----

// Two such weights could overflow 16 bits.
// AVX2-LABEL: // large_weights:
// AVX2-NEXT:  matmul_i8 {{.*}} magnitudes
func.func @large_weights(%x: !torch.vtensor<[7,30],ui8>)
    -> !torch.vtensor<[7,32],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<100> : tensor<30x32xsi8>}
      : () -> !torch.vtensor<[30,32],si8>
  %y = torch.operator "onnx.MatMulInteger"(%x, %w)
      : (!torch.vtensor<[7,30],ui8>, !torch.vtensor<[30,32],si8>) -> !torch.vtensor<[7,32],si32>
  return %y : !torch.vtensor<[7,32],si32>
}

// -----

// Where neither operand is constant, both are packed into words as the product goes.
// CHECK-LABEL: // no_weights:
// CHECK-NEXT:  matmul_i8 output_0:i32[7,32] <- input_0, input_1 vnni 7x32 mc=7 nc=32 kc=8 packs A and B
// CHECK-NEXT:  weights:
// AVX2-LABEL:   // no_weights:
// AVX2-NEXT:    matmul_i8 {{.*}} pmaddwd
// AVX512-LABEL: // no_weights:
// AVX512-NEXT:  matmul_i8 {{.*}} pmaddwd
// NEON:         matmul {{.*}} fma.i32
// SDOT:         matmul_i8 {{.*}} udot
// I8MM:         matmul_i8 {{.*}} ummla
func.func @no_weights(%x: !torch.vtensor<[7,30],ui8>, %w: !torch.vtensor<[30,32],ui8>)
    -> !torch.vtensor<[7,32],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMulInteger"(%x, %w)
      : (!torch.vtensor<[7,30],ui8>, !torch.vtensor<[30,32],ui8>) -> !torch.vtensor<[7,32],si32>
  return %y : !torch.vtensor<[7,32],si32>
}
