// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @not_equal_holds_for_nan
// CHECK-SAME:    %[[A:[^:]+]]: tensor<?xf32>, %[[B:[^:]+]]: tensor<1xf32>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0) -> (d0)>
// CHECK-SAME:      affine_map<(d0) -> (0)>
// CHECK-SAME:      ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[TEST:.+]] = arith.cmpf une, %[[A_I]], %[[B_I]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @not_equal_holds_for_nan(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[1],f32>) -> !torch.vtensor<[?],i1> {
  %y = torch.aten.ne.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[1],f32> -> !torch.vtensor<[?],i1>
  return %y : !torch.vtensor<[?],i1>
}

// -----

// CHECK-LABEL: func @less_than_is_ordered
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[TEST:.+]] = arith.cmpf olt, %[[X_I]], %[[TWO]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @less_than_is_ordered(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1> {
  %float2.0 = torch.constant.float 2.0
  %y = torch.aten.lt.Scalar %x, %float2.0 : !torch.vtensor<[4],f32>, !torch.float -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @unsigned_bytes_compare_unsigned
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi8> {{[^%]*}} %[[B:[^:]+]]: tensor<4xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i8, %[[B_I:[^:]+]]: i8
// CHECK:         %[[TEST:.+]] = arith.cmpi uge, %[[A_I]], %[[B_I]] : i8
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @unsigned_bytes_compare_unsigned(
    %a: !torch.vtensor<[4],ui8>, %b: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.ge.Tensor %a, %b : !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @logical_and_tests_each_operand_for_zero
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xi64>
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: i64
// CHECK:         %[[A_HOLDS:.+]] = arith.cmpf une, %[[A_I]], %[[ZERO_F32]] : f32
// CHECK:         %[[B_HOLDS:.+]] = arith.cmpi ne, %[[B_I]], %[[ZERO_I64]] : i64
// CHECK:         %[[BOTH:.+]] = arith.andi %[[A_HOLDS]], %[[B_HOLDS]] : i1
// CHECK:         linalg.yield %[[BOTH]] : i1
// CHECK:       return %[[Y]] :
func.func @logical_and_tests_each_operand_for_zero(
    %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],i1> {
  %y = torch.aten.logical_and %a, %b : !torch.vtensor<[4],f32>, !torch.vtensor<[4],si64> -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @bitwise_xor_keeps_the_integers
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xi32>, %[[B:[^:]+]]: tensor<4xi32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: i32, %[[B_I:[^:]+]]: i32
// CHECK:         %[[XOR:.+]] = arith.xori %[[A_I]], %[[B_I]] : i32
// CHECK:         linalg.yield %[[XOR]] : i32
// CHECK:       return %[[Y]] :
func.func @bitwise_xor_keeps_the_integers(
    %a: !torch.vtensor<[4],si32>, %b: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32> {
  %y = torch.aten.bitwise_xor.Tensor %a, %b
      : !torch.vtensor<[4],si32>, !torch.vtensor<[4],si32> -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @where_broadcasts_all_three
// CHECK-SAME:    %[[CONDITION:[^:]+]]: tensor<2x1xi1>, %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<2x4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, 0)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      ins(%[[CONDITION]], %[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[CONDITION_I:[^:]+]]: i1, %[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[CONDITION_I]], %[[A_I]], %[[B_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @where_broadcasts_all_three(
    %condition: !torch.vtensor<[2,1],i1>, %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[2,4],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %y = torch.aten.where.self %condition, %a, %b
      : !torch.vtensor<[2,1],i1>, !torch.vtensor<[4],f32>, !torch.vtensor<[2,4],f32> -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @masked_fill_writes_where_the_mask_holds
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>, %[[MASK:[^:]+]]: tensor<4xi1>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      ins(%[[MASK]], %[[X]] :
// CHECK-NEXT:  ^bb0(%[[MASK_I:[^:]+]]: i1, %[[X_I:[^:]+]]: f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[MASK_I]], %[[FIVE]], %[[X_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @masked_fill_writes_where_the_mask_holds(
    %x: !torch.vtensor<[?,4],f32>, %mask: !torch.vtensor<[4],i1>) -> !torch.vtensor<[?,4],f32> {
  %float5.0 = torch.constant.float 5.0
  %y = torch.aten.masked_fill.Scalar %x, %mask, %float5.0
      : !torch.vtensor<[?,4],f32>, !torch.vtensor<[4],i1>, !torch.float -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @isclose_scales_its_tolerance_by_the_second_operand
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[INF:.+]] = arith.constant 0x7F800000 : f32
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK-DAG:   %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK-NEXT:  ^bb0(%[[A_I:[^:]+]]: f32, %[[B_I:[^:]+]]: f32
// CHECK:         %[[SAME:.+]] = arith.cmpf oeq, %[[A_I]], %[[B_I]] : f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[A_I]], %[[B_I]] : f32
// CHECK:         %[[ERROR:.+]] = math.absf %[[DIFFERENCE]] : f32
// CHECK:         %[[MAGNITUDE:.+]] = math.absf %[[B_I]] : f32
// CHECK:         %[[RELATIVE:.+]] = arith.mulf %[[MAGNITUDE]], %[[QUARTER]] : f32
// CHECK:         %[[ALLOWED:.+]] = arith.addf %[[RELATIVE]], %[[HALF]] : f32
// CHECK:         %[[FINITE:.+]] = arith.cmpf olt, %{{.+}}, %[[INF]] : f32
// CHECK:         %[[NEAR:.+]] = arith.cmpf ole, %[[ERROR]], %[[ALLOWED]] : f32
// CHECK:         %[[BOTH:.+]] = arith.andi %[[FINITE]], %[[NEAR]] : i1
// CHECK:         %[[EITHER:.+]] = arith.ori %[[SAME]], %[[BOTH]] : i1
// CHECK:         linalg.yield %[[EITHER]] : i1
// CHECK:       return %[[Y]] :
func.func @isclose_scales_its_tolerance_by_the_second_operand(
    %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1> {
  %float0.25 = torch.constant.float 0.25
  %float0.5 = torch.constant.float 0.5
  %false = torch.constant.bool false
  %y = torch.aten.isclose %a, %b, %float0.25, %float0.5, %false
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.bool
      -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @allclose_looks_for_one_failure
// CHECK-SAME:    %[[A:[^:]+]]: tensor<4xf32>, %[[B:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i32
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK:       %[[CLOSE:.+]] = linalg.generic {{.*}} ins(%[[A]], %[[B]] :
// CHECK:         arith.cmpf ole
// CHECK:       %[[FAR:.+]] = linalg.generic {{.*}} ins(%[[CLOSE]] :
// CHECK-NEXT:  ^bb0(%[[CLOSE_I:[^:]+]]: i1
// CHECK:         %[[FLIPPED:.+]] = arith.xori %[[CLOSE_I]], %[[TRUE]] : i1
// CHECK:         linalg.yield %[[FLIPPED]] : i1
// CHECK:       %[[FLAGS:.+]] = linalg.generic {{.*}} ins(%[[FAR]] :
// CHECK:       %[[ANY:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[FLAGS]] : {{.*}}) outs({{.*}} : tensor<i32>)
// CHECK-NEXT:  ^bb0(%[[FLAGS_I:[^:]+]]: i32, %[[SO_FAR:[^:]+]]: i32
// CHECK:         arith.maxsi %[[SO_FAR]], %[[FLAGS_I]] : i32
// CHECK:       %[[READ:.+]] = tensor.extract %[[ANY]][]
// CHECK:       %[[NONE:.+]] = arith.cmpi sle, %[[READ]], %[[ZERO]] : i32
// CHECK:       return %[[NONE]] : i1
func.func @allclose_looks_for_one_failure(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.bool {
  %float0.25 = torch.constant.float 0.25
  %float0.5 = torch.constant.float 0.5
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.allclose"(%a, %b, %float0.25, %float0.5, %false)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.bool) -> !torch.bool
  return %y : !torch.bool
}

// -----

// CHECK-LABEL: func @equal_compares_dynamic_sizes_too
// CHECK-SAME:    %[[A:[^:]+]]: tensor<?xf32>, %[[B:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ZERO_I32:.+]] = arith.constant 0 : i32
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       %[[A_DIM:.+]] = tensor.dim %[[A]], %[[ZERO_INDEX]] :
// CHECK:       %[[B_DIM:.+]] = tensor.dim %[[B]], %[[ZERO_INDEX]] :
// CHECK:       %[[M:.+]] = arith.index_cast %[[A_DIM]] :
// CHECK:       %[[N:.+]] = arith.index_cast %[[B_DIM]] :
// CHECK:       %[[SAME_SIZE:.+]] = arith.cmpi eq, %[[M]], %[[N]] : i64
// CHECK:       %[[COMMON:.+]] = arith.minsi %[[A_DIM]], %[[B_DIM]] : index
// CHECK:       %[[PART_A:.+]] = tensor.extract_slice %[[A]][0] [%[[COMMON]]] [1]
// CHECK:       %[[PART_B:.+]] = tensor.extract_slice %[[B]][0] [%[[COMMON]]] [1]
// CHECK:       linalg.generic {{.*}} ins(%[[PART_A]], %[[PART_B]] :
// CHECK-NEXT:  ^bb0(%[[PART_A_I:[^:]+]]: f32, %[[PART_B_I:[^:]+]]: f32
// CHECK:         arith.cmpf une, %[[PART_A_I]], %[[PART_B_I]] : f32
// CHECK:       %[[NONE_DIFFERS:.+]] = arith.cmpi sle, %{{.+}}, %[[ZERO_I32]] : i32
// CHECK:       %[[BOTH:.+]] = arith.andi %[[SAME_SIZE]], %[[NONE_DIFFERS]] : i1
// CHECK:       return %[[BOTH]] : i1
func.func @equal_compares_dynamic_sizes_too(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.bool {
  %y = torch.operator "torch.aten.equal"(%a, %b) : (!torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>) -> !torch.bool
  return %y : !torch.bool
}

// -----

// CHECK-LABEL: func @tensors_of_different_ranks_are_not_equal
// CHECK-DAG:   %[[FALSE:.+]] = arith.constant false
// CHECK:       return %[[FALSE]] : i1
func.func @tensors_of_different_ranks_are_not_equal(
    %a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[1,4],f32>) -> !torch.bool {
  %y = torch.operator "torch.aten.equal"(%a, %b) : (!torch.vtensor<[4],f32>, !torch.vtensor<[1,4],f32>) -> !torch.bool
  return %y : !torch.bool
}

// -----

func.func @mask_that_does_not_broadcast(%x: !torch.vtensor<[4],f32>, %mask: !torch.vtensor<[3],i1>) {
  %float0.0 = torch.constant.float 0.0
  // expected-error @below {{sizes that must broadcast differ}}
  %y = torch.aten.masked_fill.Scalar %x, %mask, %float0.0
      : !torch.vtensor<[4],f32>, !torch.vtensor<[3],i1>, !torch.float -> !torch.vtensor<[4],f32>
  return
}
