// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @loss_negates_the_score_of_the_label
// CHECK-SAME:    %[[SCORES:[^:]+]]: tensor<4x3xf32>, %[[LABELS:[^:]+]]: tensor<4xi64>
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[MINUS_100:.+]] = arith.constant -100 : i64
// CHECK:       %[[COUNTS:.+]] = linalg.generic {{.*}} ins(%[[LABELS]] :
// CHECK-NEXT:  ^bb0(%[[LABELS_I:[^:]+]]: i64
// CHECK:         arith.cmpi ne, %[[LABELS_I]], %[[MINUS_100]] : i64
// CHECK:       %[[KEPT:.+]] = linalg.generic {{.*}} ins(%[[COUNTS]], %[[LABELS]] :
// CHECK-NEXT:  ^bb0(%[[COUNTS_I:[^:]+]]: i1, %[[LABELS_I2:[^:]+]]: i64
// CHECK:         arith.select %[[COUNTS_I]], %[[LABELS_I2]], %[[ZERO_I64]] : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 3"
// CHECK:       %[[SAFE:.+]] = linalg.generic {{.*}} ins(%[[KEPT]] :
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} ins(%[[COUNTS]] :
// CHECK:       %[[PICKED:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xf32>)
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[LABEL:.+]] = tensor.extract %[[SAFE]][%[[ROW]]]
// CHECK:         %[[CLASS:.+]] = arith.index_cast %[[LABEL]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[SCORES]][%[[ROW]], %[[CLASS]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[COUNTS]], %[[PICKED]], %[[WEIGHTS]] :
// CHECK-NEXT:  ^bb0(%[[COUNTS_I2:[^:]+]]: i1, %[[PICKED_I:[^:]+]]: f32, %[[WEIGHTS_I:[^:]+]]: f32
// CHECK:         %[[NEGATED:.+]] = arith.negf %[[PICKED_I]] : f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[NEGATED]], %[[WEIGHTS_I]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[COUNTS_I2]], %[[PRODUCT]], %[[ZERO_F32]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @loss_negates_the_score_of_the_label(
    %scores: !torch.vtensor<[4,3],f32>, %labels: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  %int-100 = torch.constant.int -100
  %y:2 = torch.aten.nll_loss_forward %scores, %labels, %none, %int0, %int-100
      : !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],si64>, !torch.none, !torch.int, !torch.int
      -> !torch.vtensor<[4],f32>, !torch.vtensor<[],f32>
  return %y#0 : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @mean_loss_divides_by_the_total_weight
// CHECK:       cf.assert %{{.+}}, "the sizes of the scores and of the labels differ"
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[LOSSES:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[WEIGHTS]] :
// CHECK:       %[[TOTAL_WEIGHT:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[WEIGHTS]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK:       %[[TOTAL_LOSS:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[LOSSES]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[TOTAL_LOSS]], %[[TOTAL_WEIGHT]] :
// CHECK-NEXT:  ^bb0(%[[TOTAL_LOSS_I:[^:]+]]: f32, %[[TOTAL_WEIGHT_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[TOTAL_LOSS_I]], %[[TOTAL_WEIGHT_I]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @mean_loss_divides_by_the_total_weight(
    %scores: !torch.vtensor<[?,3],f32>, %labels: !torch.vtensor<[?],si64>, %weight: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[],f32> {
  %int1 = torch.constant.int 1
  %int-100 = torch.constant.int -100
  %y:2 = torch.aten.nll_loss_forward %scores, %labels, %weight, %int1, %int-100
      : !torch.vtensor<[?,3],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[3],f32>, !torch.int, !torch.int
      -> !torch.vtensor<[],f32>, !torch.vtensor<[],f32>
  return %y#0 : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @gradient_is_zero_off_the_label
// CHECK-SAME:    %[[GRAD:[^:]+]]: tensor<f32>, %{{[^:]+}}: tensor<4x3xf32>, %{{[^:]+}}: tensor<4xi64>, %[[TOTAL:[^:]+]]: tensor<f32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[SHARE:.+]] = linalg.generic {{.*}} ins(%[[GRAD]], %[[TOTAL]] :
// CHECK-NEXT:  ^bb0(%[[GRAD_I:[^:]+]]: f32, %[[TOTAL_I:[^:]+]]: f32
// CHECK:         arith.divf %[[GRAD_I]], %[[TOTAL_I]] : f32
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 3"
// CHECK:       %[[SAFE:.+]] = linalg.generic
// CHECK:       %[[SLOPES:.+]] = linalg.generic {{.*}} ins(%{{.+}}, %[[SHARE]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%{{[^:]+}}: i1, %[[SHARE_I:[^:]+]]: f32
// CHECK:         arith.negf %[[SHARE_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4x3xf32>)
// CHECK-NEXT:  ^bb0(%[[CLASS:[^:]+]]: i64, %[[LABEL:[^:]+]]: i64, %[[SLOPE:[^:]+]]: f32
// CHECK:         %[[HIT:.+]] = arith.cmpi eq, %[[LABEL]], %[[CLASS]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[HIT]], %[[SLOPE]], %[[ZERO]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @gradient_is_zero_off_the_label(
    %grad: !torch.vtensor<[],f32>, %scores: !torch.vtensor<[4,3],f32>, %labels: !torch.vtensor<[4],si64>,
    %total: !torch.vtensor<[],f32>)
    -> !torch.vtensor<[4,3],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int-100 = torch.constant.int -100
  %y = torch.aten.nll_loss_backward %grad, %scores, %labels, %none, %int1, %int-100, %total
      : !torch.vtensor<[],f32>, !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],si64>, !torch.none, !torch.int, !torch.int, !torch.vtensor<[],f32>
      -> !torch.vtensor<[4,3],f32>
  return %y : !torch.vtensor<[4,3],f32>
}

// -----

func.func @labels_of_the_wrong_rank(%scores: !torch.vtensor<[4,3],f32>, %labels: !torch.vtensor<[4,3],si64>) {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int-100 = torch.constant.int -100
  // expected-error @below {{do not fit the scores}}
  %y:2 = torch.aten.nll_loss_forward %scores, %labels, %none, %int1, %int-100
      : !torch.vtensor<[4,3],f32>, !torch.vtensor<[4,3],si64>, !torch.none, !torch.int, !torch.int
      -> !torch.vtensor<[],f32>, !torch.vtensor<[],f32>
  return
}

// -----

func.func @weights_for_other_classes(
    %scores: !torch.vtensor<[4,3],f32>, %labels: !torch.vtensor<[4],si64>, %weight: !torch.vtensor<[5],f32>) {
  %int1 = torch.constant.int 1
  %int-100 = torch.constant.int -100
  // expected-error @below {{the numbers of weights and of classes differ}}
  %y:2 = torch.aten.nll_loss_forward %scores, %labels, %weight, %int1, %int-100
      : !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],si64>, !torch.vtensor<[5],f32>, !torch.int, !torch.int
      -> !torch.vtensor<[],f32>, !torch.vtensor<[],f32>
  return
}

// -----

func.func @unknown_reduction(
    %scores: !torch.vtensor<[4,3],f32>, %labels: !torch.vtensor<[4],si64>, %grad: !torch.vtensor<[],f32>,
    %total: !torch.vtensor<[],f32>) {
  %none = torch.constant.none
  %int3 = torch.constant.int 3
  %int-100 = torch.constant.int -100
  %int-1 = torch.constant.int -1
  // expected-error @below {{the reduction 3 is not known}}
  %y:2 = torch.aten.nll_loss_forward %scores, %labels, %none, %int3, %int-100
      : !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],si64>, !torch.none, !torch.int, !torch.int
      -> !torch.vtensor<[],f32>, !torch.vtensor<[],f32>
  // expected-error @below {{the reduction -1 is not known}}
  %y1 = torch.aten.nll_loss_backward %grad, %scores, %labels, %none, %int-1, %int-100, %total
      : !torch.vtensor<[],f32>, !torch.vtensor<[4,3],f32>, !torch.vtensor<[4],si64>, !torch.none, !torch.int, !torch.int, !torch.vtensor<[],f32>
      -> !torch.vtensor<[4,3],f32>
  return
}
