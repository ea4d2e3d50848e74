// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @nonzero_has_a_row_for_each_true_element
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xf32>
// CHECK:       %[[TRUTHS:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK:         arith.cmpf une
// CHECK:       linalg.generic {{.*}}["reduction"]} ins(%[[TRUTHS]] :
// CHECK:       call @true_positions(%[[TRUTHS]], %{{.+}}) : (tensor<8xi1>, index) -> tensor<?xi64>
// CHECK:       return {{.*}} : tensor<?x1xi64>
// CHECK:       func private @true_positions(
// CHECK:         call @scan(
// CHECK:         scf.while
func.func @nonzero_has_a_row_for_each_true_element(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[?,1],si64> {
  %y = torch.aten.nonzero %x : !torch.vtensor<[8],f32> -> !torch.vtensor<[?,1],si64>
  return %y : !torch.vtensor<[?,1],si64>
}

// -----

// CHECK-LABEL: func @static_nonzero_fills_what_is_left
// CHECK-DAG:   %[[MINUS_ONE:.+]] = arith.constant -1 : i64
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8 : i64
// CHECK:       %[[PLACES:.+]] = call @repeated_positions({{.*}} -> tensor<3xi64>
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[PLACES]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xi64>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: i64, %[[COLUMN_I:[^:]+]]: i64
// CHECK:         %[[FOUND:.+]] = arith.cmpi slt, %[[COLUMN_I]], %[[EIGHT]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[FOUND]], %[[ELEMENT]], %[[MINUS_ONE]] : i64
// CHECK:         linalg.yield %[[CHOSEN]] : i64
// CHECK:       return %[[Y]] :
func.func @static_nonzero_fills_what_is_left(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[3,1],si64> {
  %int3 = torch.constant.int 3
  %int-1 = torch.constant.int -1
  %y = torch.aten.nonzero_static %x, %int3, %int-1
      : !torch.vtensor<[8],f32>, !torch.int, !torch.int -> !torch.vtensor<[3,1],si64>
  return %y : !torch.vtensor<[3,1],si64>
}

// -----

// CHECK-LABEL: func @masked_select_reads_the_true_positions
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>, %[[MASK:[^:]+]]: tensor<1xi1>
// CHECK:       %[[WIDE_MASK:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0) -> (0)>
// CHECK-SAME:      ins(%[[MASK]] :
// CHECK:       call @true_positions(%[[WIDE_MASK]],
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xf32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: i64
// CHECK:         %[[POSITION:.+]] = arith.index_cast %[[ELEMENT]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[POSITION]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @masked_select_reads_the_true_positions(
    %x: !torch.vtensor<[?],f32>, %mask: !torch.vtensor<[1],i1>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.masked_select %x, %mask : !torch.vtensor<[?],f32>, !torch.vtensor<[1],i1> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @repeat_interleave_checks_its_output_size
// CHECK-SAME:    %[[COUNTS:[^:]+]]: tensor<3xi64>
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7 : i64
// CHECK:       cf.assert %{{.+}}, "a count is out of range"
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[COUNTS]] : {{.*}}) outs({{.*}} : tensor<i64>)
// CHECK-NEXT:  ^bb0(%[[COUNTS_I:[^:]+]]: i64, %[[SO_FAR:[^:]+]]: i64
// CHECK:         arith.addi %[[SO_FAR]], %[[COUNTS_I]] : i64
// CHECK:       %[[FOUND:.+]] = tensor.extract %[[TOTAL]][]
// CHECK:       %[[TEST:.+]] = arith.cmpi eq, %[[FOUND]], %[[SEVEN]] : i64
// CHECK:       cf.assert %[[TEST]], "output_size is not the sum of the counts"
// CHECK:       return {{.*}} : tensor<7xi64>
func.func @repeat_interleave_checks_its_output_size(%counts: !torch.vtensor<[3],si64>) -> !torch.vtensor<[7],si64> {
  %int7 = torch.constant.int 7
  %y = torch.aten.repeat_interleave.Tensor %counts, %int7
      : !torch.vtensor<[3],si64>, !torch.int -> !torch.vtensor<[7],si64>
  return %y : !torch.vtensor<[7],si64>
}

// -----

// CHECK-LABEL: func @unique_gives_only_what_is_asked_for
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xi32>
// CHECK:       %[[SORTED:.+]]:2 = call @sort(%[[X]])
// CHECK:       call @true_positions(
// CHECK:       %[[VALUES:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xi32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: i64
// CHECK:         %[[POSITION:.+]] = arith.index_cast %[[ELEMENT]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[SORTED]]#0[%[[POSITION]]]
// CHECK:         linalg.yield %[[READ]] : i32
// CHECK:       %[[NOTHING:.+]] = tensor.empty()
// CHECK:       return %[[VALUES]], %[[NOTHING]], %[[NOTHING]] : tensor<?xi32>, tensor<0xi64>, tensor<0xi64>
func.func @unique_gives_only_what_is_asked_for(
    %x: !torch.vtensor<[8],si32>) -> (!torch.vtensor<[?],si32>, !torch.vtensor<[0],si64>, !torch.vtensor<[0],si64>) {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y:3 = torch.operator "torch.aten._unique2"(%x, %true, %false, %false)
      : (!torch.vtensor<[8],si32>, !torch.bool, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[?],si32>, !torch.vtensor<[0],si64>, !torch.vtensor<[0],si64>)
  return %y#0, %y#1, %y#2 : !torch.vtensor<[?],si32>, !torch.vtensor<[0],si64>, !torch.vtensor<[0],si64>
}

// -----

// CHECK-LABEL: func @consecutive_rows_are_compared_whole
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8x3xi32>
// CHECK:       scf.while
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[CAST:.+]] = arith.index_cast
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[CAST]], %[[I]]]
// CHECK:         linalg.yield %[[READ]] : i32
// CHECK:       return {{.*}} : tensor<?x3xi32>
func.func @consecutive_rows_are_compared_whole(%x: !torch.vtensor<[8,3],si32>) -> !torch.vtensor<[?,3],si32> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %y:3 = torch.operator "torch.aten.unique_dim_consecutive"(%x, %int0, %false, %false)
      : (!torch.vtensor<[8,3],si32>, !torch.int, !torch.bool, !torch.bool)
      -> (!torch.vtensor<[?,3],si32>, !torch.vtensor<[0],si64>, !torch.vtensor<[0],si64>)
  return %y#0 : !torch.vtensor<[?,3],si32>
}

// -----

// CHECK-LABEL: func @consecutive_elements_are_compared_with_their_neighbours
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xi32>
// CHECK:       arith.cmpi ne, {{.*}} : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xi32>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: i64
// CHECK:         %[[POSITION:.+]] = arith.index_cast %[[ELEMENT]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[POSITION]]]
// CHECK:         linalg.yield %[[READ]] : i32
// CHECK:       return %[[Y]] :
func.func @consecutive_elements_are_compared_with_their_neighbours(
    %x: !torch.vtensor<[8],si32>) -> !torch.vtensor<[?],si32> {
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y:3 = torch.aten.unique_consecutive %x, %false, %false, %none
      : !torch.vtensor<[8],si32>, !torch.bool, !torch.bool, !torch.none
      -> !torch.vtensor<[?],si32>, !torch.vtensor<[0],si64>, !torch.vtensor<[0],si64>
  return %y#0 : !torch.vtensor<[?],si32>
}

// -----

// CHECK-LABEL: func @nms_compares_overlaps_with_its_threshold
// CHECK:       %[[QUARTER:.+]] = arith.constant 2.500000e-01 : f32
// CHECK:       call @non_max_suppression({{.*}}, %[[QUARTER]])
// CHECK:       return %{{.+}} : tensor<?xi64>
// CHECK:       func private @non_max_suppression({{.*}}, %[[LIMIT:[^:]+]]: f32) ->
// CHECK:         %[[OVERLAP:.+]] = arith.divf
// CHECK:         arith.cmpf ogt, %[[OVERLAP]], %[[LIMIT]] : f32
func.func @nms_compares_overlaps_with_its_threshold(
    %boxes: !torch.vtensor<[8,4],f32>, %scores: !torch.vtensor<[8],f32>) -> !torch.vtensor<[?],si64> {
  %float0.25 = torch.constant.float 0.25
  %y = torch.torchvision.nms %boxes, %scores, %float0.25
      : !torch.vtensor<[8,4],f32>, !torch.vtensor<[8],f32>, !torch.float -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

func.func @negative_number_of_rows(%x: !torch.vtensor<[8],f32>) {
  %int-1 = torch.constant.int -1
  %int0 = torch.constant.int 0
  // expected-error @below {{a size is negative}}
  %y = torch.aten.nonzero_static %x, %int-1, %int0
      : !torch.vtensor<[8],f32>, !torch.int, !torch.int -> !torch.vtensor<[?,1],si64>
  return
}

// -----

func.func @scores_for_other_boxes(%boxes: !torch.vtensor<[8,4],f32>, %scores: !torch.vtensor<[7],f32>) {
  %float0.25 = torch.constant.float 0.25
  // expected-error @below {{the sizes of the boxes and the scores differ}}
  %y = torch.torchvision.nms %boxes, %scores, %float0.25
      : !torch.vtensor<[8,4],f32>, !torch.vtensor<[7],f32>, !torch.float -> !torch.vtensor<[?],si64>
  return
}
