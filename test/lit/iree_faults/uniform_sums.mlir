// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s

// CHECK-LABEL: func @equal_terms_depend_on_their_index
// CHECK:       %[[ONES:.+]] = linalg.fill {{.*}} -> tensor<?xi64>
// CHECK:       %[[TERMS:.+]] = linalg.generic {{.*}} ins(%[[ONES]]
// CHECK:         linalg.index 0
// CHECK:       linalg.generic {{.*}}"reduction"{{.*}} ins(%[[TERMS]]
func.func @equal_terms_depend_on_their_index(%x: !torch.vtensor<[?],si64>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %ones = torch.aten.ones_like %x, %none, %none, %none, %none, %none : !torch.vtensor<[?],si64>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],si64>
  %y = torch.aten.sum %ones, %none : !torch.vtensor<[?],si64>, !torch.none -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}
