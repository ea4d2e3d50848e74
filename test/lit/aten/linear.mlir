// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @mm_sums_from_zero
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3xf32>, %[[B:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[A]], %[[B]] : {{.*}}) outs(%[[ZEROS]] : tensor<2x4xf32>)
// CHECK:       return %[[PRODUCT]] :
func.func @mm_sums_from_zero(
    %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[2,4],f32> {
  %y = torch.aten.mm %a, %b : !torch.vtensor<[2,3],f32>, !torch.vtensor<[3,4],f32> -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @dynamic_inner_sizes_are_checked
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3x?xf32>, %[[B:[^:]+]]: tensor<2x?x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       %[[COLUMNS:.+]] = tensor.dim %[[A]], %[[TWO]] :
// CHECK:       %[[ROWS:.+]] = tensor.dim %[[B]], %[[ONE]] :
// CHECK:       %[[M:.+]] = arith.index_cast %[[COLUMNS]] :
// CHECK:       %[[N:.+]] = arith.index_cast %[[ROWS]] :
// CHECK:       %[[SAME:.+]] = arith.cmpi eq, %[[M]], %[[N]] : i64
// CHECK:       cf.assert %[[SAME]], "the inner sizes of the matrix product differ"
// CHECK:       %[[PRODUCT:.+]] = linalg.batch_matmul ins(%[[A]], %[[B]] : {{.*}}) outs({{.*}} : tensor<2x3x4xf32>)
// CHECK:       return %[[PRODUCT]] :
func.func @dynamic_inner_sizes_are_checked(
    %a: !torch.vtensor<[2,3,?],f32>, %b: !torch.vtensor<[2,?,4],f32>) -> !torch.vtensor<[2,3,4],f32> {
  %y = torch.aten.bmm %a, %b : !torch.vtensor<[2,3,?],f32>, !torch.vtensor<[2,?,4],f32> -> !torch.vtensor<[2,3,4],f32>
  return %y : !torch.vtensor<[2,3,4],f32>
}

// -----

// CHECK-LABEL: func @half_product_accumulates_in_f32
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3xf16>, %[[B:[^:]+]]: tensor<3x4xf16>
// CHECK:       %[[SUMS:.+]] = linalg.matmul ins(%[[A]], %[[B]] : tensor<2x3xf16>, tensor<3x4xf16>) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[SUMS_I]] : f32 to f16
// CHECK:         linalg.yield %[[NARROW]] : f16
// CHECK:       return %[[Y]] :
func.func @half_product_accumulates_in_f32(
    %a: !torch.vtensor<[2,3],f16>, %b: !torch.vtensor<[3,4],f16>) -> !torch.vtensor<[2,4],f16> {
  %y = torch.aten.matmul %a, %b : !torch.vtensor<[2,3],f16>, !torch.vtensor<[3,4],f16> -> !torch.vtensor<[2,4],f16>
  return %y : !torch.vtensor<[2,4],f16>
}

// -----

// CHECK-LABEL: func @outer_product_sums_nothing
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[A]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[ROW:.+]] = tensor.expand_shape %[[B]] {{\[}}[0, 1]] {{.*}} into tensor<1x4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (0, d1)>
// CHECK-SAME:      ["parallel", "parallel"]} ins(%[[COLUMN]], %[[ROW]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: f32, %[[ROW_I:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[COLUMN_I]], %[[ROW_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @outer_product_sums_nothing(
    %a: !torch.vtensor<[3],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[3,4],f32> {
  %y = torch.aten.outer %a, %b : !torch.vtensor<[3],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @linear_transposes_its_weight_and_adds_its_bias
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xf32>, %[[WEIGHT:[^:]+]]: tensor<4x3xf32>, %[[BIAS:[^:]+]]: tensor<4xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[WEIGHT]] : {{.*}}) outs({{.*}} : tensor<3x4xf32>) permutation = [1, 0]
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[X]], %[[TRANSPOSED]] : {{.*}}) outs({{.*}} : tensor<?x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[PRODUCT]], %[[BIAS]] :
// CHECK-NEXT:  ^bb0(%[[PRODUCT_I:[^:]+]]: f32, %[[BIAS_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[PRODUCT_I]], %[[BIAS_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @linear_transposes_its_weight_and_adds_its_bias(
    %x: !torch.vtensor<[?,3],f32>, %weight: !torch.vtensor<[4,3],f32>, %bias: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[?,4],f32> {
  %y = torch.aten.linear %x, %weight, %bias
      : !torch.vtensor<[?,3],f32>, !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @addmm_scales_the_term_by_beta_and_the_product_by_alpha
// CHECK-SAME:    %[[TERM:[^:]+]]: tensor<4xf32>, %[[A:[^:]+]]: tensor<2x3xf32>, %[[B:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[A]], %[[B]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[PRODUCT]], %[[TERM]] :
// CHECK-NEXT:  ^bb0(%[[PRODUCT_I:[^:]+]]: f32, %[[TERM_I:[^:]+]]: f32
// CHECK:         %[[BY_ALPHA:.+]] = arith.mulf %[[PRODUCT_I]], %[[THREE]] : f32
// CHECK:         %[[BY_BETA:.+]] = arith.mulf %[[TERM_I]], %[[TWO]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[BY_ALPHA]], %[[BY_BETA]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @addmm_scales_the_term_by_beta_and_the_product_by_alpha(
    %term: !torch.vtensor<[4],f32>, %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[3,4],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %float2.0 = torch.constant.float 2.0
  %float3.0 = torch.constant.float 3.0
  %y = torch.aten.addmm %term, %a, %b, %float2.0, %float3.0
      : !torch.vtensor<[4],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[3,4],f32>, !torch.float, !torch.float
      -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @beta_of_zero_does_not_read_the_term
// CHECK-SAME:    %{{[^:]+}}: tensor<4xf32>, %[[A:[^:]+]]: tensor<2x3xf32>, %[[B:[^:]+]]: tensor<3x4xf32>
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[A]], %[[B]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       return %[[PRODUCT]] :
func.func @beta_of_zero_does_not_read_the_term(
    %term: !torch.vtensor<[4],f32>, %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[3,4],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %y = torch.aten.addmm %term, %a, %b, %int0, %int1
      : !torch.vtensor<[4],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[3,4],f32>, !torch.int, !torch.int
      -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @addbmm_sums_over_the_batch_too
// CHECK-SAME:    %[[TERM:[^:]+]]: tensor<2x4xf32>, %[[A:[^:]+]]: tensor<5x2x3xf32>, %[[B:[^:]+]]: tensor<5x3x4xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[A]] : {{.*}}) outs({{.*}} : tensor<2x5x3xf32>) permutation = [1, 0, 2]
// CHECK:       %[[ROWS:.+]] = tensor.collapse_shape %[[TRANSPOSED]] {{\[}}[0], [1, 2]]
// CHECK:       %[[COLUMNS:.+]] = tensor.collapse_shape %[[B]] {{\[}}[0, 1], [2]]
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[ROWS]], %[[COLUMNS]] : tensor<2x15xf32>, tensor<15x4xf32>) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[PRODUCT]], %[[TERM]] :
// CHECK-NEXT:  ^bb0(%[[PRODUCT_I:[^:]+]]: f32, %[[TERM_I:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[PRODUCT_I]], %[[TERM_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @addbmm_sums_over_the_batch_too(
    %term: !torch.vtensor<[2,4],f32>, %a: !torch.vtensor<[5,2,3],f32>, %b: !torch.vtensor<[5,3,4],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %int1 = torch.constant.int 1
  %y = torch.aten.addbmm %term, %a, %b, %int1, %int1
      : !torch.vtensor<[2,4],f32>, !torch.vtensor<[5,2,3],f32>, !torch.vtensor<[5,3,4],f32>, !torch.int, !torch.int
      -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @einsum_of_two_matrices_is_a_matmul
// CHECK-SAME:    %[[A:[^:]+]]: tensor<2x3xf32>, %[[B:[^:]+]]: tensor<4x3xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[B]] : {{.*}}) outs({{.*}} : tensor<3x4xf32>) permutation = [1, 0]
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[A]], %[[TRANSPOSED]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK:       return %[[PRODUCT]] :
func.func @einsum_of_two_matrices_is_a_matmul(
    %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[2,4],f32> {
  %text = torch.constant.str "ik,jk->ij"
  %none = torch.constant.none
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[4,3],f32>) -> !torch.list<vtensor>
  %y = torch.aten.einsum %text, %list_a_b, %none
      : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @trilinear_sums_the_named_axes
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3xf32>, %[[B:[^:]+]]: tensor<3x4xf32>, %[[C:[^:]+]]: tensor<4xf32>
// CHECK:       %[[A_COLUMN:.+]] = tensor.expand_shape %[[A]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[AB:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      ins(%[[A_COLUMN]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_COLUMN_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[A_COLUMN_I]], %[[B_I]] : f32
// CHECK:       %[[C_COLUMN:.+]] = tensor.expand_shape %[[C]] {{\[}}[0, 1]] {{.*}} into tensor<4x1xf32>
// CHECK:       %[[PRODUCT:.+]] = linalg.matmul ins(%[[AB]], %[[C_COLUMN]] : {{.*}}) outs({{.*}} : tensor<3x1xf32>)
// CHECK:       %[[COLLAPSED:.+]] = tensor.collapse_shape %[[PRODUCT]] {{\[}}[0, 1]]
// CHECK:       return %[[COLLAPSED]] :
func.func @trilinear_sums_the_named_axes(
    %a: !torch.vtensor<[3],f32>, %b: !torch.vtensor<[3,4],f32>, %c: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten._trilinear %a, %b, %c, %list_1, %empty, %list_0, %list_1, %int1
      : !torch.vtensor<[3],f32>, !torch.vtensor<[3,4],f32>, !torch.vtensor<[4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

func.func @inner_sizes_that_differ(%a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[5,4],f32>) {
  // expected-error @below {{the inner sizes of the matrix product differ: 3 and 5}}
  %y = torch.aten.mm %a, %b : !torch.vtensor<[2,3],f32>, !torch.vtensor<[5,4],f32> -> !torch.vtensor<[2,4],f32>
  return
}

// -----

func.func @term_larger_than_the_product(
    %term: !torch.vtensor<[5,2,4],f32>, %a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[3,4],f32>) {
  %int1 = torch.constant.int 1
  // expected-error @below {{cannot be broadcast to the product}}
  %y = torch.aten.addmm %term, %a, %b, %int1, %int1
      : !torch.vtensor<[5,2,4],f32>, !torch.vtensor<[2,3],f32>, !torch.vtensor<[3,4],f32>, !torch.int, !torch.int
      -> !torch.vtensor<[2,4],f32>
  return
}

// -----

func.func @equation_for_other_operands(%a: !torch.vtensor<[2,3],f32>) {
  %text = torch.constant.str "ij,jk"
  %none = torch.constant.none
  %list_a = torch.prim.ListConstruct %a : (!torch.vtensor<[2,3],f32>) -> !torch.list<vtensor>
  // expected-error @below {{does not have 1 operands}}
  %y = torch.aten.einsum %text, %list_a, %none
      : !torch.str, !torch.list<vtensor>, !torch.none -> !torch.vtensor<[2,3],f32>
  return
}

// -----

// CHECK-LABEL: func @scaled_mm_scales_the_f32_sums
// CHECK:       %[[SUMS:.+]] = linalg.matmul {{.*}} -> tensor<2x4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]],
// CHECK:         arith.mulf
// CHECK:       return %[[Y]]
func.func @scaled_mm_scales_the_f32_sums(%a: !torch.vtensor<[2,16],f8E4M3FN>, %b: !torch.vtensor<[16,4],f8E5M2>,
    %rows: !torch.vtensor<[2,1],f32>, %columns: !torch.vtensor<[1,4],f32>) -> !torch.vtensor<[2,4],f32> {
  %none = torch.constant.none
  %f32 = torch.constant.int 6
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten._scaled_mm"(%a, %b, %rows, %columns, %none, %none, %f32, %false)
      : (!torch.vtensor<[2,16],f8E4M3FN>, !torch.vtensor<[16,4],f8E5M2>, !torch.vtensor<[2,1],f32>,
         !torch.vtensor<[1,4],f32>, !torch.none, !torch.none, !torch.int, !torch.bool) -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}
