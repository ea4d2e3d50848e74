// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @embedding_checks_its_indices_and_reads_rows
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<10x4xf32>, %[[IDS:[^:]+]]: tensor<?xi64>
// CHECK-DAG:   %[[NINE:.+]] = arith.constant 9 : i64
// CHECK-DAG:   %[[ZERO_I32:.+]] = arith.constant 0 : i32
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK-DAG:   %[[TEN:.+]] = arith.constant 10 : i64
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK:       %[[FAULTS:.+]] = linalg.generic {{.*}} ins(%[[IDS]] :
// CHECK-NEXT:  ^bb0(%[[IDS_I:[^:]+]]: i64
// CHECK:         %[[ABOVE:.+]] = arith.cmpi sge, %[[IDS_I]], %[[ZERO_I64]] : i64
// CHECK:         %[[BELOW:.+]] = arith.cmpi slt, %[[IDS_I]], %[[TEN]] : i64
// CHECK:         %[[INSIDE:.+]] = arith.andi %[[ABOVE]], %[[BELOW]] : i1
// CHECK:         arith.xori %[[INSIDE]], %[[TRUE]] : i1
// CHECK:       %[[WORST:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[FAULTS]] : {{.*}}) outs({{.*}} : tensor<i32>)
// CHECK:       %[[FAULT:.+]] = tensor.extract %[[WORST]][]
// CHECK:       %[[FINE:.+]] = arith.cmpi sle, %[[FAULT]], %[[ZERO_I32]] : i32
// CHECK:       cf.assert %[[FINE]], "an index is out of range for size 10"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[IDS]] :
// CHECK-NEXT:  ^bb0(%[[IDS_I2:[^:]+]]: i64
// CHECK:         %[[MAX:.+]] = arith.maxsi %[[IDS_I2]], %[[ZERO_I64]] : i64
// CHECK:         %[[MIN:.+]] = arith.minsi %[[MAX]], %[[NINE]] : i64
// CHECK:         linalg.yield %[[MIN]] : i64
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0)>
// CHECK-SAME:      ins(%[[SAFE]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_I:[^:]+]]: i64
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[SAFE_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[TABLE]][%[[ROW]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @embedding_checks_its_indices_and_reads_rows(
    %table: !torch.vtensor<[10,4],f32>, %ids: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?,4],f32> {
  %int-1 = torch.constant.int -1
  %false = torch.constant.bool false
  %y = torch.aten.embedding %table, %ids, %int-1, %false, %false
      : !torch.vtensor<[10,4],f32>, !torch.vtensor<[?],si64>, !torch.int, !torch.bool, !torch.bool
      -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @index_select_replaces_one_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x10xf32>, %[[AT:[^:]+]]: tensor<5xi64>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[AT]] :
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[SAFE]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_I:[^:]+]]: i64
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[SAFE_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[ROW]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @index_select_replaces_one_axis(
    %x: !torch.vtensor<[3,10],f32>, %at: !torch.vtensor<[5],si64>) -> !torch.vtensor<[3,5],f32> {
  %int1 = torch.constant.int 1
  %y = torch.aten.index_select %x, %int1, %at
      : !torch.vtensor<[3,10],f32>, !torch.int, !torch.vtensor<[5],si64> -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @gather_keeps_the_other_coordinates
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x10xf32>, %[[AT:[^:]+]]: tensor<3x5xi64>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[AT]] :
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      ins(%[[SAFE]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_I:[^:]+]]: i64
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[SAFE_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[ROW]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @gather_keeps_the_other_coordinates(
    %x: !torch.vtensor<[3,10],f32>, %at: !torch.vtensor<[3,5],si64>) -> !torch.vtensor<[3,5],f32> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %y = torch.aten.gather %x, %int1, %at, %false
      : !torch.vtensor<[3,10],f32>, !torch.int, !torch.vtensor<[3,5],si64>, !torch.bool -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @take_reads_the_flat_tensor_and_wraps_negatives
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>, %[[AT:[^:]+]]: tensor<5xi64>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[C12:.+]] = arith.constant 12 : i64
// CHECK-DAG:   %[[MINUS_12:.+]] = arith.constant -12 : i64
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:         arith.cmpi sge, %{{.+}}, %[[MINUS_12]] : i64
// CHECK:         arith.cmpi slt, %{{.+}}, %[[C12]] : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 12"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[AT]] :
// CHECK-NEXT:  ^bb0(%[[AT_I:[^:]+]]: i64
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpi slt, %[[AT_I]], %[[ZERO]] : i64
// CHECK:         %[[WRAPPED:.+]] = arith.addi %[[AT_I]], %[[C12]] : i64
// CHECK:         arith.select %[[NEGATIVE]], %[[WRAPPED]], %[[AT_I]] : i64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SAFE]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_I:[^:]+]]: i64
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[SAFE_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[FLAT]][%[[CAST]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @take_reads_the_flat_tensor_and_wraps_negatives(
    %x: !torch.vtensor<[3,4],f32>, %at: !torch.vtensor<[5],si64>) -> !torch.vtensor<[5],f32> {
  %y = torch.operator "torch.aten.take"(%x, %at)
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[5],si64>) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @index_reads_a_point_for_each_pair
// CHECK-SAME:    %[[X:[^:]+]]: tensor<6x7xf32>, %[[ROWS:[^:]+]]: tensor<5xi64>, %[[COLUMNS:[^:]+]]: tensor<5xi64>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 6"
// CHECK:       %[[SAFE_ROWS:.+]] = linalg.generic {{.*}} ins(%[[ROWS]] :
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 7"
// CHECK:       %[[SAFE_COLUMNS:.+]] = linalg.generic {{.*}} ins(%[[COLUMNS]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SAFE_ROWS]], %[[SAFE_COLUMNS]] :
// CHECK-NEXT:  ^bb0(%[[SAFE_ROWS_I:[^:]+]]: i64, %[[SAFE_COLUMNS_I:[^:]+]]: i64
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[SAFE_ROWS_I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[SAFE_COLUMNS_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[ROW]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @index_reads_a_point_for_each_pair(
    %x: !torch.vtensor<[6,7],f32>, %rows: !torch.vtensor<[5],si64>, %columns: !torch.vtensor<[5],si64>)
    -> !torch.vtensor<[5],f32> {
  %list_rows_columns = torch.prim.ListConstruct %rows, %columns : (!torch.vtensor<[5],si64>, !torch.vtensor<[5],si64>) -> !torch.list<vtensor>
  %y = torch.aten.index.Tensor %x, %list_rows_columns
      : !torch.vtensor<[6,7],f32>, !torch.list<vtensor> -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

func.func @float_indices(%x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[5],f32>) {
  %int0 = torch.constant.int 0
  // expected-error @below {{indices must be integers}}
  %y = torch.aten.index_select %x, %int0, %at
      : !torch.vtensor<[10],f32>, !torch.int, !torch.vtensor<[5],f32> -> !torch.vtensor<[5],f32>
  return
}

// -----

func.func @indices_of_another_rank(%x: !torch.vtensor<[3,10],f32>, %at: !torch.vtensor<[5],si64>) {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  // expected-error @below {{need one rank}}
  %y = torch.aten.gather %x, %int1, %at, %false
      : !torch.vtensor<[3,10],f32>, !torch.int, !torch.vtensor<[5],si64>, !torch.bool -> !torch.vtensor<[5],f32>
  return
}

// -----

func.func @too_many_indices(%x: !torch.vtensor<[6],f32>, %at: !torch.vtensor<[5],si64>) {
  %list_at_at = torch.prim.ListConstruct %at, %at : (!torch.vtensor<[5],si64>, !torch.vtensor<[5],si64>) -> !torch.list<vtensor>
  // expected-error @below {{2 indices are too many}}
  %y = torch.aten.index.Tensor %x, %list_at_at
      : !torch.vtensor<[6],f32>, !torch.list<vtensor> -> !torch.vtensor<[5],f32>
  return
}
