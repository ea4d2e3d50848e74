// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @bag_sums_the_weighted_rows_of_its_run
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<10x4xf32>, %[[IDS:[^:]+]]: tensor<?xi64>, %{{[^:]+}}: tensor<3xi64>, %[[WEIGHTS:[^:]+]]: tensor<?xf32>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[IDS]] :
// CHECK:       cf.assert %{{.+}}, "the numbers of weights and of indices differ"
// CHECK:       cf.assert %{{.+}}, "the offsets fall, or are out of range"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x4xf32>)
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:           %[[ID:.+]] = tensor.extract %[[SAFE]][%{{.+}}]
// CHECK:           %[[ROW:.+]] = arith.index_cast %[[ID]] :
// CHECK:           %[[ENTRY:.+]] = tensor.extract %[[TABLE]][%[[ROW]], %[[COLUMN]]]
// CHECK:           %[[WEIGHT:.+]] = tensor.extract %[[WEIGHTS]][%{{.+}}]
// CHECK:           %[[PRODUCT:.+]] = arith.mulf %[[ENTRY]], %[[WEIGHT]] : f32
// CHECK:           arith.addf %{{.+}}, %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @bag_sums_the_weighted_rows_of_its_run(
    %table: !torch.vtensor<[10,4],f32>, %ids: !torch.vtensor<[?],si64>, %offsets: !torch.vtensor<[3],si64>,
    %weights: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[2,4],f32> {
  %false = torch.constant.bool false
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %int-1 = torch.constant.int -1
  %y:4 = torch.aten._embedding_bag %table, %ids, %offsets, %false, %int0, %false, %weights, %true, %int-1
      : !torch.vtensor<[10,4],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[3],si64>, !torch.bool, !torch.int, !torch.bool, !torch.vtensor<[?],f32>, !torch.bool, !torch.int
      -> !torch.vtensor<[2,4],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>
  return %y#0 : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @segment_maximum_starts_from_its_initial
// CHECK-SAME:    %[[X:[^:]+]]: tensor<6xf32>, %[[OFFSETS:[^:]+]]: tensor<3xi64>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6 : i64
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK:       %[[STARTS:.+]] = tensor.extract_slice %[[OFFSETS]][0] [2] [1]
// CHECK:       %[[ENDS:.+]] = tensor.extract_slice %[[OFFSETS]][1] [2] [1]
// CHECK:       linalg.generic {{.*}} ins(%[[STARTS]], %[[ENDS]] :
// CHECK-NEXT:  ^bb0(%[[STARTS_I:[^:]+]]: i64, %[[ENDS_I:[^:]+]]: i64
// CHECK:         arith.cmpi sge, %[[STARTS_I]], %[[ZERO_I64]] : i64
// CHECK:         arith.cmpi sle, %[[STARTS_I]], %[[ENDS_I]] : i64
// CHECK:         arith.cmpi sle, %[[ENDS_I]], %[[SIX]] : i64
// CHECK:       cf.assert %{{.+}}, "the offsets fall, or are out of range"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2xf32>)
// CHECK:         tensor.extract %[[OFFSETS]][%{{.+}}]
// CHECK:         tensor.extract %[[OFFSETS]][%{{.+}}]
// CHECK:         scf.for %{{.+}} = %[[ZERO_INDEX]] to %{{.+}} step %[[ONE]] iter_args(%[[CARRIED:[^ ]+]] = %[[FIVE]], %{{.+}} = %[[ZERO_I64]]) -> (f32, i64)
// CHECK:           %[[READ:.+]] = tensor.extract %[[X]][%{{.+}}]
// CHECK:           arith.maximumf %[[CARRIED]], %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @segment_maximum_starts_from_its_initial(
    %x: !torch.vtensor<[6],f32>, %offsets: !torch.vtensor<[3],si64>) -> !torch.vtensor<[2],f32> {
  %max = torch.constant.str "max"
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %float5.0 = torch.constant.float 5.0
  %y = torch.operator "torch.aten.segment_reduce"(%x, %max, %none, %none, %offsets, %int0, %false, %float5.0)
      : (!torch.vtensor<[6],f32>, !torch.str, !torch.none, !torch.none, !torch.vtensor<[3],si64>, !torch.int, !torch.bool, !torch.float)
      -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

func.func @unknown_mode_of_a_bag(
    %table: !torch.vtensor<[10,4],f32>, %ids: !torch.vtensor<[5],si64>, %offsets: !torch.vtensor<[3],si64>) {
  %false = torch.constant.bool false
  %int-1 = torch.constant.int -1
  %none = torch.constant.none
  // expected-error @below {{the mode -1 is not known}}
  %y:4 = torch.aten._embedding_bag %table, %ids, %offsets, %false, %int-1, %false, %none, %false, %int-1
      : !torch.vtensor<[10,4],f32>, !torch.vtensor<[5],si64>, !torch.vtensor<[3],si64>, !torch.bool, !torch.int, !torch.bool, !torch.none, !torch.bool, !torch.int
      -> !torch.vtensor<[3,4],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>
  return
}

// -----

func.func @weights_for_other_indices(
    %table: !torch.vtensor<[10,4],f32>, %ids: !torch.vtensor<[5],si64>, %offsets: !torch.vtensor<[3],si64>,
    %weights: !torch.vtensor<[4],f32>) {
  %false = torch.constant.bool false
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  // expected-error @below {{the numbers of weights and of indices differ}}
  %y:4 = torch.aten._embedding_bag %table, %ids, %offsets, %false, %int0, %false, %weights, %false, %int-1
      : !torch.vtensor<[10,4],f32>, !torch.vtensor<[5],si64>, !torch.vtensor<[3],si64>, !torch.bool, !torch.int, !torch.bool, !torch.vtensor<[4],f32>, !torch.bool, !torch.int
      -> !torch.vtensor<[3,4],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>
  return
}

// -----

func.func @segments_without_lengths_or_offsets(%x: !torch.vtensor<[6],f32>) {
  %sum = torch.constant.str "sum"
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  // expected-error @below {{it needs a known reduction, and lengths or offsets that end at the axis}}
  %y = torch.operator "torch.aten.segment_reduce"(%x, %sum, %none, %none, %none, %int0, %false, %none)
      : (!torch.vtensor<[6],f32>, !torch.str, !torch.none, !torch.none, !torch.none, !torch.int, !torch.bool, !torch.none)
      -> !torch.vtensor<[2],f32>
  return
}
