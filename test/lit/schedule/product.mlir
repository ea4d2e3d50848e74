// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma' --split-input-file | FileCheck %s --check-prefix=AVX2
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon' --split-input-file | FileCheck %s --check-prefix=NEON

// The tile's vectors follow the target, and the bias and the activation need no kernel.
// CHECK:       scf.for {{.*}} iter_args
// CHECK:         vector.fma {{.*}} : vector<16xf32>
// AVX2:          vector.fma {{.*}} : vector<8xf32>
// NEON:          vector.fma {{.*}} : vector<4xf32>
// CHECK-LABEL: func.func @matmul_with_epilogue
// CHECK:       entry_points = [@matmul_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @matmul_with_epilogue(%x: !torch.vtensor<[?,40],f32>)
    -> !torch.vtensor<[?,64],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<40x64xf32>}
      : () -> !torch.vtensor<[40,64],f32>
  %b = torch.operator "onnx.Constant"() {torch.onnx.value = dense<2.0> : tensor<64xf32>}
      : () -> !torch.vtensor<[64],f32>
  %m = torch.operator "onnx.Gemm"(%x, %w, %b)
      : (!torch.vtensor<[?,40],f32>, !torch.vtensor<[40,64],f32>, !torch.vtensor<[64],f32>) -> !torch.vtensor<[?,64],f32>
  %y = torch.operator "onnx.Gelu"(%m)
      : (!torch.vtensor<[?,64],f32>) -> !torch.vtensor<[?,64],f32>
  return %y : !torch.vtensor<[?,64],f32>
}

// -----

// Batch norm is folded, and the second layer reads the first one's channels-last result.
// CHECK-NOT:   arith.subf
// CHECK-LABEL: func.func @channels_stay_last
// CHECK:       entry_points = [@pad_{{[0-9]+}}::
// CHECK:       entry_points = [@convolution_{{[0-9]+}}::
// CHECK:       entry_points = [@convolution_{{[0-9]+}}::
// CHECK:       entry_points = [@copy_{{[0-9]+}}::
// CHECK-NOT:   entry_points
// CHECK-NOT:   linalg.
// CHECK:       return
func.func @channels_stay_last(%x: !torch.vtensor<[1,3,4,9,9],f32>)
    -> !torch.vtensor<[1,20,2,5,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<16x3x3x3x3xf32>}
      : () -> !torch.vtensor<[16,3,3,3,3],f32>
  %s = torch.operator "onnx.Constant"() {torch.onnx.value = dense<2.0> : tensor<16xf32>}
      : () -> !torch.vtensor<[16],f32>
  %v = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0.5> : tensor<20x16x1x1x1xf32>}
      : () -> !torch.vtensor<[20,16,1,1,1],f32>
  %c = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [1 : si64, 1 : si64, 1 : si64, 1 : si64, 1 : si64, 1 : si64],
      torch.onnx.strides = [2 : si64, 2 : si64, 2 : si64]}
      : (!torch.vtensor<[1,3,4,9,9],f32>, !torch.vtensor<[16,3,3,3,3],f32>) -> !torch.vtensor<[1,16,2,5,5],f32>
  %n = torch.operator "onnx.BatchNormalization"(%c, %s, %s, %s, %s)
      : (!torch.vtensor<[1,16,2,5,5],f32>, !torch.vtensor<[16],f32>, !torch.vtensor<[16],f32>, !torch.vtensor<[16],f32>, !torch.vtensor<[16],f32>) -> !torch.vtensor<[1,16,2,5,5],f32>
  %y = torch.operator "onnx.Conv"(%n, %v)
      : (!torch.vtensor<[1,16,2,5,5],f32>, !torch.vtensor<[20,16,1,1,1],f32>) -> !torch.vtensor<[1,20,2,5,5],f32>
  return %y : !torch.vtensor<[1,20,2,5,5],f32>
}

// -----

// CHECK-LABEL: func.func @f64_is_left_alone
// CHECK:       linalg.matmul
func.func @f64_is_left_alone(%a: !torch.vtensor<[8,8],f64>)
    -> !torch.vtensor<[8,8],f64> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %a)
      : (!torch.vtensor<[8,8],f64>, !torch.vtensor<[8,8],f64>) -> !torch.vtensor<[8,8],f64>
  return %y : !torch.vtensor<[8,8],f64>
}
