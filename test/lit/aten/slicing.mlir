// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @cat_promotes_its_parts
// CHECK-SAME:    %[[A:[^:]+]]: tensor<?x3xf32>, %[[B:[^:]+]]: tensor<2x3xi64>
// CHECK:       %[[REALS:.+]] = linalg.generic {{.*}} ins(%[[B]] :
// CHECK-NEXT:  ^bb0(%[[B_I:[^:]+]]: i64
// CHECK:         arith.sitofp %[[B_I]] : i64 to f32
// CHECK:       %[[JOINED:.+]] = tensor.concat dim(0) %[[A]], %[[REALS]] :
// CHECK:       return %[[JOINED]] :
func.func @cat_promotes_its_parts(
    %a: !torch.vtensor<[?,3],f32>, %b: !torch.vtensor<[2,3],si64>) -> !torch.vtensor<[?,3],f32> {
  %int0 = torch.constant.int 0
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.vtensor<[?,3],f32>, !torch.vtensor<[2,3],si64>) -> !torch.list<vtensor>
  %y = torch.aten.cat %list_a_b, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[?,3],f32>
  return %y : !torch.vtensor<[?,3],f32>
}

// -----

// CHECK-LABEL: func @cat_passes_over_an_empty_vector
// CHECK-SAME:    %{{[^:]+}}: tensor<0xf32>, %[[X:[^:]+]]: tensor<2x3xf32>
// CHECK:       return %[[X]] :
func.func @cat_passes_over_an_empty_vector(
    %nothing: !torch.vtensor<[0],f32>, %x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  %int1 = torch.constant.int 1
  %list_nothing_x = torch.prim.ListConstruct %nothing, %x : (!torch.vtensor<[0],f32>, !torch.vtensor<[2,3],f32>) -> !torch.list<vtensor>
  %y = torch.aten.cat %list_nothing_x, %int1 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @stack_joins_along_a_new_axis
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3xf32>, %[[B:[^:]+]]: tensor<3xf32>
// CHECK:       %[[COLUMN_A:.+]] = tensor.expand_shape %[[A]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[COLUMN_B:.+]] = tensor.expand_shape %[[B]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[JOINED:.+]] = tensor.concat dim(1) %[[COLUMN_A]], %[[COLUMN_B]] :
// CHECK:       return %[[JOINED]] :
func.func @stack_joins_along_a_new_axis(
    %a: !torch.vtensor<[3],f32>, %b: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3,2],f32> {
  %int1 = torch.constant.int 1
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) -> !torch.list<vtensor>
  %y = torch.aten.stack %list_a_b, %int1 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

// CHECK-LABEL: func @slice_clamps_its_end_and_keeps_its_step
// CHECK-SAME:    %[[X:[^:]+]]: tensor<10xf32>
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][3] [4] [2]
// CHECK:       return %[[SLICE]] :
func.func @slice_clamps_its_end_and_keeps_its_step(%x: !torch.vtensor<[10],f32>) -> !torch.vtensor<[4],f32> {
  %int0 = torch.constant.int 0
  %int-7 = torch.constant.int -7
  %int99 = torch.constant.int 99
  %int2 = torch.constant.int 2
  %y = torch.aten.slice.Tensor %x, %int0, %int-7, %int99, %int2
      : !torch.vtensor<[10],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @dynamic_slice_clamps_to_the_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[LENGTH:.+]] = arith.minsi %[[SIZE]], %[[FIVE]] : index
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][0] [%[[LENGTH]]] [1]
// CHECK:       return %[[SLICE]] :
func.func @dynamic_slice_clamps_to_the_size(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %int0 = torch.constant.int 0
  %int5 = torch.constant.int 5
  %int1 = torch.constant.int 1
  %y = torch.aten.slice.Tensor %x, %int0, %int0, %int5, %int1
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @narrow_checks_a_dynamic_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[MINUS_FIVE:.+]] = arith.constant -5 : index
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO_INDEX]] :
// CHECK:       %[[ROOM:.+]] = arith.addi %[[SIZE]], %[[MINUS_FIVE]] : index
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[ROOM]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi sge, %[[CAST]], %[[ZERO_I64]] : i64
// CHECK:       cf.assert %[[TEST]], "an index is out of range"
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][2] [3] [1]
// CHECK:       return %[[SLICE]] :
func.func @narrow_checks_a_dynamic_axis(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[3],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %y = torch.aten.narrow %x, %int0, %int2, %int3
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @select_counts_from_the_end
// CHECK-SAME:    %[[X:[^:]+]]: tensor<5x3xf32>
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][4, 0] [1, 3] [1, 1]
// CHECK:       %[[COLLAPSED:.+]] = tensor.collapse_shape %[[SLICE]] {{\[}}[0, 1]]
// CHECK:       return %[[COLLAPSED]] :
func.func @select_counts_from_the_end(%x: !torch.vtensor<[5,3],f32>) -> !torch.vtensor<[3],f32> {
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  %y = torch.aten.select.int %x, %int0, %int-1
      : !torch.vtensor<[5,3],f32>, !torch.int, !torch.int -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @slice_scatter_writes_with_its_step
// CHECK-SAME:    %[[X:[^:]+]]: tensor<10xf32>, %[[PART:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = tensor.insert_slice %[[PART]] into %[[X]][1] [4] [2]
// CHECK:       return %[[Y]] :
func.func @slice_scatter_writes_with_its_step(
    %x: !torch.vtensor<[10],f32>, %part: !torch.vtensor<[4],f32>) -> !torch.vtensor<[10],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %int9 = torch.constant.int 9
  %int2 = torch.constant.int 2
  %y = torch.aten.slice_scatter %x, %part, %int0, %int1, %int9, %int2
      : !torch.vtensor<[10],f32>, !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[10],f32>
  return %y : !torch.vtensor<[10],f32>
}

// -----

// CHECK-LABEL: func @select_scatter_writes_one_row
// CHECK-SAME:    %[[X:[^:]+]]: tensor<5x3xf32>, %[[ROW:[^:]+]]: tensor<3xf32>
// CHECK:       %[[PART:.+]] = tensor.expand_shape %[[ROW]] {{.*}} into tensor<1x3xf32>
// CHECK:       %[[Y:.+]] = tensor.insert_slice %[[PART]] into %[[X]][3, 0] [1, 3] [1, 1]
// CHECK:       return %[[Y]] :
func.func @select_scatter_writes_one_row(
    %x: !torch.vtensor<[5,3],f32>, %row: !torch.vtensor<[3],f32>) -> !torch.vtensor<[5,3],f32> {
  %int0 = torch.constant.int 0
  %int-2 = torch.constant.int -2
  %y = torch.aten.select_scatter %x, %row, %int0, %int-2
      : !torch.vtensor<[5,3],f32>, !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.vtensor<[5,3],f32>
  return %y : !torch.vtensor<[5,3],f32>
}

// -----

// CHECK-LABEL: func @split_with_sizes_cuts_in_turn
// CHECK-SAME:    %[[X:[^:]+]]: tensor<5xf32>
// CHECK:       %[[FIRST:.+]] = tensor.extract_slice %[[X]][0] [2] [1]
// CHECK:       %[[SECOND:.+]] = tensor.extract_slice %[[X]][2] [3] [1]
// CHECK:       return %[[FIRST]], %[[SECOND]] :
func.func @split_with_sizes_cuts_in_turn(
    %x: !torch.vtensor<[5],f32>) -> (!torch.vtensor<[2],f32>, !torch.vtensor<[3],f32>) {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %parts = torch.aten.split_with_sizes %x, %list_2_3, %int0
      : !torch.vtensor<[5],f32>, !torch.list<int>, !torch.int -> !torch.list<vtensor>
  %y:2 = torch.prim.ListUnpack %parts : !torch.list<vtensor> -> !torch.vtensor<[2],f32>, !torch.vtensor<[3],f32>
  return %y#0, %y#1 : !torch.vtensor<[2],f32>, !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @last_part_of_a_split_is_shorter
// CHECK-SAME:    %[[X:[^:]+]]: tensor<5xf32>
// CHECK:       %[[FIRST:.+]] = tensor.extract_slice %[[X]][0] [3] [1]
// CHECK:       %[[LAST:.+]] = tensor.extract_slice %[[X]][3] [2] [1]
// CHECK:       return %[[FIRST]], %[[LAST]] :
func.func @last_part_of_a_split_is_shorter(
    %x: !torch.vtensor<[5],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[2],f32>) {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %parts = torch.aten.split.Tensor %x, %int3, %int0
      : !torch.vtensor<[5],f32>, !torch.int, !torch.int -> !torch.list<vtensor>
  %y:2 = torch.prim.ListUnpack %parts : !torch.list<vtensor> -> !torch.vtensor<[3],f32>, !torch.vtensor<[2],f32>
  return %y#0, %y#1 : !torch.vtensor<[3],f32>, !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @dynamic_split_checks_the_number_of_parts
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ZERO_I64:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : i64
// CHECK-DAG:   %[[MINUS_THREE:.+]] = arith.constant -3 : index
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO_INDEX]] :
// CHECK:       %[[REST:.+]] = arith.addi %[[SIZE]], %[[MINUS_THREE]] : index
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[REST]] :
// CHECK:       %[[SHORT:.+]] = arith.cmpi sle, %[[CAST]], %[[THREE]] : i64
// CHECK:       %[[NOT_EMPTY:.+]] = arith.cmpi sgt, %[[CAST]], %[[ZERO_I64]] : i64
// CHECK:       %[[BOTH:.+]] = arith.andi %[[SHORT]], %[[NOT_EMPTY]] : i1
// CHECK:       cf.assert %[[BOTH]], "the number of parts differs from the one that the model was exported with"
// CHECK:       %[[FIRST:.+]] = tensor.extract_slice %[[X]][0] [3] [1]
// CHECK:       %[[LAST:.+]] = tensor.extract_slice %[[X]][3] [%[[REST]]] [1]
// CHECK:       return %[[FIRST]], %[[LAST]] :
func.func @dynamic_split_checks_the_number_of_parts(
    %x: !torch.vtensor<[?],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[?],f32>) {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %parts = torch.aten.split.Tensor %x, %int3, %int0
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int -> !torch.list<vtensor>
  %y:2 = torch.prim.ListUnpack %parts : !torch.list<vtensor> -> !torch.vtensor<[3],f32>, !torch.vtensor<[?],f32>
  return %y#0, %y#1 : !torch.vtensor<[3],f32>, !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @unbind_gives_each_row
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3xf32>
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][0, 0] [1, 3] [1, 1]
// CHECK:       %[[FIRST:.+]] = tensor.collapse_shape %[[SLICE]] {{\[}}[0, 1]]
// CHECK:       %[[SLICE2:.+]] = tensor.extract_slice %[[X]][1, 0] [1, 3] [1, 1]
// CHECK:       %[[SECOND:.+]] = tensor.collapse_shape %[[SLICE2]] {{\[}}[0, 1]]
// CHECK:       return %[[FIRST]], %[[SECOND]] :
func.func @unbind_gives_each_row(%x: !torch.vtensor<[2,3],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>) {
  %int0 = torch.constant.int 0
  %parts = torch.aten.unbind.int %x, %int0 : !torch.vtensor<[2,3],f32>, !torch.int -> !torch.list<vtensor>
  %y:2 = torch.prim.ListUnpack %parts : !torch.list<vtensor> -> !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>
  return %y#0, %y#1 : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @flip_reads_from_the_far_end
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x5xf32>
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<3x5xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[MIRRORED:.+]] = arith.subi %[[FOUR]], %[[J]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[I]], %[[MIRRORED]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @flip_reads_from_the_far_end(%x: !torch.vtensor<[3,5],f32>) -> !torch.vtensor<[3,5],f32> {
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.flip %x, %list_1 : !torch.vtensor<[3,5],f32>, !torch.list<int> -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @amounts_of_padding_start_at_the_last_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]] low[3, 1] high[0, 2]
// CHECK:         tensor.yield %[[FIVE]] : f32
// CHECK:       return %[[PADDED]] :
func.func @amounts_of_padding_start_at_the_last_axis(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,7],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %float5.0 = torch.constant.float 5.0
  %list_1_2_3_0 = torch.prim.ListConstruct %int1, %int2, %int3, %int0 : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.constant_pad_nd %x, %list_1_2_3_0, %float5.0
      : !torch.vtensor<[?,4],f32>, !torch.list<int>, !torch.float -> !torch.vtensor<[?,7],f32>
  return %y : !torch.vtensor<[?,7],f32>
}

// -----

// CHECK-LABEL: func @negative_padding_crops
// CHECK-SAME:    %[[X:[^:]+]]: tensor<6xf32>
// CHECK:       %[[SLICE:.+]] = tensor.extract_slice %[[X]][1] [3] [1]
// CHECK:       return %[[SLICE]] :
func.func @negative_padding_crops(%x: !torch.vtensor<[6],f32>) -> !torch.vtensor<[3],f32> {
  %int-1 = torch.constant.int -1
  %int-2 = torch.constant.int -2
  %float0.0 = torch.constant.float 0.0
  %list_-1_-2 = torch.prim.ListConstruct %int-1, %int-2 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.constant_pad_nd %x, %list_-1_-2, %float0.0
      : !torch.vtensor<[6],f32>, !torch.list<int>, !torch.float -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @replication_repeats_the_edge
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x5xf32>
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4 : index
// CHECK-DAG:   %[[MINUS_TWO:.+]] = arith.constant -2 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x8xf32>)
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[SHIFTED:.+]] = arith.addi %[[I]], %[[MINUS_TWO]] : index
// CHECK:         %[[MAX:.+]] = arith.maxsi %[[SHIFTED]], %[[ZERO]] : index
// CHECK:         %[[MIN:.+]] = arith.minsi %[[MAX]], %[[FOUR]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[ZERO]], %[[MIN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @replication_repeats_the_edge(%x: !torch.vtensor<[1,5],f32>) -> !torch.vtensor<[1,8],f32> {
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %list_2_1 = torch.prim.ListConstruct %int2, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.replication_pad1d %x, %list_2_1
      : !torch.vtensor<[1,5],f32>, !torch.list<int> -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}

// -----

// CHECK-LABEL: func @circular_padding_wraps
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x1x5xf32>
// CHECK-DAG:   %[[MINUS_FIVE:.+]] = arith.constant -5 : index
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : index
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : index
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x1x8xf32>)
// CHECK:         %[[I:.+]] = linalg.index 2
// CHECK:         %[[SHIFTED:.+]] = arith.addi %[[I]], %[[THREE]] : index
// CHECK:         %[[TURNS:.+]] = arith.divui %[[SHIFTED]], %[[FIVE]] : index
// CHECK:         %[[BACK:.+]] = arith.muli %[[TURNS]], %[[MINUS_FIVE]] : index
// CHECK:         %[[WITHIN:.+]] = arith.addi %[[I]], %[[BACK]] : index
// CHECK:         %[[WRAPPED:.+]] = arith.addi %[[WITHIN]], %[[THREE]] : index
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[ZERO]], %[[ZERO]], %[[WRAPPED]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @circular_padding_wraps(%x: !torch.vtensor<[1,1,5],f32>) -> !torch.vtensor<[1,1,8],f32> {
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %circular = torch.constant.str "circular"
  %none = torch.constant.none
  %list_2_1 = torch.prim.ListConstruct %int2, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.pad %x, %list_2_1, %circular, %none
      : !torch.vtensor<[1,1,5],f32>, !torch.list<int>, !torch.str, !torch.none -> !torch.vtensor<[1,1,8],f32>
  return %y : !torch.vtensor<[1,1,8],f32>
}

// -----

func.func @select_past_the_end(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[],f32> {
  %axis = torch.constant.int 0
  %index = torch.constant.int 3
  // expected-error @+1 {{an index is out of range for size 3}}
  %y = torch.aten.select.int %x, %axis, %index : !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

func.func @slice_of_rank_zero(%x: !torch.vtensor<[],f32>) {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  // expected-error @below {{a tensor of rank 0 has no axis to index}}
  %y = torch.aten.slice.Tensor %x, %int0, %int0, %int1, %int1
      : !torch.vtensor<[],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[],f32>
  return
}

// -----

func.func @backward_slice(%x: !torch.vtensor<[4],f32>) {
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %int-1 = torch.constant.int -1
  // expected-error @below {{the step of a slice must be positive}}
  %y = torch.aten.slice.Tensor %x, %int0, %int3, %int0, %int-1
      : !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[?],f32>
  return
}

// -----

func.func @contents_that_do_not_fit_the_slice(
    %x: !torch.vtensor<[10],f32>, %matrix: !torch.vtensor<[2,2],f32>, %short: !torch.vtensor<[3],f32>) {
  %int0 = torch.constant.int 0
  %int4 = torch.constant.int 4
  %int1 = torch.constant.int 1
  // expected-error @below {{does not fit a slice of}}
  %y = torch.aten.slice_scatter %x, %matrix, %int0, %int0, %int4, %int1
      : !torch.vtensor<[10],f32>, !torch.vtensor<[2,2],f32>, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[10],f32>
  // expected-error @below {{the sizes of the slice and of its new contents differ}}
  %y1 = torch.aten.slice_scatter %x, %short, %int0, %int0, %int4, %int1
      : !torch.vtensor<[10],f32>, !torch.vtensor<[3],f32>, !torch.int, !torch.int, !torch.int, !torch.int
      -> !torch.vtensor<[10],f32>
  return
}

// -----

func.func @select_scatter_past_the_end(%x: !torch.vtensor<[5,3],f32>, %row: !torch.vtensor<[3],f32>) {
  %int0 = torch.constant.int 0
  %int5 = torch.constant.int 5
  // expected-error @below {{an index is out of range for size 5}}
  %y = torch.aten.select_scatter %x, %row, %int0, %int5
      : !torch.vtensor<[5,3],f32>, !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.vtensor<[5,3],f32>
  return
}

// -----

func.func @odd_number_of_amounts(%x: !torch.vtensor<[4],f32>) {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %float0.0 = torch.constant.float 0.0
  %list_1_2_3 = torch.prim.ListConstruct %int1, %int2, %int3 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{3 amounts of padding do not fit}}
  %y = torch.aten.constant_pad_nd %x, %list_1_2_3, %float0.0
      : !torch.vtensor<[4],f32>, !torch.list<int>, !torch.float -> !torch.vtensor<[?],f32>
  return
}

// -----

func.func @unknown_padding_mode(%x: !torch.vtensor<[1,5],f32>) {
  %int1 = torch.constant.int 1
  %mirror = torch.constant.str "mirror"
  %none = torch.constant.none
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{the padding mode 'mirror' is not supported}}
  %y = torch.aten.pad %x, %list_1_1, %mirror, %none
      : !torch.vtensor<[1,5],f32>, !torch.list<int>, !torch.str, !torch.none -> !torch.vtensor<[1,7],f32>
  return
}

// -----

func.func @parts_that_do_not_add_up(%x: !torch.vtensor<[5],f32>) {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{the sizes of the parts and of the whole differ}}
  %y = torch.aten.split_with_sizes %x, %list_2_2, %int0
      : !torch.vtensor<[5],f32>, !torch.list<int>, !torch.int -> !torch.list<vtensor>
  return
}
