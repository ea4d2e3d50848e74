// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @short_sum_stays_in_f32
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0 : tensor<64xf32>) outs(%{{.+}} : tensor<f32>)
// CHECK:       return %[[SUM]]
func.func @short_sum_stays_in_f32(%x: !torch.vtensor<[64],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %y = torch.aten.sum %x, %none : !torch.vtensor<[64],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @long_sum_accumulates_in_f64
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}} ins(%arg0 : tensor<100000xf32>) outs(%{{.+}} : tensor<f64>)
// CHECK:       linalg.generic {{.*}} ins(%[[SUM]]
// CHECK:         arith.truncf
func.func @long_sum_accumulates_in_f64(%x: !torch.vtensor<[100000],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %y = torch.aten.sum %x, %none : !torch.vtensor<[100000],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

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

// -----

func.func @argmax_of_nothing(%x: !torch.vtensor<[0],f32>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  // expected-error @below {{an empty axis has no largest or smallest element}}
  %y = torch.aten.argmax %x, %none, %false : !torch.vtensor<[0],f32>, !torch.none, !torch.bool -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}
