// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw print-plan' | FileCheck %s

// A resize between two layers reads and writes channels last, so neither needs a copy.
// CHECK-LABEL: // resize_between_layers:
// CHECK-NEXT:  elementwise t1:f32[12,2]
// CHECK-NEXT:  elementwise t2:i64[12,2]
// CHECK-NEXT:  convolution t3:f32[1,24,8,8] <- input_0
// CHECK-NEXT:  look_up t4:f32[1,24,8,12] <- t1, t2, t3
// CHECK-NEXT:  look_up t5:f32[1,24,12,12] <- t1, t2, t4
// CHECK-NEXT:  convolution t6:f32[1,16,12,12] <- t5
// CHECK-NEXT:  copy output_0
// CHECK-NEXT:  weights:
func.func @resize_between_layers(%x: !torch.vtensor<[1,3,8,8],f32>)
    -> !torch.vtensor<[1,16,12,12],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense<0.5> : tensor<24x3x1x1xf32>) : !torch.vtensor<[24,3,1,1],f32>
  %v = torch.vtensor.literal(dense<0.5> : tensor<16x24x1x1xf32>) : !torch.vtensor<[16,24,1,1],f32>
  %scales = torch.vtensor.literal(dense<[1.0, 1.0, 1.5, 1.5]> : tensor<4xf32>) : !torch.vtensor<[4],f32>
  %c = torch.operator "onnx.Conv"(%x, %w)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[24,3,1,1],f32>) -> !torch.vtensor<[1,24,8,8],f32>
  %r = torch.operator "onnx.Resize"(%c, %none, %scales) {torch.onnx.mode = "linear"}
      : (!torch.vtensor<[1,24,8,8],f32>, !torch.none, !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,24,12,12],f32>
  %y = torch.operator "onnx.Conv"(%r, %v)
      : (!torch.vtensor<[1,24,12,12],f32>, !torch.vtensor<[16,24,1,1],f32>) -> !torch.vtensor<[1,16,12,12],f32>
  return %y : !torch.vtensor<[1,16,12,12],f32>
}
