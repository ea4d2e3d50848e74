// RUN: torchlin-opt %s --load-patterns %root/examples/rules.py --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @custom_torch_op_is_one_generic
// CHECK-SAME:    %[[X:.+]]: tensor<?x8xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NOT:   linalg.generic
// CHECK:       return %[[Y]]
func.func @custom_torch_op_is_one_generic(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32> {
  %alpha = torch.constant.float 5.000000e-01
  %y = torch.operator "torch.mylib.snake"(%x, %alpha) : (!torch.vtensor<[?,8],f32>, !torch.float) -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

func.func @a_rule_may_refuse(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %alpha = torch.constant.float 0.000000e+00
  // expected-error @below {{mylib.snake on f32[8]: alpha must not be 0}}
  %y = torch.operator "torch.mylib.snake"(%x, %alpha) : (!torch.vtensor<[8],f32>, !torch.float) -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

// CHECK-LABEL: func @custom_onnx_op_reduces_its_axis
// CHECK-SAME:    %[[X:.+]]: tensor<4x8xf32>
// CHECK:       {{"reduction", "parallel"|"parallel", "reduction"|linalg.reduce}}
// CHECK-SAME:    outs(%{{.+}} : tensor<8xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]], %{{.+}} :
// CHECK:       return %[[Y]]
func.func @custom_onnx_op_reduces_its_axis(%x: !torch.vtensor<[4,8],f32>) -> !torch.vtensor<[4,8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.UnitLength"(%x) {torch.onnx_meta.domain = "com.example", torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[4,8],f32>) -> !torch.vtensor<[4,8],f32>
  return %y : !torch.vtensor<[4,8],f32>
}
