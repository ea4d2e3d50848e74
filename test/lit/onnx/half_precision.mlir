// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @chain_is_rounded_once
// CHECK:       arith.extf %{{.+}} : f16 to f32
// CHECK-NOT:   arith.truncf
// CHECK:       %[[EXP:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?xf32>)
// CHECK:         math.exp
// CHECK-NOT:     arith.truncf
// CHECK:       %[[ROOT:.+]] = linalg.generic {{.*}}ins(%[[EXP]] :
// CHECK:         math.sqrt
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[ROOT]] :
// CHECK:         arith.truncf %{{.+}} : f32 to f16
// CHECK:       return %[[Y]] :
func.func @chain_is_rounded_once(%a: !torch.vtensor<[?],f16>) -> !torch.vtensor<[?],f16>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %e = torch.operator "onnx.Exp"(%a) : (!torch.vtensor<[?],f16>) -> !torch.vtensor
  %y = torch.operator "onnx.Sqrt"(%e) : (!torch.vtensor) -> !torch.vtensor<[?],f16>
  return %y : !torch.vtensor<[?],f16>
}

// -----

// CHECK-LABEL: func @other_op_reads_the_rounded_value
// CHECK:       math.exp
// CHECK:       %[[ROUNDED:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<4xf16>)
// CHECK:         arith.truncf
// CHECK:       linalg.generic {{.*}}ins(%[[ROUNDED]] :
// CHECK:         math.floor
func.func @other_op_reads_the_rounded_value(%a: !torch.vtensor<[4],f16>) -> !torch.vtensor<[4],f16>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %e = torch.operator "onnx.Exp"(%a) : (!torch.vtensor<[4],f16>) -> !torch.vtensor
  %y = torch.operator "onnx.Floor"(%e) : (!torch.vtensor) -> !torch.vtensor<[4],f16>
  return %y : !torch.vtensor<[4],f16>
}

// -----

// CHECK-LABEL: func @weights_of_a_product_stay_small
// CHECK:       %[[WEIGHTS:.+]] = arith.constant dense<{{.*}}> : tensor<2x2xf16>
// CHECK:       linalg.matmul ins(%arg0, %[[WEIGHTS]] : {{.*}}outs(%{{.+}} : tensor<3x2xf32>)
func.func @weights_of_a_product_stay_small(%a: !torch.vtensor<[3,2],f16>) -> !torch.vtensor<[3,2],f16>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf16>) : !torch.vtensor<[2,2],f16>
  %y = torch.operator "onnx.MatMul"(%a, %b)
      : (!torch.vtensor<[3,2],f16>, !torch.vtensor<[2,2],f16>) -> !torch.vtensor<[3,2],f16>
  return %y : !torch.vtensor<[3,2],f16>
}

// -----

// CHECK-LABEL: func @chain_goes_through_a_view
// CHECK:       math.exp
// CHECK-NOT:   arith.truncf
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape {{.*}} into tensor<6xf32>
// CHECK-NOT:   arith.truncf
// CHECK:       math.sqrt
// CHECK:       arith.truncf
func.func @chain_goes_through_a_view(%a: !torch.vtensor<[1,6],f16>) -> !torch.vtensor<[6],f16>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %e = torch.operator "onnx.Exp"(%a) : (!torch.vtensor<[1,6],f16>) -> !torch.vtensor
  %v = torch.operator "onnx.Squeeze"(%e) : (!torch.vtensor) -> !torch.vtensor
  %y = torch.operator "onnx.Sqrt"(%v) : (!torch.vtensor) -> !torch.vtensor<[6],f16>
  return %y : !torch.vtensor<[6],f16>
}
