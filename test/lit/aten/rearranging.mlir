// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @triu_keeps_what_is_above_its_diagonal
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         %[[DIFFERENCE:.+]] = arith.subi %[[COLUMN]], %[[ROW]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[DIFFERENCE]] :
// CHECK:         %[[ABOVE:.+]] = arith.cmpi sge, %[[CAST]], %[[ONE]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[ABOVE]], %[[X_I]], %[[ZERO]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @triu_keeps_what_is_above_its_diagonal(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %int1 = torch.constant.int 1
  %y = torch.aten.triu %x, %int1 : !torch.vtensor<[?,4],f32>, !torch.int -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @triangle_indices_are_a_constant
// CHECK:       %[[TABLE:.+]] = arith.constant dense<{{\[}}[0, 1, 1], [0, 0, 1]]> : tensor<2x3xi64>
// CHECK:       return %[[TABLE]] :
func.func @triangle_indices_are_a_constant() -> !torch.vtensor<[2,3],si64> {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %y = torch.aten.tril_indices %int2, %int2, %int0, %none, %none, %none, %none
      : !torch.int, !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[2,3],si64>
  return %y : !torch.vtensor<[2,3],si64>
}

// -----

// CHECK-LABEL: func @diagonal_starts_at_its_offset
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<3xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = arith.addi %[[I]], %[[ONE]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[I]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @diagonal_starts_at_its_offset(%x: !torch.vtensor<[4,4],f32>) -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %y = torch.aten.diagonal %x, %int1, %int0, %int1
      : !torch.vtensor<[4,4],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @diagonal_scatter_keeps_the_rest
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x4xf32>, %[[NEW:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[ON:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[CHOSEN:.+]] = scf.if %[[ON]] -> (f32)
// CHECK:           %[[READ:.+]] = tensor.extract %[[NEW]][%[[I]]]
// CHECK:           scf.yield %[[READ]] : f32
// CHECK:         } else {
// CHECK:           scf.yield %[[X_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @diagonal_scatter_keeps_the_rest(
    %x: !torch.vtensor<[4,4],f32>, %new: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4,4],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %y = torch.aten.diagonal_scatter %x, %new, %int0, %int0, %int1
      : !torch.vtensor<[4,4],f32>, !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[4,4],f32>
  return %y : !torch.vtensor<[4,4],f32>
}

// -----

// CHECK-LABEL: func @diag_embed_is_zero_off_the_diagonal
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3xf32>
// CHECK-DAG:   %[[MINUS_ONE:.+]] = arith.constant -1 : index
// CHECK:       %[[ZEROS:.+]] = arith.constant dense<0.000000e+00>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[ZEROS]] :
// CHECK-NEXT:  ^bb0(%[[ZEROS_I:[^:]+]]: f32
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[SHIFTED:.+]] = arith.addi %[[J]], %[[MINUS_ONE]] : index
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[SHIFTED]] :
// CHECK:         %[[ON:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[CHOSEN:.+]] = scf.if %[[ON]] -> (f32)
// CHECK:           %[[READ:.+]] = tensor.extract %[[X]][%[[I]]]
// CHECK:           scf.yield %[[READ]] : f32
// CHECK:         } else {
// CHECK:           scf.yield %[[ZEROS_I]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @diag_embed_is_zero_off_the_diagonal(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[4,4],f32> {
  %int1 = torch.constant.int 1
  %int-2 = torch.constant.int -2
  %int-1 = torch.constant.int -1
  %y = torch.aten.diag_embed %x, %int1, %int-2, %int-1
      : !torch.vtensor<[3],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4,4],f32>
  return %y : !torch.vtensor<[4,4],f32>
}

// -----

// CHECK-LABEL: func @roll_moves_the_tail_to_the_front
// CHECK-SAME:    %[[X:[^:]+]]: tensor<5xf32>
// CHECK:       %[[TAIL:.+]] = tensor.extract_slice %[[X]][3] [2] [1]
// CHECK:       %[[HEAD:.+]] = tensor.extract_slice %[[X]][0] [3] [1]
// CHECK:       %[[JOINED:.+]] = tensor.concat dim(0) %[[TAIL]], %[[HEAD]] :
// CHECK:       return %[[JOINED]] :
func.func @roll_moves_the_tail_to_the_front(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor<[5],f32> {
  %int7 = torch.constant.int 7
  %int0 = torch.constant.int 0
  %list_7 = torch.prim.ListConstruct %int7 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.roll %x, %list_7, %list_0
      : !torch.vtensor<[5],f32>, !torch.list<int>, !torch.list<int> -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @unfold_reads_overlapping_windows
// CHECK-SAME:    %[[X:[^:]+]]: tensor<9xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4x3xf32>)
// CHECK:         %[[WINDOW:.+]] = linalg.index 0
// CHECK:         %[[TAP:.+]] = linalg.index 1
// CHECK:         %[[START:.+]] = arith.muli %[[WINDOW]], %[[TWO]] : index
// CHECK:         %[[SUM:.+]] = arith.addi %[[START]], %[[TAP]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[SUM]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @unfold_reads_overlapping_windows(%x: !torch.vtensor<[9],f32>) -> !torch.vtensor<[4,3],f32> {
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %int2 = torch.constant.int 2
  %y = torch.aten.unfold %x, %int0, %int3, %int2
      : !torch.vtensor<[9],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4,3],f32>
  return %y : !torch.vtensor<[4,3],f32>
}

// -----

// CHECK-LABEL: func @as_strided_reads_the_flat_tensor
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x5xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : index
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7 : index
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x3xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[DOWN:.+]] = arith.muli %[[I]], %[[SEVEN]] : index
// CHECK:         %[[ACROSS:.+]] = arith.muli %[[J]], %[[TWO]] : index
// CHECK:         %[[SUM:.+]] = arith.addi %[[DOWN]], %[[ACROSS]] : index
// CHECK:         %[[POSITION:.+]] = arith.addi %[[SUM]], %[[FIVE]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[FLAT]][%[[POSITION]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @as_strided_reads_the_flat_tensor(%x: !torch.vtensor<[4,5],f32>) -> !torch.vtensor<[2,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int7 = torch.constant.int 7
  %int5 = torch.constant.int 5
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_7_2 = torch.prim.ListConstruct %int7, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.as_strided %x, %list_2_3, %list_7_2, %int5
      : !torch.vtensor<[4,5],f32>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @dynamic_as_strided_is_checked
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi sgt, %[[CAST]], %[[FOUR]] : i64
// CHECK:       cf.assert %[[TEST]], "the view reaches outside its operand"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<3xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[PRODUCT:.+]] = arith.muli %[[I]], %[[TWO]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[PRODUCT]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @dynamic_as_strided_is_checked(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[3],f32> {
  %int3 = torch.constant.int 3
  %int2 = torch.constant.int 2
  %none = torch.constant.none
  %list_3 = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.as_strided %x, %list_3, %list_2, %none
      : !torch.vtensor<[?],f32>, !torch.list<int>, !torch.list<int>, !torch.none -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @as_strided_scatter_writes_the_flat_tensor
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x5xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<3xi64>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[PRODUCT:.+]] = arith.muli %[[I]], %[[TWO]] : index
// CHECK:         %[[SUM:.+]] = arith.addi %[[PRODUCT]], %[[ONE]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[SUM]] :
// CHECK:         linalg.yield %[[CAST]] : i64
// CHECK:       tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       call @scatter(
// CHECK:       %[[Y:.+]] = tensor.expand_shape %{{.+}} {{\[}}[0, 1]] {{.*}} into tensor<4x5xf32>
// CHECK:       return %[[Y]] :
func.func @as_strided_scatter_writes_the_flat_tensor(
    %x: !torch.vtensor<[4,5],f32>, %new: !torch.vtensor<[3],f32>) -> !torch.vtensor<[4,5],f32> {
  %int3 = torch.constant.int 3
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %list_3 = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.as_strided_scatter %x, %new, %list_3, %list_2, %int1
      : !torch.vtensor<[4,5],f32>, !torch.vtensor<[3],f32>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[4,5],f32>
  return %y : !torch.vtensor<[4,5],f32>
}

// -----

// CHECK-LABEL: func @one_hot_compares_with_the_class
// CHECK-SAME:    %[[LABELS:[^:]+]]: tensor<?xi64>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 5"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[LABELS]] :
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0)>
// CHECK-SAME:      ins(%[[SAFE]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_I:[^:]+]]: i64
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[CLASS:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[TEST:.+]] = arith.cmpi eq, %[[SAFE_I]], %[[CLASS]] : i64
// CHECK:         %[[WIDE:.+]] = arith.extui %[[TEST]] : i1 to i64
// CHECK:         linalg.yield %[[WIDE]] : i64
// CHECK:       return %[[Y]] :
func.func @one_hot_compares_with_the_class(%labels: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?,5],si64> {
  %int5 = torch.constant.int 5
  %y = torch.aten.one_hot %labels, %int5 : !torch.vtensor<[?],si64>, !torch.int -> !torch.vtensor<[?,5],si64>
  return %y : !torch.vtensor<[?,5],si64>
}

// -----

func.func @more_shifts_than_axes(%x: !torch.vtensor<[4,4],f32>) {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %list_1_2 = torch.prim.ListConstruct %int1, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{shifts and dims differ in length}}
  %y = torch.aten.roll %x, %list_1_2, %list_0
      : !torch.vtensor<[4,4],f32>, !torch.list<int>, !torch.list<int> -> !torch.vtensor<[4,4],f32>
  return
}

// -----

func.func @windows_that_do_not_advance_or_fit(%x: !torch.vtensor<[4],f32>) {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %int5 = torch.constant.int 5
  %int1 = torch.constant.int 1
  // expected-error @below {{the step must be positive}}
  %y = torch.aten.unfold %x, %int0, %int2, %int0
      : !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[?,2],f32>
  // expected-error @below {{the room beside a window is negative}}
  %y1 = torch.aten.unfold %x, %int0, %int5, %int1
      : !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[?,5],f32>
  return
}

// -----

func.func @strides_that_do_not_fit(%x: !torch.vtensor<[6],f32>) {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %int4 = torch.constant.int 4
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{size and stride differ in length}}
  %y = torch.aten.as_strided %x, %list_2_3, %list_1, %none
      : !torch.vtensor<[6],f32>, !torch.list<int>, !torch.list<int>, !torch.none -> !torch.vtensor<[2,3],f32>
  %list_4_1 = torch.prim.ListConstruct %int4, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{the view reaches outside its operand}}
  %y1 = torch.aten.as_strided %x, %list_2_3, %list_4_1, %none
      : !torch.vtensor<[6],f32>, !torch.list<int>, !torch.list<int>, !torch.none -> !torch.vtensor<[2,3],f32>
  return
}

// -----

func.func @classes_of_no_labels(%labels: !torch.vtensor<[0],si64>) {
  %int-1 = torch.constant.int -1
  // expected-error @below {{an empty tensor does not tell the number of classes}}
  %y = torch.aten.one_hot %labels, %int-1 : !torch.vtensor<[0],si64>, !torch.int -> !torch.vtensor<[0,?],si64>
  return
}

// -----

func.func @diagonal_of_one_axis(%x: !torch.vtensor<[4,4],f32>) {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  // expected-error @below {{a diagonal needs two different axes}}
  %y = torch.aten.diagonal %x, %int0, %int1, %int1
      : !torch.vtensor<[4,4],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4],f32>
  return
}
