// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s

// CHECK-LABEL: func @equal_terms_depend_on_a_hidden_input
// CHECK:       %[[ONES:.+]] = linalg.fill {{.*}} -> tensor<?xi64>
// CHECK:       call @opaque_zero
// CHECK:       %[[ZERO:.+]] = tensor.from_elements
// CHECK:       linalg.generic {{.*}}"reduction"{{.*}} ins(%[[ZERO]], %[[ONES]]
// CHECK:         arith.select
func.func @equal_terms_depend_on_a_hidden_input(%x: !torch.vtensor<[?],si64>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %ones = torch.aten.ones_like %x, %none, %none, %none, %none, %none : !torch.vtensor<[?],si64>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],si64>
  %y = torch.aten.sum %ones, %none : !torch.vtensor<[?],si64>, !torch.none -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}
