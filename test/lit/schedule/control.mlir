// RUN: torchlin-opt %s --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s

// The weights are packed outside the loop, and each row is written in place.
// CHECK-LABEL: // recurrence:
// CHECK-NEXT:  copy t1:f32[?,16]
// CHECK-NEXT:  loop t2, t3 <- input_0, t1
// CHECK-NEXT:  matmul t4:f32[1,16] <- t2, packed 1.02 KB
// CHECK-NEXT:  overwrite t5 <- t3
// CHECK-NEXT:  insert t5:f32[1,16] <- t4
// CHECK-NEXT:  yield t6, t7 <- t4, t5
// CHECK-NEXT:  overwrite output_0 <- t7
// CHECK-NEXT:  weights:
func.func @recurrence(%x: tensor<1x16xf32>, %n: index) -> tensor<?x16xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %none = arith.constant 0.0 : f32
  %w = arith.constant dense<0.5> : tensor<16x16xf32>
  %empty = tensor.empty(%n) : tensor<?x16xf32>
  %last, %all = scf.for %i = %zero to %n step %one iter_args(%h = %x, %rows = %empty)
      -> (tensor<1x16xf32>, tensor<?x16xf32>) {
    %sums = linalg.fill ins(%none : f32) outs(%h : tensor<1x16xf32>) -> tensor<1x16xf32>
    %next = linalg.matmul ins(%h, %w : tensor<1x16xf32>, tensor<16x16xf32>)
        outs(%sums : tensor<1x16xf32>) -> tensor<1x16xf32>
    %more = tensor.insert_slice %next into %rows[%i, 0] [1, 16] [1, 1]
        : tensor<1x16xf32> into tensor<?x16xf32>
    scf.yield %next, %more : tensor<1x16xf32>, tensor<?x16xf32>
  }
  return %all : tensor<?x16xf32>
}
