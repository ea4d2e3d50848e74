// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @plain_functions_are_single_ops
// CHECK:       arith.negf %[[X:[a-z0-9_]+]] :
// CHECK:       math.absf %[[X]] :
// CHECK:       math.floor %[[X]] :
// CHECK:       math.ceil %[[X]] :
// CHECK:       math.sqrt %[[X]] :
// CHECK:       math.exp %[[X]] :
func.func @plain_functions_are_single_ops(%x: !torch.vtensor<[4],f32>)
    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a = torch.operator "onnx.Neg"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %b = torch.operator "onnx.Abs"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %c = torch.operator "onnx.Floor"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %d = torch.operator "onnx.Ceil"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %e = torch.operator "onnx.Sqrt"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %f = torch.operator "onnx.Exp"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %a, %b, %c, %d, %e, %f : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @round_goes_to_even
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0 : tensor<?xf32>)
// CHECK:         math.roundeven
// CHECK:       return %[[Y]] :
func.func @round_goes_to_even(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Round"(%x) : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @reciprocal_divides_one
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[Y:.+]] = arith.divf %[[ONE]],
// CHECK:       linalg.yield %[[Y]] :
func.func @reciprocal_divides_one(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Reciprocal"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @sign_keeps_nan
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         %[[NAN:.+]] = arith.cmpf une, %[[X]], %[[X]] :
// CHECK:         %[[Y:.+]] = arith.select %[[NAN]], %[[X]],
// CHECK:         linalg.yield %[[Y]] :
func.func @sign_keeps_nan(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Sign"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @nan_is_unordered_with_itself
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         %[[NAN:.+]] = arith.cmpf une, %[[X]], %[[X]] :
// CHECK:         linalg.yield %[[NAN]] :
func.func @nan_is_unordered_with_itself(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.IsNaN"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @erf_of_integers_goes_through_f32
// CHECK:       arith.sitofp %{{.+}} : i32 to f32
// CHECK:       %[[ERF:.+]] = math.erf
// CHECK:       arith.fptosi %[[ERF]] : f32 to i32
func.func @erf_of_integers_goes_through_f32(%x: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32>
    attributes {torch.onnx_meta.opset_version = 9 : si64} {
  %y = torch.operator "onnx.Erf"(%x) : (!torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @only_the_chosen_infinity_is_detected
// CHECK-DAG:   %[[MINUS_INFINITY:.+]] = arith.constant 0xFF800000 :
// CHECK:       %[[Y:.+]] = arith.cmpf oeq, %{{.+}}, %[[MINUS_INFINITY]] :
// CHECK-NEXT:  linalg.yield %[[Y]] :
func.func @only_the_chosen_infinity_is_detected(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.IsInf"(%x) {torch.onnx.detect_positive = 0 : si64}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

func.func @unknown_attribute(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the attribute alpha is not supported}}
  %y = torch.operator "onnx.Tanh"(%x) {torch.onnx.alpha = 2.0 : f32} : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
