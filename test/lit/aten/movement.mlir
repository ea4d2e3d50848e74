// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:       #[[$ROW:.+]] = affine_map<(d0, d1, d2) -> (d1, 0)>
// CHECK-LABEL: func @expand_is_an_affine_map
// CHECK:       %[[WIDE:.+]] = linalg.generic {indexing_maps = [#[[$ROW]], {{.*}} outs(%{{.+}} : tensor<2x?x4xbf16>)
// CHECK-NOT:   tensor.extract
// CHECK:       return %[[WIDE]]
func.func @expand_is_an_affine_map(%x: !torch.vtensor<[?,1],bf16>) -> !torch.vtensor<[2,?,4],bf16> {
  %two = torch.constant.int 2
  %same = torch.constant.int -1
  %four = torch.constant.int 4
  %false = torch.constant.bool false
  %sizes = torch.prim.ListConstruct %two, %same, %four : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.expand %x, %sizes, %false : !torch.vtensor<[?,1],bf16>, !torch.list<int>, !torch.bool -> !torch.vtensor<[2,?,4],bf16>
  return %y : !torch.vtensor<[2,?,4],bf16>
}

// -----

// CHECK-LABEL: func @repeat_is_a_broadcast_and_a_view
// CHECK:       %[[WIDE:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<3x?xf32>)
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[WIDE]]
// CHECK:       return %[[FLAT]]
func.func @repeat_is_a_broadcast_and_a_view(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %three = torch.constant.int 3
  %counts = torch.prim.ListConstruct %three : (!torch.int) -> !torch.list<int>
  %y = torch.aten.repeat %x, %counts : !torch.vtensor<[?],f32>, !torch.list<int> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @sort_takes_a_kernel_for_each_doubling
// CHECK:       %[[PASSES:.+]] = arith.constant 10 : index
// CHECK:       scf.for %{{.+}} to %[[PASSES]]
// CHECK:         linalg.generic
// CHECK:           scf.while
func.func @sort_takes_a_kernel_for_each_doubling(%x: !torch.vtensor<[1000],f32>) -> !torch.vtensor<[1000],f32> {
  %axis = torch.constant.int 0
  %false = torch.constant.bool false
  %y, %i = torch.aten.sort %x, %axis, %false : !torch.vtensor<[1000],f32>, !torch.int, !torch.bool -> !torch.vtensor<[1000],f32>, !torch.vtensor<[1000],si64>
  return %y : !torch.vtensor<[1000],f32>
}

// -----

// CHECK-LABEL: func @short_half_scan_is_one_pass_in_f32
// CHECK-NOT:   scf.for
// CHECK:       arith.extf
// CHECK:       scf.for {{.*}} -> (f32)
// CHECK:       arith.truncf
func.func @short_half_scan_is_one_pass_in_f32(%x: !torch.vtensor<[8],f16>) -> !torch.vtensor<[8],f16> {
  %axis = torch.constant.int 0
  %none = torch.constant.none
  %y = torch.aten.cumsum %x, %axis, %none : !torch.vtensor<[8],f16>, !torch.int, !torch.none -> !torch.vtensor<[8],f16>
  return %y : !torch.vtensor<[8],f16>
}

// -----

// CHECK-LABEL: func @one_value_under_a_mask_is_a_select
// CHECK-NOT:   scf.
// CHECK:       arith.select
// CHECK-NOT:   scf.
// CHECK:       return
func.func @one_value_under_a_mask_is_a_select(%x: !torch.vtensor<[99],f32>, %mask: !torch.vtensor<[99],i1>, %v: !torch.vtensor<[],f32>) -> !torch.vtensor<[99],f32> {
  %false = torch.constant.bool false
  %at = torch.prim.ListConstruct %mask : (!torch.vtensor<[99],i1>) -> !torch.list<optional<vtensor>>
  %y = torch.aten.index_put %x, %at, %v, %false : !torch.vtensor<[99],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[],f32>, !torch.bool -> !torch.vtensor<[99],f32>
  return %y : !torch.vtensor<[99],f32>
}

// -----

func.func @select_past_the_end(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[],f32> {
  %axis = torch.constant.int 0
  %index = torch.constant.int 3
  // expected-error @+1 {{an index is out of range for size 3}}
  %y = torch.aten.select.int %x, %axis, %index : !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}
