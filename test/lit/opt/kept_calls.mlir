// RUN: torchlin-opt %s --torchlin-keep-as-calls=ops=onnx.Concat --convert-torch-to-linalg=guards=false | FileCheck %s
// RUN: torchlin-opt %s --torchlin-keep-as-calls='ops=onnx.Concat bodies' --convert-torch-to-linalg | FileCheck %s --check-prefix=BODY

// The op's rule gives the result its type and its sizes, so the sum needs no test for a broadcast.
// CHECK-LABEL: func @main
// CHECK-NOT:   linalg
// CHECK:       %[[Y:.+]] = call @onnx_Concat(%arg0, %arg0) : (tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x2xf32>
// CHECK-NOT:   {{cf.assert|tensor.dim %0}}
// CHECK:       linalg.generic {{.*}} ins(%[[Y]], %arg0
// CHECK:       func private @onnx_Concat(tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x2xf32> attributes {onnx.axis = 1 : si64, torchlin.op = "onnx.Concat", torchlin.operands = [0, 1]}

// BODY:        call @onnx.Concat(%arg0, %arg0)
// BODY:        func private @onnx.Concat({{.*}} onnx.axis = 1 : si64, torchlin.composite = "onnx.Concat"
// BODY:        return
!t = !torch.vtensor<[?,1],f32>
func.func @main(%x: !t) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a = torch.operator "onnx.Concat"(%x, %x) {torch.onnx.axis = 1 : si64} : (!t, !t) -> !torch.vtensor
  %y = torch.operator "onnx.Add"(%a, %x) : (!torch.vtensor, !t) -> !torch.vtensor
  return %y : !torch.vtensor
}
