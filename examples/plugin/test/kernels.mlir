// RUN: torchlin-opt %s --fuse-linear-relu --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s

// CHECK:     linear_relu {{.*}} by tiled
// CHECK:     func @floats
!x = !torch.vtensor<[?,8],f32>
!w = !torch.vtensor<[8,8],f32>
!b = !torch.vtensor<[8],f32>
func.func @floats(%x: !x, %w: !w, %b: !b) -> !x {
  %h = torch.aten.linear %x, %w, %b : !x, !w, !b -> !x
  %y = torch.aten.relu %h : !x -> !x
  return %y : !x
}

// -----

// The kernel declines, and the schedule plans the composite's body.
// CHECK:     it takes f32, and a bias for each column
// CHECK-NOT: by tiled
// CHECK:     func @doubles
!w = !torch.vtensor<[8,8],f64>
!b = !torch.vtensor<[8],f64>
func.func @doubles(%x: !w, %w: !w, %b: !b) -> !w {
  %h = torch.aten.linear %x, %w, %b : !w, !w, !b -> !w
  %y = torch.aten.relu %h : !w -> !w
  return %y : !w
}
