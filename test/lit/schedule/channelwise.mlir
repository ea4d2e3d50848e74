// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s

// Neither kernel needs a padded copy of its input.
// CHECK-LABEL: func.func @depthwise_then_pool
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK:       entry_points = [@depthwise_{{[0-9]+}}::
// CHECK:       entry_points = [@pooling_{{[0-9]+}}::
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @depthwise_then_pool(%x: !torch.vtensor<[1,24,12,12],f32>)
    -> !torch.vtensor<[1,24,12,12],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<24x1x3x3xf32>}
      : () -> !torch.vtensor<[24,1,3,3],f32>
  %c = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.group = 24 : si64, torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,24,12,12],f32>, !torch.vtensor<[24,1,3,3],f32>) -> !torch.vtensor<[1,24,12,12],f32>
  %r = torch.operator "onnx.Relu"(%c)
      : (!torch.vtensor<[1,24,12,12],f32>) -> !torch.vtensor<[1,24,12,12],f32>
  %y = torch.operator "onnx.MaxPool"(%r) {torch.onnx.kernel_shape = [3 : si64, 3 : si64],
      torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,24,12,12],f32>) -> !torch.vtensor<[1,24,12,12],f32>
  return %y : !torch.vtensor<[1,24,12,12],f32>
}
