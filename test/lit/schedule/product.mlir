// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s --check-prefix=AVX2
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon print-plan' --split-input-file | FileCheck %s --check-prefix=NEON

// The tile follows the target, and the bias and the activation need no kernel.
// CHECK-LABEL: // matmul_with_epilogue:
// CHECK-NEXT:  matmul output_0:f32[?,64] <- input_0, {{.*}}packed 10.2 KB fma 6x64 mc={{[0-9]+}} nc=64 kc=K gemv 1 stream ? tasks + add, mul, erf
// CHECK-NEXT:  weights:
// AVX2: matmul {{.*}} fma 6x16
// NEON: matmul {{.*}} fma 6x16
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

// Of the batch norm only a bias is left, and the second layer reads channels last.
// CHECK-LABEL: // channels_stay_last:
// CHECK-NEXT:  pad t1:f32 in {{[0-9]+}} parts <- input_0
// CHECK-NEXT:  convolution t2:f32[1,16,2,5,5] <- t1, {{.*}} + add{{$}}
// CHECK-NEXT:  convolution t3:f32[1,20,2,5,5] <- t2
// CHECK-NEXT:  copy output_0:f32[1,20,2,5,5] <- t3
// CHECK-NEXT:  weights:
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

// A product that has no tile is a reduction.
// CHECK-LABEL: // f64_product:
// CHECK-NEXT:  matmul output_0:f64[8,8] <- input_0 fma.f64 8x8
// CHECK-NEXT:  weights:
func.func @f64_product(%a: !torch.vtensor<[8,8],f64>)
    -> !torch.vtensor<[8,8],f64> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.MatMul"(%a, %a)
      : (!torch.vtensor<[8,8],f64>, !torch.vtensor<[8,8],f64>) -> !torch.vtensor<[8,8],f64>
  return %y : !torch.vtensor<[8,8],f64>
}

// -----

// The convolution has three users, and runs once.
// CHECK-LABEL: // min_max_normalization:
// CHECK-NEXT:  copy
// CHECK-NEXT:  convolution [[C:t[0-9]+]]:f32[1,16,16,16] <- {{.*}} + add{{$}}
// CHECK-NEXT:  reduce {{.*}} <- [[C]] 1 task + reduce min, sub, reduce max, div
// CHECK-NOT:   convolution
// CHECK:       weights:
func.func @min_max_normalization(%x: !torch.vtensor<[1,8,16,16],f32>, %b: !torch.vtensor<[16],f32>)
    -> !torch.vtensor<[1,16,16,16],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.vtensor.literal(dense<0.5> : tensor<16x8x1x1xf32>) : !torch.vtensor<[16,8,1,1],f32>
  %c = torch.operator "onnx.Conv"(%x, %w, %b)
      : (!torch.vtensor<[1,8,16,16],f32>, !torch.vtensor<[16,8,1,1],f32>, !torch.vtensor<[16],f32>) -> !torch.vtensor<[1,16,16,16],f32>
  %low = torch.operator "onnx.ReduceMin"(%c) : (!torch.vtensor<[1,16,16,16],f32>) -> !torch.vtensor<[1,1,1,1],f32>
  %high = torch.operator "onnx.ReduceMax"(%c) : (!torch.vtensor<[1,16,16,16],f32>) -> !torch.vtensor<[1,1,1,1],f32>
  %span = torch.operator "onnx.Sub"(%high, %low)
      : (!torch.vtensor<[1,1,1,1],f32>, !torch.vtensor<[1,1,1,1],f32>) -> !torch.vtensor<[1,1,1,1],f32>
  %up = torch.operator "onnx.Sub"(%c, %low)
      : (!torch.vtensor<[1,16,16,16],f32>, !torch.vtensor<[1,1,1,1],f32>) -> !torch.vtensor<[1,16,16,16],f32>
  %y = torch.operator "onnx.Div"(%up, %span)
      : (!torch.vtensor<[1,16,16,16],f32>, !torch.vtensor<[1,1,1,1],f32>) -> !torch.vtensor<[1,16,16,16],f32>
  return %y : !torch.vtensor<[1,16,16,16],f32>
}

// -----

// CHECK-LABEL: // residual_in_place:
// CHECK-NEXT:  matmul [[R:t[0-9]+]]:f32[64,192]
// CHECK-NEXT:  matmul [[H:t[0-9]+]]:f32[64,192] <- [[R]]
// CHECK-NEXT:  overwrite [[S:t[0-9]+]] <- [[R]]
// CHECK-NEXT:  matmul [[S]]:f32[64,192] <- [[H]], packed {{.*}} + add
func.func @residual_in_place(%x: !torch.vtensor<[64,192],f32>)
    -> !torch.vtensor<[64,192],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %w = torch.vtensor.literal(dense<0.5> : tensor<192x192xf32>) : !torch.vtensor<[192,192],f32>
  %r = torch.operator "onnx.MatMul"(%x, %w)
      : (!torch.vtensor<[64,192],f32>, !torch.vtensor<[192,192],f32>) -> !torch.vtensor<[64,192],f32>
  %h = torch.operator "onnx.MatMul"(%r, %w)
      : (!torch.vtensor<[64,192],f32>, !torch.vtensor<[192,192],f32>) -> !torch.vtensor<[64,192],f32>
  %m = torch.operator "onnx.MatMul"(%h, %w)
      : (!torch.vtensor<[64,192],f32>, !torch.vtensor<[192,192],f32>) -> !torch.vtensor<[64,192],f32>
  %s = torch.operator "onnx.Add"(%m, %r)
      : (!torch.vtensor<[64,192],f32>, !torch.vtensor<[64,192],f32>) -> !torch.vtensor<[64,192],f32>
  %y = torch.operator "onnx.MatMul"(%s, %w)
      : (!torch.vtensor<[64,192],f32>, !torch.vtensor<[192,192],f32>) -> !torch.vtensor<[64,192],f32>
  return %y : !torch.vtensor<[64,192],f32>
}
