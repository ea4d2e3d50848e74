// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// The input is widened once. The weights stay f16, and are widened in registers.
// CHECK-LABEL: // half:
// CHECK-NEXT:  elementwise t1:f32[12,40] <- input_0 1 task + cast
// CHECK-NEXT:  matmul output_0:f16[12,48] <- t1, packed 3.84 KB fma {{.*}} + cast
// CHECK-NEXT:  weights:
func.func @half(%x: !torch.vtensor<[12,40],f16>)
    -> !torch.vtensor<[12,48],f16> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<40x48xf16>}
      : () -> !torch.vtensor<[40,48],f16>
  %y = torch.operator "onnx.MatMul"(%x, %w)
      : (!torch.vtensor<[12,40],f16>, !torch.vtensor<[40,48],f16>) -> !torch.vtensor<[12,48],f16>
  return %y : !torch.vtensor<[12,48],f16>
}
