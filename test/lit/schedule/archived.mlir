// RUN: torchlin-opt %s --allow-unregistered-dialect --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// Weights in an archive get the kernels of constants, and a call does no work on them.
// CHECK-LABEL: // main: 1 step
// CHECK-NEXT:  matmul output_0:f32[12,32] <- input_0, packed 8.19 KB fma 6x16
// CHECK-NEXT:  weights: 0 B, and 8.19 KB that {{[0-9]+}} step{{s?}} and 0 checks pack at load
ml_program.global private @w(#flow.parameter.named<"w"> : tensor<32x64xf32>) : tensor<32x64xf32>

func.func @main(%x: tensor<12x64xf32>) -> tensor<12x32xf32> {
  %w = ml_program.global_load_const @w : tensor<32x64xf32>
  %room = tensor.empty() : tensor<64x32xf32>
  %b = linalg.transpose ins(%w : tensor<32x64xf32>) outs(%room : tensor<64x32xf32>) permutation = [1, 0]
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<12x32xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<12x32xf32>) -> tensor<12x32xf32>
  %y = linalg.matmul ins(%x, %b : tensor<12x64xf32>, tensor<64x32xf32>) outs(%start : tensor<12x32xf32>) -> tensor<12x32xf32>
  return %y : tensor<12x32xf32>
}
