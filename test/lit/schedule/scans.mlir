// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// CHECK-LABEL: // fused_scan: 1 step
// CHECK:       scan {{.*}} sum by rows {{.*}} + exp, sqrt
func.func @fused_scan(%x: !torch.vtensor<[?,100],f32>) -> !torch.vtensor<[?,100],f32> {
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %e = torch.aten.exp %x : !torch.vtensor<[?,100],f32> -> !torch.vtensor<[?,100],f32>
  %s = torch.aten.cumsum %e, %int1, %none : !torch.vtensor<[?,100],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,100],f32>
  %y = torch.aten.sqrt %s : !torch.vtensor<[?,100],f32> -> !torch.vtensor<[?,100],f32>
  return %y : !torch.vtensor<[?,100],f32>
}

// CHECK-LABEL: // first_axis: 1 step
// CHECK:       scan {{.*}} product by columns
func.func @first_axis(%x: !torch.vtensor<[?,100],f32>) -> !torch.vtensor<[?,100],f32> {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %y = torch.aten.cumprod %x, %int0, %none : !torch.vtensor<[?,100],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,100],f32>
  return %y : !torch.vtensor<[?,100],f32>
}

// Several tasks must first learn where each of them starts.
// CHECK-LABEL: // selected:
// CHECK:       count {{.*}} tasks
// CHECK-NEXT:  true_positions {{.*}} tasks
// CHECK-NEXT:  elementwise {{.*}} + gather
func.func @selected(%x: !torch.vtensor<[100000],f32>, %mask: !torch.vtensor<[100000],i1>) -> !torch.vtensor<[?],f32> {
  %y = torch.aten.masked_select %x, %mask : !torch.vtensor<[100000],f32>, !torch.vtensor<[100000],i1> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// CHECK-LABEL: // expanded: 2 steps
// CHECK:       expand {{.*}} 1 task
func.func @expanded(%x: !torch.vtensor<[99],f32>, %mask: !torch.vtensor<[99],i1>, %source: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[99],f32> {
  %y = torch.aten.masked_scatter %x, %mask, %source
      : !torch.vtensor<[99],f32>, !torch.vtensor<[99],i1>, !torch.vtensor<[?],f32> -> !torch.vtensor<[99],f32>
  return %y : !torch.vtensor<[99],f32>
}

// CHECK-LABEL: // repeated:
// CHECK:       scan
// CHECK:       repeat {{.*}}:i64[?]
func.func @repeated(%counts: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?],si64> {
  %none = torch.constant.none
  %y = torch.operator "torch.aten.repeat_interleave.Tensor"(%counts, %none) : (!torch.vtensor<[?],si64>, !torch.none) -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}
