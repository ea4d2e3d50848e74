// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @loss_is_minus_the_weighted_entry_of_the_label
// CHECK:       cf.assert %{{.+}}, "the sizes of the scores and of the labels differ"
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 4"
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?xf32>)
// CHECK:         tensor.extract %arg2[
// CHECK:       %[[ENTRIES:.+]] = linalg.generic
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         tensor.extract %arg0[%[[ROW]],
// CHECK:       linalg.generic {{.*}}ins(%[[ENTRIES]], %[[WEIGHTS]] :
// CHECK-NEXT:  ^bb0(%[[ENTRY:[^:]+]]: f32, %[[WEIGHT:[^:]+]]: f32
// CHECK:         %[[MINUS:.+]] = arith.negf %[[ENTRY]] :
// CHECK:         arith.mulf %[[MINUS]], %[[WEIGHT]] :
func.func @loss_is_minus_the_weighted_entry_of_the_label(%x: !torch.vtensor<[?,4],f32>,
    %labels: !torch.vtensor<[?],si64>, %weight: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.NegativeLogLikelihoodLoss"(%x, %labels, %weight) {torch.onnx.reduction = "none"}
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// The ignored label may be out of range. It counts in neither the sum nor the divisor.
// CHECK-LABEL: func @mean_leaves_out_ignored_labels
// CHECK:       %[[KEPT:.+]] = linalg.generic {{.*}}ins(%arg1 :
// CHECK:         arith.cmpi ne, %{{.+}}, %c9_i64
// CHECK:       linalg.generic {{.*}}ins(%[[KEPT]], %arg1 :
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 4"
// CHECK:       %[[ONES:.+]] = linalg.generic {{.*}}ins(%[[KEPT]] :
// CHECK:       %[[LOSSES:.+]] = linalg.generic {{.*}}ins(%[[KEPT]], %{{.+}}, %[[ONES]] :
// CHECK:       %[[COUNT:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%[[ONES]] :
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%[[LOSSES]] :
// CHECK:       linalg.generic {{.*}}ins(%[[TOTAL]], %[[COUNT]] :
// CHECK:         arith.divf
func.func @mean_leaves_out_ignored_labels(%x: !torch.vtensor<[3,4],f32>, %labels: !torch.vtensor<[3],si64>)
    -> !torch.vtensor<[],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.NegativeLogLikelihoodLoss"(%x, %labels) {torch.onnx.ignore_index = 9 : si64}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @cross_entropy_reads_the_log_softmax_of_axis_one
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 :
// CHECK:         arith.maximumf
// CHECK:       %[[SHIFTED:.+]] = linalg.generic {{.*}}ins(%arg0,
// CHECK:         math.exp
// CHECK:       %[[LOGS:.+]] = linalg.generic {{.*}}ins(%[[SHIFTED]], %{{.+}} : tensor<3x4xf32>, tensor<3x1xf32>)
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 4"
// CHECK:       tensor.extract %[[LOGS]][
// CHECK:       arith.negf
// CHECK:       return %{{.+}}, %[[LOGS]] :
func.func @cross_entropy_reads_the_log_softmax_of_axis_one(%x: !torch.vtensor<[3,4],f32>,
    %labels: !torch.vtensor<[3],si64>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3,4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %loss, %logs = torch.operator "onnx.SoftmaxCrossEntropyLoss"(%x, %labels) {torch.onnx.reduction = "none"}
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[3],si64>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3,4],f32>)
  return %loss, %logs : !torch.vtensor<[3],f32>, !torch.vtensor<[3,4],f32>
}

// -----

func.func @unknown_loss_reduction(%x: !torch.vtensor<[3,4],f32>, %labels: !torch.vtensor<[3],si64>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{is not one of none, mean, sum}}
  %y = torch.operator "onnx.NegativeLogLikelihoodLoss"(%x, %labels) {torch.onnx.reduction = "max"} : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}
