// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma' --split-input-file | FileCheck %s --check-prefix=AVX2
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw' --split-input-file | FileCheck %s --check-prefix=AVX512
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon' --split-input-file | FileCheck %s --check-prefix=NEON

// CHECK:       llvm.x86.avx512.vpdpbusd.512
// AVX2:        llvm.x86.avx2.pmadd.ub.sw
// AVX512:      llvm.x86.avx512.pmaddubs.w.512
// NEON-NOT:    llvm.x86
// NEON:        arith.muli {{.*}} : vector<4xi32>
// CHECK-LABEL: func.func @bytes
// CHECK:       entry_points = [@matmul_i8_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @bytes(%x: !torch.vtensor<[7,30],ui8>)
    -> !torch.vtensor<[7,32],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<-3> : tensor<30x32xsi8>}
      : () -> !torch.vtensor<[30,32],si8>
  %y = torch.operator "onnx.MatMulInteger"(%x, %w)
      : (!torch.vtensor<[7,30],ui8>, !torch.vtensor<[30,32],si8>) -> !torch.vtensor<[7,32],si32>
  return %y : !torch.vtensor<[7,32],si32>
}
