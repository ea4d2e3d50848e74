// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @half_attention_keeps_its_scores_in_f32
// CHECK:       %[[KEYS:.+]] = linalg.transpose ins(%arg0
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%arg0, %[[KEYS]] {{.*}} -> tensor<2x5x5xf32>
// CHECK:       linalg.generic {{.*}} ins(%[[SCORES]]
// CHECK:         math.exp {{.*}} : f32
// CHECK:       linalg.batch_matmul ins(%{{.+}}, %arg0 : tensor<2x5x5xf32>, tensor<2x5x4xf16>)
func.func @half_attention_keeps_its_scores_in_f32(%x: !torch.vtensor<[2,5,4],f16>) -> !torch.vtensor<[2,5,4],f16> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,5,4],f16>
  return %y : !torch.vtensor<[2,5,4],f16>
}

// -----

// CHECK-LABEL: func @causal_attention_masks_later_keys
// CHECK-SAME:    %[[Q:[^:]+]]: tensor<2x3x4xf32>, %[[K:[^:]+]]: tensor<2x5x4xf32>, %[[V:[^:]+]]: tensor<2x5x6xf32>
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK:       %[[KEYS:.+]] = linalg.transpose ins(%[[K]] : {{.*}}) outs({{.*}} : tensor<2x4x5xf32>) permutation = [0, 2, 1]
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%[[Q]], %[[KEYS]] : {{.*}}) outs({{.*}} : tensor<2x3x5xf32>)
// CHECK:       %[[SCALED:.+]] = linalg.generic {{.*}} ins(%[[SCORES]] :
// CHECK-NEXT:  ^bb0(%[[SCORES_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[SCORES_I]], %[[QUARTER]] : f32
// CHECK:       %[[CAUSAL:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<3x5xi1>)
// CHECK:         %[[QUERY:.+]] = linalg.index 0
// CHECK:         %[[KEY:.+]] = linalg.index 1
// CHECK:         %[[J:.+]] = arith.index_cast %[[KEY]] :
// CHECK:         %[[I:.+]] = arith.index_cast %[[QUERY]] :
// CHECK:         %[[TEST:.+]] = arith.cmpi sle, %[[J]], %[[I]] : i64
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       linalg.generic {{.*}} ins(%[[SCALED]], %[[CAUSAL]] :
// CHECK-NEXT:  ^bb0(%[[SCALED_I:[^:]+]]: f32, %[[CAUSAL_I:[^:]+]]: i1
// CHECK:         arith.select %[[CAUSAL_I]], %[[SCALED_I]], %[[MINUS_INF]] : f32
// CHECK:         math.exp
// CHECK:         arith.divf
// CHECK:       %[[Y:.+]] = linalg.batch_matmul ins(%{{.+}}, %[[V]] : {{.*}}) outs({{.*}} : tensor<2x3x6xf32>)
// CHECK:       return %[[Y]] :
func.func @causal_attention_masks_later_keys(
    %q: !torch.vtensor<[2,3,4],f32>, %k: !torch.vtensor<[2,5,4],f32>, %v: !torch.vtensor<[2,5,6],f32>)
    -> !torch.vtensor<[2,3,6],f32> {
  %none = torch.constant.none
  %float0.0 = torch.constant.float 0.0
  %true = torch.constant.bool true
  %float0.25 = torch.constant.float 0.25
  %false = torch.constant.bool false
  %y = torch.aten.scaled_dot_product_attention %q, %k, %v, %none, %float0.0, %true, %float0.25, %false
      : !torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,5,6],f32>, !torch.none, !torch.float, !torch.bool, !torch.float, !torch.bool
      -> !torch.vtensor<[2,3,6],f32>
  return %y : !torch.vtensor<[2,3,6],f32>
}

// -----

// CHECK-LABEL: func @dynamic_attention_adds_a_float_mask
// CHECK-SAME:    %[[Q:[^:]+]]: tensor<2x3x4xf32>, %{{[^:]+}}: tensor<2x?x4xf32>, %[[V:[^:]+]]: tensor<2x?x6xf32>, %[[MASK:[^:]+]]: tensor<3x1xf32>
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%[[Q]], %{{.+}} : {{.*}}) outs({{.*}} : tensor<2x3x?xf32>)
// CHECK:       %[[SCALED:.+]] = linalg.generic {{.*}} ins(%[[SCORES]] :
// CHECK-NEXT:  ^bb0(%[[SCORES_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[SCORES_I]], %[[HALF]] : f32
// CHECK:       linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d1, 0)>
// CHECK-SAME:      ins(%[[SCALED]], %[[MASK]] :
// CHECK-NEXT:  ^bb0(%[[SCALED_I:[^:]+]]: f32, %[[MASK_I:[^:]+]]: f32
// CHECK:         arith.addf %[[SCALED_I]], %[[MASK_I]] : f32
// CHECK:         math.exp
// CHECK:         %[[MASKED:.+]] = arith.cmpf oeq, %{{.+}}, %[[MINUS_INF]] : f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf
// CHECK:         arith.select %[[MASKED]], %[[ZERO]], %[[QUOTIENT]] : f32
// CHECK:       cf.assert %{{.+}}, "the inner sizes of the matrix product differ"
// CHECK:       %[[Y:.+]] = linalg.batch_matmul ins(%{{.+}}, %[[V]] : {{.*}}) outs({{.*}} : tensor<2x3x6xf32>)
// CHECK:       return %[[Y]] :
func.func @dynamic_attention_adds_a_float_mask(
    %q: !torch.vtensor<[2,3,4],f32>, %k: !torch.vtensor<[2,?,4],f32>, %v: !torch.vtensor<[2,?,6],f32>,
    %mask: !torch.vtensor<[3,1],f32>)
    -> !torch.vtensor<[2,3,6],f32> {
  %float0.0 = torch.constant.float 0.0
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.scaled_dot_product_attention %q, %k, %v, %mask, %float0.0, %false, %none, %false
      : !torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2,?,4],f32>, !torch.vtensor<[2,?,6],f32>, !torch.vtensor<[3,1],f32>, !torch.float, !torch.bool, !torch.none, !torch.bool
      -> !torch.vtensor<[2,3,6],f32>
  return %y : !torch.vtensor<[2,3,6],f32>
}

// -----

// CHECK-LABEL: func @flash_attention_gives_the_log_of_each_total
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:         math.exp
// CHECK-NOT:   linalg.batch_matmul
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%{{.+}} : tensor<1x2x3xf32>) outs({{.*}} : tensor<1x2x3xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: f32
// CHECK:         %[[EMPTY:.+]] = arith.cmpf oeq, %[[ELEMENT]], %[[MINUS_INF]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[EMPTY]], %[[ZERO]], %[[ELEMENT]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @flash_attention_gives_the_log_of_each_total(
    %q: !torch.vtensor<[1,2,3,4],f32>, %k: !torch.vtensor<[1,2,5,4],f32>, %v: !torch.vtensor<[1,2,5,4],f32>)
    -> !torch.vtensor<[1,2,3],f32> {
  %float0.0 = torch.constant.float 0.0
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y:2 = torch.operator "torch.aten._scaled_dot_product_flash_attention_for_cpu"(%q, %k, %v, %float0.0, %false, %none, %none)
      : (!torch.vtensor<[1,2,3,4],f32>, !torch.vtensor<[1,2,5,4],f32>, !torch.vtensor<[1,2,5,4],f32>, !torch.float, !torch.bool, !torch.none, !torch.none)
      -> (!torch.vtensor<[1,2,3,4],f32>, !torch.vtensor<[1,2,3],f32>)
  return %y#1 : !torch.vtensor<[1,2,3],f32>
}

// -----

func.func @dropout(%x: !torch.vtensor<[2,5,4],f32>) -> !torch.vtensor<[2,5,4],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.5
  // expected-error @below {{attention with dropout is not supported}}
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,5,4],f32>, !torch.vtensor<[2,5,4],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,5,4],f32>
  return %y : !torch.vtensor<[2,5,4],f32>
}

// -----

func.func @heads_that_do_not_group(%q: !torch.vtensor<[1,3,5,4],f32>, %k: !torch.vtensor<[1,2,5,4],f32>) {
  %none = torch.constant.none
  %float0.0 = torch.constant.float 0.0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  // expected-error @below {{the key and value heads must divide the query heads}}
  %y = torch.aten.scaled_dot_product_attention %q, %k, %k, %none, %float0.0, %false, %none, %true
      : !torch.vtensor<[1,3,5,4],f32>, !torch.vtensor<[1,2,5,4],f32>, !torch.vtensor<[1,2,5,4],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool
      -> !torch.vtensor<[1,3,5,4],f32>
  return
}

// -----

// CHECK-LABEL: func @gradients_compute_the_weights_again_and_sum_over_a_group
// CHECK:       -> tensor<1x4x3x5xf32>
// CHECK:       tensor<1x2x2x5x8xf32>
// CHECK:       return {{.*}} : tensor<1x4x3x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x8xf32>
func.func @gradients_compute_the_weights_again_and_sum_over_a_group(
    %q: !torch.vtensor<[1,4,3,8],f32>, %k: !torch.vtensor<[1,2,5,8],f32>, %totals: !torch.vtensor<[1,4,3],f32>)
    -> (!torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,2,5,8],f32>, !torch.vtensor<[1,2,5,8],f32>) {
  %zero = torch.constant.float 0.0
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y:3 = torch.operator "torch.aten._scaled_dot_product_flash_attention_for_cpu_backward"(%q, %q, %k, %k, %q, %totals, %zero, %true, %none, %none)
      : (!torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,2,5,8],f32>, !torch.vtensor<[1,2,5,8],f32>,
         !torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,4,3],f32>, !torch.float, !torch.bool, !torch.none, !torch.none)
      -> (!torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,2,5,8],f32>, !torch.vtensor<[1,2,5,8],f32>)
  return %y#0, %y#1, %y#2 : !torch.vtensor<[1,4,3,8],f32>, !torch.vtensor<[1,2,5,8],f32>, !torch.vtensor<[1,2,5,8],f32>
}

// -----

// CHECK-LABEL: func @batch_and_heads_are_one_axis_of_the_products
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %arg0 {{\[\[}}0, 1], [2], [3]] : {{.*}} into tensor<?x5x4xf32>
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%[[ROWS]],
// CHECK:       tensor.expand_shape %[[SCORES]] {{.*}} into tensor<?x3x5x5xf32>
// CHECK:       %[[SUMS:.+]] = linalg.batch_matmul ins(%{{.+}}, %[[ROWS]] :
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[SUMS]]
// CHECK:       return %[[Y]]
func.func @batch_and_heads_are_one_axis_of_the_products(%x: !torch.vtensor<[?,3,5,4],f32>) -> !torch.vtensor<[?,3,5,4],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[?,3,5,4],f32>, !torch.vtensor<[?,3,5,4],f32>, !torch.vtensor<[?,3,5,4],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[?,3,5,4],f32>
  return %y : !torch.vtensor<[?,3,5,4],f32>
}
