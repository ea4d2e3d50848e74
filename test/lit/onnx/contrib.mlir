// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @squared_distance_takes_no_root
// CHECK:       arith.subf
// CHECK:       arith.mulf
// CHECK:       arith.addf
// CHECK-NOT:   math.sqrt
// CHECK:       return %{{.+}} : tensor<?x5xf32>
func.func @squared_distance_takes_no_root(%a: !torch.vtensor<[?,3],f32>, %b: !torch.vtensor<[5,3],f32>) -> !torch.vtensor<[?,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.CDist"(%a, %b) {torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[5,3],f32>) -> !torch.vtensor<[?,5],f32>
  return %y : !torch.vtensor<[?,5],f32>
}

// -----

func.func @other_metric(%a: !torch.vtensor<[5,3],f32>) -> !torch.vtensor<[5,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{the metric 'cosine' is not supported}}
  %y = torch.operator "onnx.CDist"(%a, %a) {torch.onnx.metric = "cosine", torch.onnx_meta.domain = "com.microsoft"}
      : (!torch.vtensor<[5,3],f32>, !torch.vtensor<[5,3],f32>) -> !torch.vtensor<[5,5],f32>
  return %y : !torch.vtensor<[5,5],f32>
}
