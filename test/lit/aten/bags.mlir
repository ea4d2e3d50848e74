// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @bag_sums_the_weighted_rows_of_its_run
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<10x4xf32>
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       cf.assert %{{.+}}, "the offsets fall, or are out of range"
// CHECK:         tensor.extract %[[TABLE]][
// CHECK:       cf.assert %{{.+}}, "the numbers of weights and of indices differ"
// CHECK:         arith.mulf
// CHECK:       call @segment_reduce({{.*}}) : (tensor<1x?x4xf32>, tensor<1x3xi64>) -> tensor<1x2x4xf32>
// CHECK:       func private @segment_reduce({{.*}} attributes {combiner = "sum"
// CHECK:         scf.for
// CHECK:           arith.addf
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
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK:       cf.assert %{{.+}}, "the offsets fall, or are out of range"
// CHECK:       call @segment_reduce(
// CHECK:         arith.maximumf %{{.+}}, %[[FIVE]] : f32
// CHECK:       return {{.*}} : tensor<2xf32>
// CHECK:       func private @segment_reduce({{.*}} attributes {combiner = "max"
// CHECK:         scf.for
// CHECK:           arith.maximumf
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
