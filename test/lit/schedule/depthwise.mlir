// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s

// Neither kernel needs a padded copy of its input.
// CHECK-LABEL: // depthwise_then_pool:
// CHECK-NEXT:  copy t1:f32[12,12,24] <- input_0
// CHECK-NEXT:  depthwise t2:f32[1,24,12,12] <- t1, packed 864 B window 3x3 1 task + max
// CHECK-NEXT:  pooling t3:f32[1,24,12,12] <- t2 window 3x3
// CHECK-NEXT:  copy output_0:f32[1,24,12,12] <- t3
// CHECK-NEXT:  weights:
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

// -----

// Filters that are known only at run time get the same kernel, and their gradient one of its own.
// CHECK-LABEL: // gradients:
// CHECK-NOT:   pad
// CHECK:       depthwise_gradient {{.*}} window 3x3
// CHECK:       depthwise {{.*}} window 3x3
!x = !torch.vtensor<[2,24,12,12],f32>
!w = !torch.vtensor<[24,1,3,3],f32>
func.func @gradients(%slope: !x, %x: !x, %w: !w) -> (!x, !w) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %groups = torch.constant.int 24
  %zeros = torch.prim.ListConstruct %zero, %zero : (!torch.int, !torch.int) -> !torch.list<int>
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %wanted = torch.prim.ListConstruct %true, %true, %false : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %for_x, %for_w, %for_bias = torch.aten.convolution_backward %slope, %x, %w, %none, %ones, %ones, %ones, %false, %zeros, %groups, %wanted
      : !x, !x, !w, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int, !torch.list<bool>
      -> !x, !w, !torch.vtensor<[24],f32>
  return %for_x, %for_w : !x, !w
}
