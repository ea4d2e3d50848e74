// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// None of these transposes an image with channels first.

// CHECK-LABEL: // reflected: 1 step
// CHECK:       pad {{.*}} reflect
func.func @reflected(%x: !torch.vtensor<[1,32,?,?],f32>) -> !torch.vtensor<[1,32,?,?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[0, 0, 3, 3, 0, 0, 3, 3]> : tensor<8xsi64>) : !torch.vtensor<[8],si64>
  %y = torch.operator "onnx.Pad"(%x, %pads) {torch.onnx.mode = "reflect"}
      : (!torch.vtensor<[1,32,?,?],f32>, !torch.vtensor<[8],si64>) -> !torch.vtensor<[1,32,?,?],f32>
  return %y : !torch.vtensor<[1,32,?,?],f32>
}

// CHECK-LABEL: // pooled: 1 step
// CHECK:       pooling {{.*}} window 2x2  channels first
func.func @pooled(%x: !torch.vtensor<[1,32,64,64],f32>) -> !torch.vtensor<[1,32,63,63],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MaxPool"(%x) {torch.onnx.kernel_shape = [2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,32,64,64],f32>) -> !torch.vtensor<[1,32,63,63],f32>
  return %y : !torch.vtensor<[1,32,63,63],f32>
}

// CHECK-LABEL: // folded: 1 step
// CHECK:       fold
func.func @folded(%x: !torch.vtensor<[1,6,40],f32>) -> !torch.vtensor<[1,3,41],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %size = torch.vtensor.literal(dense<41> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %taps = torch.vtensor.literal(dense<2> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Col2Im"(%x, %size, %taps)
      : (!torch.vtensor<[1,6,40],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[1,3,41],f32>
  return %y : !torch.vtensor<[1,3,41],f32>
}

// CHECK-LABEL: // shrunk:
// CHECK-NOT:   copy
// CHECK:       resample
func.func @shrunk(%x: !torch.vtensor<[3,?,64],f32>) -> !torch.vtensor<[3,?,64],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %scales = torch.vtensor.literal(dense<0.125> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  %y = torch.operator "onnx.Resize"(%x, %none, %scales)
      {torch.onnx.mode = "linear", torch.onnx.antialias = 1 : si64, torch.onnx.axes = [1 : si64]}
      : (!torch.vtensor<[3,?,64],f32>, !torch.none, !torch.vtensor<[1],f32>) -> !torch.vtensor<[3,?,64],f32>
  return %y : !torch.vtensor<[3,?,64],f32>
}
