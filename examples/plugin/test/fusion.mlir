// RUN: torchlin-opt %s --fuse-linear-relu --convert-torch-to-linalg --split-input-file | FileCheck %s

// CHECK-LABEL: func @aten
// CHECK:       %[[Y:.+]] = call @linear_relu(%arg0, %{{.+}}, %arg2)
// CHECK-NEXT:  return %[[Y]]
// CHECK:       func private @linear_relu({{.*}} torchlin.composite = "linear_relu"
// CHECK:       linalg.matmul
// CHECK:       arith.maximumf
!x = !torch.vtensor<[?,8],f32>
!w = !torch.vtensor<[8,8],f32>
!b = !torch.vtensor<[8],f32>
func.func @aten(%x: !x, %w: !w, %b: !b) -> !x {
  %h = torch.aten.linear %x, %w, %b : !x, !w, !b -> !x
  %y = torch.aten.relu %h : !x -> !x
  return %y : !x
}

// -----

// CHECK-LABEL: func @onnx
// CHECK:       call @linear_relu(
!w = !torch.vtensor<[8,8],f32>
!b = !torch.vtensor<[8],f32>
func.func @onnx(%x: !w, %w: !w, %b: !b) -> !w attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %h = torch.operator "onnx.Gemm"(%x, %w, %b) {torch.onnx.transB = 1 : si64} : (!w, !w, !b) -> !torch.vtensor
  %y = torch.operator "onnx.Relu"(%h) : (!torch.vtensor) -> !w
  return %y : !w
}

// -----

// The product is needed without its ReLU too, so nothing is fused.
// CHECK-LABEL: func @shared
// CHECK-NOT:   call
// CHECK:       return
!w = !torch.vtensor<[8,8],f32>
!b = !torch.vtensor<[8],f32>
func.func @shared(%x: !w, %w: !w, %b: !b) -> (!w, !w) {
  %h = torch.aten.linear %x, %w, %b : !w, !w, !b -> !w
  %y = torch.aten.relu %h : !w -> !w
  return %h, %y : !w, !w
}
