// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @half_attention_keeps_its_scores_in_f32
// CHECK:       call @attention(%arg0, %arg0, %arg0) {{.*}} -> tensor<2x5x4xf32>
// CHECK:       func private @attention(
// CHECK:       %[[KEYS:.+]] = linalg.transpose ins(%arg1
// CHECK:       %[[DOTS:.+]] = linalg.batch_matmul ins(%arg0, %[[KEYS]] {{.*}} -> tensor<2x5x5xf32>
// CHECK:       call @attention_scores(%[[DOTS]])
// CHECK:       math.exp {{.*}} : f32
// CHECK:       linalg.batch_matmul ins(%{{.+}}, %arg2 : tensor<2x5x5xf32>, tensor<2x5x4xf16>)
func.func @half_attention_keeps_its_scores_in_f32(%x: !torch.vtensor<[2,5,4],f16>) -> !torch.vtensor<[2,5,4],f16> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.vtensor<[2,5,4],f16>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[2,5,4],f16>
  return %y : !torch.vtensor<[2,5,4],f16>
}

// -----

// CHECK-LABEL: func @causal_attention_masks_later_keys
// CHECK:       %[[Y:.+]] = call @attention(%arg0, %arg1, %arg2)
// CHECK:       return %[[Y]] :
// CHECK:       func private @attention_scores({{.*}} {torchlin.composite = "attention_scores"}
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK:       %[[QUERY:.+]] = linalg.index 1
// CHECK:       %[[KEY:.+]] = linalg.index 2
// CHECK:       %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[QUARTER]] : f32
// CHECK:       %[[J:.+]] = arith.index_cast %[[KEY]] :
// CHECK:       %[[I:.+]] = arith.index_cast %[[QUERY]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi sle, %[[J]], %[[I]] : i64
// CHECK:       arith.select %[[TEST]], %[[SCALED]], %[[MINUS_INF]] : f32
// CHECK:       func private @attention({{.*}} {masked_rows_are_zero = false, torchlin.composite = "attention"}
// CHECK:       math.exp
// CHECK:       arith.divf
// CHECK:       linalg.batch_matmul ins(%{{.+}}, %arg2 : {{.*}}) outs({{.*}} : tensor<2x3x6xf32>)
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
// CHECK:       cf.assert %{{.+}}, "the numbers of keys and of values differ"
// CHECK:       %[[MASK:.+]] = tensor.expand_shape %arg3
// CHECK:       call @attention(%arg0, %arg1, %arg2, %[[MASK]])
// CHECK:       func private @attention_scores(
// CHECK:       %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK:       %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[HALF]] : f32
// CHECK:       arith.addf %[[SCALED]], %{{.+}} : f32
// CHECK:       func private @attention({{.*}} {masked_rows_are_zero = true,
// CHECK-NOT:   cf.assert
// CHECK:       %[[MASKED:.+]] = arith.cmpf oeq
// CHECK:       %[[QUOTIENT:.+]] = arith.divf
// CHECK:       arith.select %[[MASKED]], %{{.+}}, %[[QUOTIENT]] : f32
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
// CHECK:       %[[PARTS:.+]]:3 = call @attention(
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[PARTS]]#1, %[[PARTS]]#2 :
// CHECK:       math.log
// CHECK:       arith.select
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
// CHECK:       call @attention_gradient(
// CHECK:       tensor<1x2x2x5x8xf32>
// CHECK:       return {{.*}} : tensor<1x4x3x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x8xf32>
// CHECK:       func private @attention_gradient(
// CHECK:       call @attention_scores({{.*}} -> tensor<1x4x3x5xf32>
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
// CHECK:       func private @attention(
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %arg0 {{\[\[}}0, 1], [2], [3]] : {{.*}} into tensor<?x5x4xf32>
// CHECK:       %[[SCORES:.+]] = linalg.batch_matmul ins(%[[ROWS]],
// CHECK:       tensor.expand_shape %[[SCORES]] {{.*}} into tensor<?x3x5x5xf32>
// CHECK:       %[[SUMS:.+]] = linalg.batch_matmul
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[SUMS]]
// CHECK:       return %[[Y]]
func.func @batch_and_heads_are_one_axis_of_the_products(%x: !torch.vtensor<[?,3,5,4],f32>) -> !torch.vtensor<[?,3,5,4],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false : !torch.vtensor<[?,3,5,4],f32>, !torch.vtensor<[?,3,5,4],f32>, !torch.vtensor<[?,3,5,4],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[?,3,5,4],f32>
  return %y : !torch.vtensor<[?,3,5,4],f32>
}

// -----

// CHECK-LABEL: func @flex
// CHECK:       call @attention(%arg0, %arg0, %arg0, %arg1)
// CHECK:       func private @attention_scores(
// CHECK:         math.tanh
// CHECK:         tensor.extract %arg1
// CHECK:       func private @attention({{.*}} {block_size = [128, 128], masked_rows_are_zero = true,
!x = !torch.vtensor<[1,2,256,16],f32>
!row = !torch.vtensor<[1,2,256],f32>
!scores = !torch.vtensor<[1,2,256,256],f32>
!verdicts = !torch.vtensor<[1,2,256,256],i1>
!table = !torch.vtensor<[1,1,2,2],si32>
func.func @flex(%x: !x, %table: !table) -> !x {
  %zero = torch.constant.int 0
  %side = torch.constant.int 128
  %size = torch.prim.ListConstruct %side, %side : (!torch.int, !torch.int) -> !torch.list<int>
  %y:3 = torch.operator "torch.higher_order.flex_attention"(%x, %x, %x, %table, %size)
      : (!x, !x, !x, !table, !torch.list<int>) -> (!x, !row, !row) {
  ^bb0(%dots: !scores):
    %scores = torch.aten.tanh %dots : !scores -> !scores
    %kept = torch.aten.gt.Scalar %dots, %zero : !scores, !torch.int -> !verdicts
    torch.operator_terminator %scores, %kept : !scores, !verdicts
  }
  return %y#0 : !x
}
