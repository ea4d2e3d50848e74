// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// CHECK-LABEL: // best_five: 2 steps
// CHECK:       top_k {{.*}} with indices
// CHECK-NEXT:  elementwise {{.*}} gather
func.func @best_five(%x: !torch.vtensor<[4,?],f32>) -> !torch.vtensor<[4,5],f32> {
  %int5 = torch.constant.int 5
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %y:2 = torch.aten.topk %x, %int5, %int1, %true, %true
      : !torch.vtensor<[4,?],f32>, !torch.int, !torch.int, !torch.bool, !torch.bool
      -> !torch.vtensor<[4,5],f32>, !torch.vtensor<[4,5],si64>
  return %y#0 : !torch.vtensor<[4,5],f32>
}

// CHECK-LABEL: // sorted_integers: 1 step
// CHECK:       sort {{.*}} values only
func.func @sorted_integers(%x: !torch.vtensor<[1000],si64>) -> !torch.vtensor<[1000],si64> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %y:2 = torch.aten.sort %x, %int0, %false
      : !torch.vtensor<[1000],si64>, !torch.int, !torch.bool
      -> !torch.vtensor<[1000],si64>, !torch.vtensor<[1000],si64>
  return %y#0 : !torch.vtensor<[1000],si64>
}

// CHECK-LABEL: // kept_boxes:
// CHECK-NOT:   top_k
// CHECK:       suppression
func.func @kept_boxes(%boxes: !torch.vtensor<[1,?,4],f32>, %scores: !torch.vtensor<[1,8,?],f32>,
    %most: !torch.vtensor<[1],si64>) -> !torch.vtensor<[?,3],si64> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.NonMaxSuppression"(%boxes, %scores, %most)
      : (!torch.vtensor<[1,?,4],f32>, !torch.vtensor<[1,8,?],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?,3],si64>
  return %y : !torch.vtensor<[?,3],si64>
}
