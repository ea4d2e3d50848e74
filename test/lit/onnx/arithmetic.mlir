// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @operands_broadcast_through_the_maps
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d1)>,
// CHECK-SAME:    ins(%arg0, %arg1 : {{.*}}outs(%{{.+}} : tensor<2x3xf32>)
// CHECK-NEXT:  ^bb0(%[[A:[^:]+]]: f32, %[[B:[^:]+]]: f32
// CHECK:         arith.subf %[[A]], %[[B]] :
// CHECK:       return %[[Y]] :
func.func @operands_broadcast_through_the_maps(%a: !torch.vtensor<[2,1],f32>, %b: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[2,3],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Sub"(%a, %b)
      : (!torch.vtensor<[2,1],f32>, !torch.vtensor<[3],f32>) -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// Either size may turn out to be 1, and then that operand is read at 0.
// CHECK-LABEL: func @dynamic_sizes_are_checked_to_broadcast
// CHECK:       cf.assert %{{.+}}, "sizes that must broadcast differ"
// CHECK:       %[[A:.+]] = linalg.generic
// CHECK:         arith.select %{{.+}}, %c0_i64,
// CHECK:         tensor.extract %arg0[
// CHECK:       %[[B:.+]] = linalg.generic
// CHECK:         arith.select %{{.+}}, %c0_i64,
// CHECK:         tensor.extract %arg1[
// CHECK:       linalg.generic {{.*}}ins(%[[A]], %[[B]] :
// CHECK:         arith.mulf
func.func @dynamic_sizes_are_checked_to_broadcast(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Mul"(%a, %b) : (!torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @sum_of_three_is_one_op
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg1, %arg2 :
// CHECK-NEXT:  ^bb0(%[[A:[^:]+]]: f32, %[[B:[^:]+]]: f32, %[[C:[^:]+]]: f32
// CHECK:         %[[TWO:.+]] = arith.addf %[[A]], %[[B]] :
// CHECK:         %[[THREE:.+]] = arith.addf %[[TWO]], %[[C]] :
// CHECK:         linalg.yield %[[THREE]] :
func.func @sum_of_three_is_one_op(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>,
    %c: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Sum"(%a, %b, %c)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @extremes_keep_nan
// CHECK:       %[[HIGH:.+]] = linalg.generic {{.*}}ins(%arg0, %arg1 :
// CHECK:         arith.maximumf
// CHECK:       %[[LOW:.+]] = linalg.generic {{.*}}ins(%arg0, %arg1 :
// CHECK:         arith.minimumf
// CHECK:       return %[[HIGH]], %[[LOW]] :
func.func @extremes_keep_nan(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>)
    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %high = torch.operator "onnx.Max"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  %low = torch.operator "onnx.Min"(%a, %b)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %high, %low : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @integer_division_truncates_and_cannot_trap
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb0(%[[A:[^:]+]]: i32, %[[B:[^:]+]]: i32
// CHECK-DAG:     %[[MINUS_ONE:.+]] = arith.cmpi eq, %[[B]], %c-1_i32
// CHECK-DAG:     %[[ZERO:.+]] = arith.cmpi eq, %[[B]], %c0_i32
// CHECK:         %[[TRAPS:.+]] = arith.ori %[[MINUS_ONE]], %[[ZERO]] :
// CHECK:         %[[SAFE:.+]] = arith.select %[[TRAPS]], %c1_i32, %[[B]] :
// CHECK:         arith.divsi %[[A]], %[[SAFE]] :
func.func @integer_division_truncates_and_cannot_trap(%a: !torch.vtensor<[4],si32>, %b: !torch.vtensor<[4],si32>)
    -> !torch.vtensor<[4],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Div"(%a, %b)
      : (!torch.vtensor<[4],si32>, !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @mean_divides_by_the_number_of_operands
// CHECK-DAG:   %[[COUNT:.+]] = arith.constant 3.000000e+00 :
// CHECK:       %[[TWO:.+]] = arith.addf
// CHECK:       %[[THREE:.+]] = arith.addf %[[TWO]],
// CHECK:       arith.divf %[[THREE]], %[[COUNT]] :
func.func @mean_divides_by_the_number_of_operands(%a: !torch.vtensor<[4],f32>, %b: !torch.vtensor<[4],f32>,
    %c: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Mean"(%a, %b, %c)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @power_has_the_type_of_its_base
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<4xi32>)
// CHECK-NEXT:  ^bb0(%[[BASE:[^:]+]]: i32, %[[EXPONENT:[^:]+]]: f32
// CHECK-DAG:     arith.sitofp %[[BASE]] : i32 to f64
// CHECK-DAG:     arith.extf %[[EXPONENT]] : f32 to f64
// CHECK:         arith.fptosi %{{.+}} : f64 to i32
func.func @power_has_the_type_of_its_base(%a: !torch.vtensor<[4],si32>, %b: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[4],si32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Pow"(%a, %b)
      : (!torch.vtensor<[4],si32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @constant_square_is_a_product
// CHECK:       linalg.generic {{.*}}ins(%arg0 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK-NEXT:    %[[Y:.+]] = arith.mulf %[[X]], %[[X]] :
// CHECK-NEXT:    linalg.yield %[[Y]] :
func.func @constant_square_is_a_product(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %exponent = torch.vtensor.literal(dense<2.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %y = torch.operator "onnx.Pow"(%x, %exponent)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// The quotient is rounded down where the remainder would be negative.
// CHECK-LABEL: func @mod_has_the_sign_of_the_divisor
// CHECK:       %[[TRUNCATED:.+]] = arith.divsi %[[X:[a-z0-9_]+]], %c5_i32
// CHECK:       arith.cmpi slt, %{{.+}}, %c0_i32
// CHECK:       %[[FLOORED:.+]] = arith.subi %[[TRUNCATED]],
// CHECK:       %[[WHOLE:.+]] = arith.muli %[[FLOORED]], %c5_i32
// CHECK:       %[[Y:.+]] = arith.subi %[[X]], %[[WHOLE]] :
// CHECK:       linalg.yield %[[Y]] :
func.func @mod_has_the_sign_of_the_divisor(%a: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<5> : tensor<si32>) : !torch.vtensor<[],si32>
  %y = torch.operator "onnx.Mod"(%a, %b)
      : (!torch.vtensor<[4],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @fmod_has_the_sign_of_the_dividend
// CHECK:       %[[TRUNCATED:.+]] = arith.divsi %[[X:[a-z0-9_]+]], %c5_i32
// CHECK:       %[[WHOLE:.+]] = arith.muli %[[TRUNCATED]], %c5_i32
// CHECK:       %[[Y:.+]] = arith.subi %[[X]], %[[WHOLE]] :
// CHECK:       linalg.yield %[[Y]] :
func.func @fmod_has_the_sign_of_the_dividend(%a: !torch.vtensor<[4],si32>) -> !torch.vtensor<[4],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<5> : tensor<si32>) : !torch.vtensor<[],si32>
  %y = torch.operator "onnx.Mod"(%a, %b) {torch.onnx.fmod = 1 : si64}
      : (!torch.vtensor<[4],si32>, !torch.vtensor<[],si32>) -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

// CHECK-LABEL: func @shift_past_the_width_gives_zero
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: i8, %[[COUNT:[^:]+]]: i8
// CHECK:         arith.cmpi ult, %[[COUNT]], %c8_i8
// CHECK:         %[[SHIFTED:.+]] = arith.shrui %[[X]],
// CHECK:         arith.select %{{.+}}, %[[SHIFTED]], %c0_i8
func.func @shift_past_the_width_gives_zero(%x: !torch.vtensor<[4],ui8>, %count: !torch.vtensor<[4],ui8>)
    -> !torch.vtensor<[4],ui8> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.BitShift"(%x, %count) {torch.onnx.direction = "RIGHT"}
      : (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8>
  return %y : !torch.vtensor<[4],ui8>
}

// -----

func.func @shapes_that_do_not_broadcast(%a: !torch.vtensor<[3],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{sizes that must broadcast differ: 3 and 4}}
  %y = torch.operator "onnx.Add"(%a, %b) : (!torch.vtensor<[3],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_direction(%x: !torch.vtensor<[4],ui8>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{direction must be LEFT or RIGHT, not UP}}
  %y = torch.operator "onnx.BitShift"(%x, %x) {torch.onnx.direction = "UP"}
      : (!torch.vtensor<[4],ui8>, !torch.vtensor<[4],ui8>) -> !torch.vtensor
  return %y : !torch.vtensor
}
