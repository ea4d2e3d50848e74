// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @concat_counts_its_axis_from_the_end
// CHECK:       cf.assert {{.*}} "a tensor is too large
// CHECK-NEXT:  %[[Y:.+]] = tensor.concat dim(1) %arg0, %arg1 :
// CHECK-NEXT:  return %[[Y]] :
func.func @concat_counts_its_axis_from_the_end(%a: !torch.vtensor<[2,?],f32>, %b: !torch.vtensor<[2,3],f32>)
    -> !torch.vtensor<[2,?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Concat"(%a, %b) {torch.onnx.axis = -1 : si64}
      : (!torch.vtensor<[2,?],f32>, !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,?],f32>
  return %y : !torch.vtensor<[2,?],f32>
}

// -----

// CHECK-LABEL: func @split_by_lengths
// CHECK:       %[[ROWS:.+]] = tensor.dim %arg0, %c0
// CHECK:       %[[A:.+]] = tensor.extract_slice %arg0[0, 0] [%[[ROWS]], 2] [1, 1]
// CHECK:       %[[B:.+]] = tensor.extract_slice %arg0[0, 2] [%[[ROWS]], 3] [1, 1]
// CHECK:       return %[[A]], %[[B]] :
func.func @split_by_lengths(%x: !torch.vtensor<[?,5],f32>) -> (!torch.vtensor<[?,2],f32>, !torch.vtensor<[?,3],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %split = torch.vtensor.literal(dense<[2, 3]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %a, %b = torch.operator "onnx.Split"(%x, %split) {torch.onnx.axis = 1 : si64}
      : (!torch.vtensor<[?,5],f32>, !torch.vtensor<[2],si64>) -> (!torch.vtensor<[?,2],f32>, !torch.vtensor<[?,3],f32>)
  return %a, %b : !torch.vtensor<[?,2],f32>, !torch.vtensor<[?,3],f32>
}

// -----

// CHECK-LABEL: func @last_part_is_shorter
// CHECK:       %[[A:.+]] = tensor.extract_slice %arg0[0] [4] [1]
// CHECK:       %[[B:.+]] = tensor.extract_slice %arg0[4] [3] [1]
// CHECK:       return %[[A]], %[[B]] :
func.func @last_part_is_shorter(%x: !torch.vtensor<[7],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[3],f32>)
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %a, %b = torch.operator "onnx.Split"(%x) {torch.onnx.num_outputs = 2 : si64}
      : (!torch.vtensor<[7],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[3],f32>)
  return %a, %b : !torch.vtensor<[4],f32>, !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @equal_parts_of_a_dynamic_axis_are_checked
// CHECK:       %[[SIZE:.+]] = tensor.dim %arg0, %c0
// CHECK:       cf.assert %{{.+}}, "the axis cannot be split into 2 equal parts"
// CHECK:       %[[HALF:.+]] = arith.divui %[[SIZE]], %c2 :
// CHECK:       %[[A:.+]] = tensor.extract_slice %arg0[0] [%[[HALF]]] [1]
// CHECK:       %[[B:.+]] = tensor.extract_slice %arg0[%[[HALF]]] [%[[HALF]]] [1]
// CHECK:       return %[[A]], %[[B]] :
func.func @equal_parts_of_a_dynamic_axis_are_checked(%x: !torch.vtensor<[?],f32>)
    -> (!torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>) attributes {torch.onnx_meta.opset_version = 13 : si64} {
  %a, %b = torch.operator "onnx.Split"(%x)
      : (!torch.vtensor<[?],f32>) -> (!torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>)
  return %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @slice_to_the_largest_integer_is_the_whole_axis
// CHECK-SAME:  (%[[X:.+]]: tensor<?xf32>)
// CHECK-NEXT:  return %[[X]]
func.func @slice_to_the_largest_integer_is_the_whole_axis(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 9 : si64} {
  %y = torch.operator "onnx.Slice"(%x) {torch.onnx.starts = [0 : si64], torch.onnx.ends = [2147483647 : si64]} : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @slice_clamps_its_end_and_takes_steps
// CHECK-NEXT:  %[[Y:.+]] = tensor.extract_slice %arg0[0, 3] [4, 3] [1, 3]
// CHECK-NEXT:  return %[[Y]] :
func.func @slice_clamps_its_end_and_takes_steps(%x: !torch.vtensor<[4,10],f32>) -> !torch.vtensor<[4,3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %starts = torch.vtensor.literal(dense<[-7]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %ends = torch.vtensor.literal(dense<[99]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %axes = torch.vtensor.literal(dense<[1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %steps = torch.vtensor.literal(dense<[3]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Slice"(%x, %starts, %ends, %axes, %steps)
      : (!torch.vtensor<[4,10],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>,
         !torch.vtensor<[1],si64>) -> !torch.vtensor<[4,3],f32>
  return %y : !torch.vtensor<[4,3],f32>
}

// -----

// CHECK-LABEL: func @negative_step_reads_backward
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<5xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[SOURCE:.+]] = arith.subi %c4, %[[I]] :
// CHECK:         tensor.extract %arg0[%[[SOURCE]]]
func.func @negative_step_reads_backward(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %starts = torch.vtensor.literal(dense<[-1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %ends = torch.vtensor.literal(dense<[-99]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %axes = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %steps = torch.vtensor.literal(dense<[-1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Slice"(%x, %starts, %ends, %axes, %steps)
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>,
         !torch.vtensor<[1],si64>) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @slice_is_clamped_to_a_dynamic_size
// CHECK:       %[[SIZE:.+]] = tensor.dim %arg0, %c0
// CHECK:       %[[LENGTH:.+]] = arith.minsi %[[SIZE]], %c3 :
// CHECK:       %[[Y:.+]] = tensor.extract_slice %arg0[0] [%[[LENGTH]]] [1]
// CHECK:       return %[[Y]] :
func.func @slice_is_clamped_to_a_dynamic_size(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %starts = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %ends = torch.vtensor.literal(dense<[3]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Slice"(%x, %starts, %ends)
      : (!torch.vtensor<[?],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @pads_list_all_starts_and_then_all_ends
// CHECK:       %[[VALUE:.+]] = tensor.extract %arg1[]
// CHECK:       %[[Y:.+]] = tensor.pad %arg0 low[1, 2] high[3, 4]
// CHECK:         tensor.yield %[[VALUE]] :
// CHECK:       return %[[Y]] :
func.func @pads_list_all_starts_and_then_all_ends(%x: !torch.vtensor<[?,3],f32>, %value: !torch.vtensor<[],f32>)
    -> !torch.vtensor<[?,9],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[1, 2, 3, 4]> : tensor<4xsi64>) : !torch.vtensor<[4],si64>
  %y = torch.operator "onnx.Pad"(%x, %pads, %value)
      : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[4],si64>, !torch.vtensor<[],f32>) -> !torch.vtensor<[?,9],f32>
  return %y : !torch.vtensor<[?,9],f32>
}

// -----

// CHECK-LABEL: func @negative_pad_crops
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 0] high[0, 2]
// CHECK:       %[[Y:.+]] = tensor.extract_slice %[[PADDED]][0, 1] [2, 6] [1, 1]
// CHECK:       return %[[Y]] :
func.func @negative_pad_crops(%x: !torch.vtensor<[2,5],f32>) -> !torch.vtensor<[2,6],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[-1, 2]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %none = torch.constant.none
  %axes = torch.vtensor.literal(dense<[1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.Pad"(%x, %pads, %none, %axes)
      : (!torch.vtensor<[2,5],f32>, !torch.vtensor<[2],si64>, !torch.none, !torch.vtensor<[1],si64>)
      -> !torch.vtensor<[2,6],f32>
  return %y : !torch.vtensor<[2,6],f32>
}

// -----

// Position i reads |i - 2|, folded back with a period of 8: twice one less than the size.
// CHECK-LABEL: func @reflection_leaves_out_the_edge
// CHECK:       %[[I:.+]] = linalg.index 0
// CHECK:       %[[AFTER:.+]] = arith.addi %[[I]], %c-2 :
// CHECK:       %[[BEFORE:.+]] = arith.subi %c2, %[[I]] :
// CHECK:       %[[DISTANCE:.+]] = arith.maxsi %[[AFTER]], %[[BEFORE]] :
// CHECK:       %[[DISTANCE]], %c8 :
// CHECK:       %[[SOURCE:.+]] = arith.minsi
// CHECK:       tensor.extract %arg0[%[[SOURCE]]]
func.func @reflection_leaves_out_the_edge(%x: !torch.vtensor<[5],f32>) -> !torch.vtensor<[8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[2, 1]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.Pad"(%x, %pads) {torch.onnx.mode = "reflect"}
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

// CHECK-LABEL: func @centre_is_cropped_and_padded_with_the_odd_cell_last
// CHECK:       %[[PADDED:.+]] = tensor.pad %arg0 low[0, 1] high[0, 2]
// CHECK:       %[[Y:.+]] = tensor.extract_slice %[[PADDED]][1, 0] [4, 5] [1, 1]
// CHECK:       return %[[Y]] :
func.func @centre_is_cropped_and_padded_with_the_odd_cell_last(%x: !torch.vtensor<[7,2],f32>)
    -> !torch.vtensor<[4,5],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %shape = torch.vtensor.literal(dense<[4, 5]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  %y = torch.operator "onnx.CenterCropPad"(%x, %shape)
      : (!torch.vtensor<[7,2],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[4,5],f32>
  return %y : !torch.vtensor<[4,5],f32>
}

// -----

func.func @unequal_parts(%x: !torch.vtensor<[7],f32>) -> (!torch.vtensor, !torch.vtensor)
    attributes {torch.onnx_meta.opset_version = 13 : si64} {
  // expected-error @below {{the axis cannot be split into 2 equal parts}}
  %a, %b = torch.operator "onnx.Split"(%x) : (!torch.vtensor<[7],f32>) -> (!torch.vtensor, !torch.vtensor)
  return %a, %b : !torch.vtensor, !torch.vtensor
}

// -----

func.func @too_few_pads(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[1, 1]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{2 axes need 4 pads, not 2}}
  %y = torch.operator "onnx.Pad"(%x, %pads) : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_mode_of_padding(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %pads = torch.vtensor.literal(dense<[1, 1]> : tensor<2xsi64>) : !torch.vtensor<[2],si64>
  // expected-error @below {{the padding mode 'mirror' is not supported}}
  %y = torch.operator "onnx.Pad"(%x, %pads) {torch.onnx.mode = "mirror"}
      : (!torch.vtensor<[3],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @step_of_zero(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %starts = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %ends = torch.vtensor.literal(dense<[3]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %axes = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %steps = torch.vtensor.literal(dense<[0]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{the step of a slice is 0}}
  %y = torch.operator "onnx.Slice"(%x, %starts, %ends, %axes, %steps)
      : (!torch.vtensor<[3],f32>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>, !torch.vtensor<[1],si64>,
         !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @parts_that_differ_off_the_axis(%a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[2,4],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the sizes along axis 1 differ: 3 and 4}}
  %y = torch.operator "onnx.Concat"(%a, %b) {torch.onnx.axis = 0 : si64}
      : (!torch.vtensor<[2,3],f32>, !torch.vtensor<[2,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
