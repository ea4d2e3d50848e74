// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni winograd=false print-plan' --split-input-file | FileCheck %s --check-prefix=OFF

// CHECK-LABEL: // three_by_three:
// CHECK-NEXT:  copy t1
// CHECK-NEXT:  winograd t2:f32[1,64,56,56] <- t1, packed {{.*}} F(4x4, 3)
// CHECK-NEXT:  copy output_0
// CHECK-NEXT:  weights:
// OFF-LABEL: three_by_three:
// OFF-NEXT:  pad t1
// OFF-NEXT:  convolution t2:f32[1,64,56,56] <- t1
// OFF-NEXT:  copy output_0
func.func @three_by_three(%x: !torch.vtensor<[1,64,56,56],f32>)
    -> !torch.vtensor<[1,64,56,56],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<64x64x3x3xf32>}
      : () -> !torch.vtensor<[64,64,3,3],f32>
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,64,56,56],f32>, !torch.vtensor<[64,64,3,3],f32>) -> !torch.vtensor<[1,64,56,56],f32>
  return %y : !torch.vtensor<[1,64,56,56],f32>
}

// -----

// With few tiles and many weights, a kernel of its own transforms the inputs.
// CHECK-LABEL: // along_time:
// CHECK-NEXT:  copy t1
// CHECK-NEXT:  winograd_input t2:{{.*}} <- t1
// CHECK-NEXT:  winograd t3:f32[1,256,4,4,4] <- t1, t2, packed {{.*}} F(2, 3)
// CHECK-NEXT:  copy output_0
// CHECK-NEXT:  weights:
func.func @along_time(%x: !torch.vtensor<[1,256,4,4,4],f32>)
    -> !torch.vtensor<[1,256,4,4,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<256x256x3x1x1xf32>}
      : () -> !torch.vtensor<[256,256,3,1,1],f32>
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [1 : si64, 0 : si64, 0 : si64, 1 : si64, 0 : si64, 0 : si64]}
      : (!torch.vtensor<[1,256,4,4,4],f32>, !torch.vtensor<[256,256,3,1,1],f32>) -> !torch.vtensor<[1,256,4,4,4],f32>
  return %y : !torch.vtensor<[1,256,4,4,4],f32>
}
