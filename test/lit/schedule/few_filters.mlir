// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw print-plan' | FileCheck %s

// Three filters would fill three lanes. Positions fill them all, and channels stay first.
// CHECK-LABEL: // three_filters:
// CHECK-NEXT:  convolution output_0:f32[1,3,36,36] <- input_0, {{.*}} fma 3x{{[0-9]+}}
// CHECK-NEXT:  weights:
func.func @three_filters(%x: !torch.vtensor<[1,32,40,40],f32>)
    -> !torch.vtensor<[1,3,36,36],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.vtensor.literal(dense<0.5> : tensor<3x32x5x5xf32>) : !torch.vtensor<[3,32,5,5],f32>
  %y = torch.operator "onnx.Conv"(%x, %w)
      : (!torch.vtensor<[1,32,40,40],f32>, !torch.vtensor<[3,32,5,5],f32>) -> !torch.vtensor<[1,3,36,36],f32>
  return %y : !torch.vtensor<[1,3,36,36],f32>
}
