// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @unsigned_comparison
// CHECK:       arith.cmpi ult
func.func @unsigned_comparison(%a: !torch.vtensor<[4],ui32>, %b: !torch.vtensor<[],ui32>) -> !torch.vtensor<[4],i1>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Less"(%a, %b) : (!torch.vtensor<[4],ui32>, !torch.vtensor<[],ui32>) -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @comparisons_are_false_for_nan
// CHECK:       arith.cmpf oeq, %[[A:[a-z0-9_]+]], %[[B:[a-z0-9_]+]] :
// CHECK:       arith.cmpf ole, %[[A]], %[[B]] :
// CHECK:       arith.cmpf ogt, %[[A]], %[[B]] :
// CHECK:       arith.cmpf oge, %[[A]], %[[B]] :
func.func @comparisons_are_false_for_nan(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>)
    -> (!torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %equal = torch.operator "onnx.Equal"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  %at_most = torch.operator "onnx.LessOrEqual"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  %more = torch.operator "onnx.Greater"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  %at_least = torch.operator "onnx.GreaterOrEqual"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1>
  return %equal, %at_most, %more, %at_least : !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @logic_works_on_single_bits
// CHECK:       arith.andi %[[A:[a-z0-9_]+]], %[[B:[a-z0-9_]+]] : i1
// CHECK:       arith.ori %[[A]], %[[B]] : i1
// CHECK:       arith.xori %[[A]], %[[B]] : i1
// CHECK:       arith.xori %[[A]], %true : i1
func.func @logic_works_on_single_bits(%a: !torch.vtensor<[4],i1>, %b: !torch.vtensor<[4],i1>)
    -> (!torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %both = torch.operator "onnx.And"(%a, %b) : (!torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>) -> !torch.vtensor<[4],i1>
  %either = torch.operator "onnx.Or"(%a, %b)
      : (!torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>) -> !torch.vtensor<[4],i1>
  %one = torch.operator "onnx.Xor"(%a, %b) : (!torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>) -> !torch.vtensor<[4],i1>
  %other = torch.operator "onnx.Not"(%a) : (!torch.vtensor<[4],i1>) -> !torch.vtensor<[4],i1>
  return %both, %either, %one, %other : !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>, !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @bitwise_logic_works_on_all_bits
// CHECK:       arith.andi %[[A:[a-z0-9_]+]], %[[B:[a-z0-9_]+]] : i8
// CHECK:       arith.ori %[[A]], %[[B]] : i8
// CHECK:       arith.xori %[[A]], %[[B]] : i8
// CHECK:       arith.xori %[[A]], %c-1_i8 : i8
func.func @bitwise_logic_works_on_all_bits(%a: !torch.vtensor<[4],ui8>, %b: !torch.vtensor<[4],ui8>)
    -> (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %both = torch.operator "onnx.BitwiseAnd"(%a, %b)
      : (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8>
  %either = torch.operator "onnx.BitwiseOr"(%a, %b)
      : (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8>
  %one = torch.operator "onnx.BitwiseXor"(%a, %b)
      : (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8>
  %other = torch.operator "onnx.BitwiseNot"(%a) : (!torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8>
  return %both, %either, %one, %other : !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>
}

// -----

// CHECK-LABEL: func @where_broadcasts_all_three_and_does_not_widen
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>,
// CHECK-SAME:    affine_map<(d0, d1) -> ()>, {{.*}}ins(%arg0, %arg1, %arg2 :
// CHECK-NEXT:  ^bb0(%[[CONDITION:[^:]+]]: i1, %[[A:[^:]+]]: bf16, %[[B:[^:]+]]: bf16
// CHECK-NEXT:    %[[Y:.+]] = arith.select %[[CONDITION]], %[[A]], %[[B]] :
// CHECK-NEXT:    linalg.yield %[[Y]] :
func.func @where_broadcasts_all_three_and_does_not_widen(%condition: !torch.vtensor<[?,1],i1>,
    %a: !torch.vtensor<[3],bf16>, %b: !torch.vtensor<[],bf16>) -> !torch.vtensor<[?,3],bf16>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Where"(%condition, %a, %b)
      : (!torch.vtensor<[?,1],i1>, !torch.vtensor<[3],bf16>, !torch.vtensor<[],bf16>) -> !torch.vtensor<[?,3],bf16>
  return %y : !torch.vtensor<[?,3],bf16>
}
