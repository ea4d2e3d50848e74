// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @lower_triangle_ends_at_diagonal_k
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[K:.+]] = tensor.extract %arg1[]
// CHECK:       linalg.generic {{.*}}ins(%arg0 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         %[[OFFSET:.+]] = arith.subi %[[COLUMN]], %[[ROW]] :
// CHECK:         %[[DIAGONAL:.+]] = arith.index_cast %[[OFFSET]] :
// CHECK:         %[[KEPT:.+]] = arith.cmpi sle, %[[DIAGONAL]], %[[K]] :
// CHECK:         arith.select %[[KEPT]], %[[X]], %[[ZERO]] :
func.func @lower_triangle_ends_at_diagonal_k(%x: !torch.vtensor<[?,4],f32>, %k: !torch.vtensor<[],si64>)
    -> !torch.vtensor<[?,4],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Trilu"(%x, %k) {torch.onnx.upper = 0 : si64}
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[],si64>) -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @one_hot_takes_negative_indices
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1) -> (d1)>, {{.*}}outs(%{{.+}} : tensor<5x?xf32>)
// CHECK-NEXT:  ^bb0(%[[INDEX:[^:]+]]: i64
// CHECK:         %[[CLASS:.+]] = linalg.index 0
// CHECK:         %[[FROM_START:.+]] = arith.cmpi eq, %[[INDEX]],
// CHECK:         arith.addi %[[CLASS]], %c-5 :
// CHECK:         %[[FROM_END:.+]] = arith.cmpi eq, %[[INDEX]],
// CHECK:         %[[HOT:.+]] = arith.ori %[[FROM_START]], %[[FROM_END]] :
// CHECK-DAG:     %[[ON:.+]] = tensor.extract %arg1[%c1]
// CHECK-DAG:     %[[OFF:.+]] = tensor.extract %arg1[%c0]
// CHECK:         arith.select %[[HOT]], %[[ON]], %[[OFF]] :
func.func @one_hot_takes_negative_indices(%indices: !torch.vtensor<[?],si64>, %values: !torch.vtensor<[2],f32>)
    -> !torch.vtensor<[5,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %depth = torch.vtensor.literal(dense<5> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.OneHot"(%indices, %depth, %values) {torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[?],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[2],f32>) -> !torch.vtensor<[5,?],f32>
  return %y : !torch.vtensor<[5,?],f32>
}

// -----

// CHECK-LABEL: func @each_sequence_is_reversed_up_to_its_length
// CHECK:       cf.assert %{{.+}}, "a length is out of range"
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1) -> (d1)>, {{.*}}ins(%arg1 :
// CHECK-NEXT:  ^bb0(%[[LENGTH:[^:]+]]: i64
// CHECK:         %[[BATCH:.+]] = linalg.index 1
// CHECK:         %[[INSIDE:.+]] = arith.cmpi slt, %[[TIME:[a-z0-9_]+]], %[[LENGTH]] :
// CHECK:         %[[LAST:.+]] = arith.subi %{{.+}}, %c1_i64
// CHECK:         %[[MIRRORED:.+]] = arith.subi %[[LAST]], %[[TIME]] :
// CHECK:         arith.select %[[INSIDE]], %[[MIRRORED]], %[[TIME]] :
// CHECK:         tensor.extract %arg0[%{{.+}}, %[[BATCH]]]
func.func @each_sequence_is_reversed_up_to_its_length(%x: !torch.vtensor<[5,2],f32>,
    %lengths: !torch.vtensor<[2],si64>) -> !torch.vtensor<[5,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReverseSequence"(%x, %lengths)
      : (!torch.vtensor<[5,2],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[5,2],f32>
  return %y : !torch.vtensor<[5,2],f32>
}

// -----

func.func @three_values(%indices: !torch.vtensor<[3],si64>, %values: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %depth = torch.vtensor.literal(dense<5> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{the values must be one for off and one for on}}
  %y = torch.operator "onnx.OneHot"(%indices, %depth, %values)
      : (!torch.vtensor<[3],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @time_on_the_third_axis(%x: !torch.vtensor<[5,2,3],f32>, %lengths: !torch.vtensor<[2],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{batch and time must be the first two axes}}
  %y = torch.operator "onnx.ReverseSequence"(%x, %lengths) {torch.onnx.time_axis = 2 : si64}
      : (!torch.vtensor<[5,2,3],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @too_many_lengths(%x: !torch.vtensor<[5,2],f32>, %lengths: !torch.vtensor<[3],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the numbers of lengths and of sequences differ: 3 and 2}}
  %y = torch.operator "onnx.ReverseSequence"(%x, %lengths)
      : (!torch.vtensor<[5,2],f32>, !torch.vtensor<[3],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}
