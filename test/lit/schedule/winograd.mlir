// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni winograd=false' --split-input-file | FileCheck %s --check-prefix=OFF

// CHECK-LABEL: func.func @three_by_three
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK:       entry_points = [@winograd_{{[0-9]+}}::
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
// OFF-LABEL: func.func @three_by_three
// OFF:       entry_points = [@pad_{{[0-9]+}}::
// OFF:       entry_points = [@convolution_{{[0-9]+}}::
// OFF:       entry_points = [@copy_{{[0-9]+}}::
// OFF-NOT:   entry_points
// OFF-NOT:   linalg.
// OFF:       return
func.func @three_by_three(%x: !torch.vtensor<[1,64,56,56],f32>)
    -> !torch.vtensor<[1,64,56,56],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<64x64x3x3xf32>}
      : () -> !torch.vtensor<[64,64,3,3],f32>
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64]}
      : (!torch.vtensor<[1,64,56,56],f32>, !torch.vtensor<[64,64,3,3],f32>) -> !torch.vtensor<[1,64,56,56],f32>
  return %y : !torch.vtensor<[1,64,56,56],f32>
}

// -----

// CHECK-LABEL: func.func @along_time
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK:       entry_points = [@winograd_input_{{[0-9]+}}::
// CHECK:       entry_points = [@winograd_{{[0-9]+}}::
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @along_time(%x: !torch.vtensor<[1,256,4,4,4],f32>)
    -> !torch.vtensor<[1,256,4,4,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<256x256x3x1x1xf32>}
      : () -> !torch.vtensor<[256,256,3,1,1],f32>
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [1 : si64, 0 : si64, 0 : si64, 1 : si64, 0 : si64, 0 : si64]}
      : (!torch.vtensor<[1,256,4,4,4],f32>, !torch.vtensor<[256,256,3,1,1],f32>) -> !torch.vtensor<[1,256,4,4,4],f32>
  return %y : !torch.vtensor<[1,256,4,4,4],f32>
}
