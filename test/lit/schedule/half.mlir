// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma' | FileCheck %s

// The input is widened once. The weights stay f16, and are widened in registers.
// CHECK:       func.func @matmul_
// CHECK:         arith.extf {{.*}} : vector<8xf16> to vector<8xf32>
// CHECK:         vector.fma {{.*}} : vector<8xf32>
// CHECK:         arith.truncf
// CHECK-LABEL: func.func @half
// CHECK:       entry_points = [@elementwise_{{[0-9]+}}::
// CHECK:       arith.constant {{.*}} : tensor<1920xf16>
// CHECK:       entry_points = [@matmul_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @half(%x: !torch.vtensor<[12,40],f16>)
    -> !torch.vtensor<[12,48],f16> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<40x48xf16>}
      : () -> !torch.vtensor<[40,48],f16>
  %y = torch.operator "onnx.MatMul"(%x, %w)
      : (!torch.vtensor<[12,40],f16>, !torch.vtensor<[40,48],f16>) -> !torch.vtensor<[12,48],f16>
  return %y : !torch.vtensor<[12,48],f16>
}
