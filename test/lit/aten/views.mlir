// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @expand_is_an_affine_map
// CHECK:       %[[WIDE:.+]] = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, 0)>, {{.*}} outs(%{{.+}} : tensor<2x?x4xbf16>)
// CHECK-NOT:   tensor.extract
// CHECK:       return %[[WIDE]]
func.func @expand_is_an_affine_map(%x: !torch.vtensor<[?,1],bf16>) -> !torch.vtensor<[2,?,4],bf16> {
  %two = torch.constant.int 2
  %same = torch.constant.int -1
  %four = torch.constant.int 4
  %false = torch.constant.bool false
  %sizes = torch.prim.ListConstruct %two, %same, %four : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.expand %x, %sizes, %false : !torch.vtensor<[?,1],bf16>, !torch.list<int>, !torch.bool -> !torch.vtensor<[2,?,4],bf16>
  return %y : !torch.vtensor<[2,?,4],bf16>
}

// -----

// CHECK-LABEL: func @repeat_is_a_broadcast_and_a_view
// CHECK:       %[[WIDE:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<3x?xf32>)
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[WIDE]]
// CHECK:       return %[[FLAT]]
func.func @repeat_is_a_broadcast_and_a_view(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %three = torch.constant.int 3
  %counts = torch.prim.ListConstruct %three : (!torch.int) -> !torch.list<int>
  %y = torch.aten.repeat %x, %counts : !torch.vtensor<[?],f32>, !torch.list<int> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @dynamic_view_that_joins_axes_is_a_collapse
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x4xf32>
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0], [1, 2]]
// CHECK:       return %[[Y]] :
func.func @dynamic_view_that_joins_axes_is_a_collapse(%x: !torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[?,12],f32> {
  %int-1 = torch.constant.int -1
  %int12 = torch.constant.int 12
  %list_-1_12 = torch.prim.ListConstruct %int-1, %int12 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %list_-1_12 : !torch.vtensor<[?,3,4],f32>, !torch.list<int> -> !torch.vtensor<[?,12],f32>
  return %y : !torch.vtensor<[?,12],f32>
}

// -----

// CHECK-LABEL: func @view_to_a_run_time_size_checks_the_count
// CHECK-SAME:    %{{[^:]+}}: tensor<12xf32>, %[[N:[^:]+]]: i64
// CHECK-DAG:   %[[MINUS_ONE:.+]] = arith.constant -1 : i64
// CHECK:       arith.cmpi eq, %[[N]], %[[MINUS_ONE]] : i64
// CHECK:       cf.assert %{{.+}}, "a size is negative"
// CHECK:       cf.assert %{{.+}}, "the element counts before and after the reshape differ"
// CHECK:       %[[Y:.+]] = tensor.expand_shape %{{.+}} {{\[}}[0, 1]] {{.*}} into tensor<?x4xf32>
// CHECK:       return %[[Y]] :
func.func @view_to_a_run_time_size_checks_the_count(
    %x: !torch.vtensor<[12],f32>, %n: !torch.int) -> !torch.vtensor<[?,4],f32> {
  %int4 = torch.constant.int 4
  %list_n_4 = torch.prim.ListConstruct %n, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %list_n_4 : !torch.vtensor<[12],f32>, !torch.list<int> -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @view_as_takes_the_shape_of_the_other
// CHECK-SAME:    %[[X:[^:]+]]: tensor<12xf32>
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[X]] {{\[}}[0, 1]] {{.*}} into tensor<3x4xf32>
// CHECK:       return %[[Y]] :
func.func @view_as_takes_the_shape_of_the_other(
    %x: !torch.vtensor<[12],f32>, %other: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32> {
  %y = torch.operator "torch.aten.view_as"(%x, %other)
      : (!torch.vtensor<[12],f32>, !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @flatten_joins_only_its_range
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x?x4x5xf32>
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0], [1, 2], [3]]
// CHECK:       return %[[Y]] :
func.func @flatten_joins_only_its_range(%x: !torch.vtensor<[2,?,4,5],f32>) -> !torch.vtensor<[2,?,5],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %y = torch.aten.flatten.using_ints %x, %int1, %int2
      : !torch.vtensor<[2,?,4,5],f32>, !torch.int, !torch.int -> !torch.vtensor<[2,?,5],f32>
  return %y : !torch.vtensor<[2,?,5],f32>
}

// -----

// CHECK-LABEL: func @unflatten_infers_one_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x12xf32>
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1, 2]] {{.*}} into tensor<?x3x4xf32>
// CHECK:       return %[[Y]] :
func.func @unflatten_infers_one_size(%x: !torch.vtensor<[?,12],f32>) -> !torch.vtensor<[?,3,4],f32> {
  %int1 = torch.constant.int 1
  %int3 = torch.constant.int 3
  %int-1 = torch.constant.int -1
  %list_3_-1 = torch.prim.ListConstruct %int3, %int-1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.unflatten.int %x, %int1, %list_3_-1
      : !torch.vtensor<[?,12],f32>, !torch.int, !torch.list<int> -> !torch.vtensor<[?,3,4],f32>
  return %y : !torch.vtensor<[?,3,4],f32>
}

// -----

// CHECK-LABEL: func @split_dim_names_the_outer_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<12xf32>
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[X]] {{\[}}[0, 1]] {{.*}} into tensor<3x4xf32>
// CHECK:       return %[[Y]] :
func.func @split_dim_names_the_outer_size(%x: !torch.vtensor<[12],f32>) -> !torch.vtensor<[3,4],f32> {
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %y = torch.prims.split_dim %x, %int0, %int3
      : !torch.vtensor<[12],f32>, !torch.int, !torch.int -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @permute_is_a_transpose
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x?x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK:       tensor.dim %[[X]], %[[ONE]] :
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<4x2x?xf32>) permutation = [2, 0, 1]
// CHECK:       return %[[TRANSPOSED]] :
func.func @permute_is_a_transpose(%x: !torch.vtensor<[2,?,4],f32>) -> !torch.vtensor<[4,2,?],f32> {
  %int2 = torch.constant.int 2
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %list_2_0_1 = torch.prim.ListConstruct %int2, %int0, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.permute %x, %list_2_0_1 : !torch.vtensor<[2,?,4],f32>, !torch.list<int> -> !torch.vtensor<[4,2,?],f32>
  return %y : !torch.vtensor<[4,2,?],f32>
}

// -----

// CHECK-LABEL: func @transpose_swaps_two_axes
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3x4xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<4x3x2xf32>) permutation = [2, 1, 0]
// CHECK:       return %[[TRANSPOSED]] :
func.func @transpose_swaps_two_axes(%x: !torch.vtensor<[2,3,4],f32>) -> !torch.vtensor<[4,3,2],f32> {
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  %y = torch.aten.transpose.int %x, %int0, %int-1
      : !torch.vtensor<[2,3,4],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,3,2],f32>
  return %y : !torch.vtensor<[4,3,2],f32>
}

// -----

// CHECK-LABEL: func @numpy_t_reverses_all_axes
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3x4x5xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<5x4x3x2xf32>) permutation = [3, 2, 1, 0]
// CHECK:       return %[[TRANSPOSED]] :
func.func @numpy_t_reverses_all_axes(%x: !torch.vtensor<[2,3,4,5],f32>) -> !torch.vtensor<[5,4,3,2],f32> {
  %y = torch.aten.numpy_T %x : !torch.vtensor<[2,3,4,5],f32> -> !torch.vtensor<[5,4,3,2],f32>
  return %y : !torch.vtensor<[5,4,3,2],f32>
}

// -----

// CHECK-LABEL: func @squeeze_drops_every_unit_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x1xf32>
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1, 2]]
// CHECK:       return %[[Y]] :
func.func @squeeze_drops_every_unit_axis(%x: !torch.vtensor<[1,3,1],f32>) -> !torch.vtensor<[3],f32> {
  %y = torch.aten.squeeze %x : !torch.vtensor<[1,3,1],f32> -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @squeeze_leaves_a_longer_axis
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x3xf32>
// CHECK:       return %[[X]] :
func.func @squeeze_leaves_a_longer_axis(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.squeeze.dim %x, %int0 : !torch.vtensor<[2,3],f32>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @squeezed_dynamic_axis_is_checked
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi eq, %[[CAST]], %[[ONE]] : i64
// CHECK:       cf.assert %[[TEST]], "axis 0 of f32[?,3] does not have size 1"
// CHECK:       %[[CAST2:.+]] = tensor.cast %[[X]] :
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[CAST2]] {{\[}}[0, 1]]
// CHECK:       return %[[Y]] :
func.func @squeezed_dynamic_axis_is_checked(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[3],f32> {
  %int0 = torch.constant.int 0
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.prims.squeeze %x, %list_0 : !torch.vtensor<[?,3],f32>, !torch.list<int> -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @unsqueeze_counts_from_the_end_of_the_result
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xf32>
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1, 2]] {{.*}} into tensor<?x3x1xf32>
// CHECK:       return %[[Y]] :
func.func @unsqueeze_counts_from_the_end_of_the_result(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,3,1],f32> {
  %int-1 = torch.constant.int -1
  %y = torch.aten.unsqueeze %x, %int-1 : !torch.vtensor<[?,3],f32>, !torch.int -> !torch.vtensor<[?,3,1],f32>
  return %y : !torch.vtensor<[?,3,1],f32>
}

// -----

// CHECK-LABEL: func @expand_as_takes_a_dynamic_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3xf32>, %[[OTHER:[^:]+]]: tensor<?x3xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       tensor.dim %[[OTHER]], %[[ZERO]] :
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         linalg.yield %[[X_I]] : f32
// CHECK:       return %[[Y]] :
func.func @expand_as_takes_a_dynamic_size(
    %x: !torch.vtensor<[3],f32>, %other: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,3],f32> {
  %y = torch.aten.expand_as %x, %other : !torch.vtensor<[3],f32>, !torch.vtensor<[?,3],f32> -> !torch.vtensor<[?,3],f32>
  return %y : !torch.vtensor<[?,3],f32>
}

// -----

// CHECK-LABEL: func @pixel_shuffle_interleaves_channels
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x12x5x7xf32>
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1, 2, 3], [4], [5]] {{.*}} into tensor<1x3x2x2x5x7xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[BLOCKS]] : {{.*}}) outs({{.*}} : tensor<1x3x5x2x7x2xf32>) permutation = [0, 1, 4, 2, 5, 3]
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[TRANSPOSED]] {{\[}}[0], [1], [2, 3], [4, 5]]
// CHECK:       return %[[Y]] :
func.func @pixel_shuffle_interleaves_channels(%x: !torch.vtensor<[1,12,5,7],f32>) -> !torch.vtensor<[1,3,10,14],f32> {
  %int2 = torch.constant.int 2
  %y = torch.aten.pixel_shuffle %x, %int2
      : !torch.vtensor<[1,12,5,7],f32>, !torch.int -> !torch.vtensor<[1,3,10,14],f32>
  return %y : !torch.vtensor<[1,3,10,14],f32>
}

// -----

// CHECK-LABEL: func @pixel_unshuffle_gathers_blocks
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x10x14xf32>
// CHECK:       %[[BLOCKS:.+]] = tensor.expand_shape %[[X]] {{\[}}[0], [1], [2, 3], [4, 5]] {{.*}} into tensor<1x3x5x2x7x2xf32>
// CHECK:       %[[TRANSPOSED:.+]] = linalg.transpose ins(%[[BLOCKS]] : {{.*}}) outs({{.*}} : tensor<1x3x2x2x5x7xf32>) permutation = [0, 1, 3, 5, 2, 4]
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[TRANSPOSED]] {{\[}}[0], [1, 2, 3], [4], [5]]
// CHECK:       return %[[Y]] :
func.func @pixel_unshuffle_gathers_blocks(%x: !torch.vtensor<[1,3,10,14],f32>) -> !torch.vtensor<[1,12,5,7],f32> {
  %int2 = torch.constant.int 2
  %y = torch.aten.pixel_unshuffle %x, %int2
      : !torch.vtensor<[1,3,10,14],f32>, !torch.int -> !torch.vtensor<[1,12,5,7],f32>
  return %y : !torch.vtensor<[1,12,5,7],f32>
}

// -----

func.func @view_of_another_count(%x: !torch.vtensor<[12],f32>) {
  %int5 = torch.constant.int 5
  %int2 = torch.constant.int 2
  %list_5_2 = torch.prim.ListConstruct %int5, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  // expected-error @below {{the element counts before and after the reshape differ}}
  %y = torch.aten.view %x, %list_5_2 : !torch.vtensor<[12],f32>, !torch.list<int> -> !torch.vtensor<[5,2],f32>
  return
}

// -----

func.func @flatten_backward(%x: !torch.vtensor<[2,3,4],f32>) {
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  // expected-error @below {{start_dim comes after end_dim}}
  %y = torch.aten.flatten.using_ints %x, %int2, %int1
      : !torch.vtensor<[2,3,4],f32>, !torch.int, !torch.int -> !torch.vtensor<[2,3,4],f32>
  return
}

// -----

func.func @expand_of_a_longer_axis(%x: !torch.vtensor<[2],f32>) {
  %int3 = torch.constant.int 3
  %false = torch.constant.bool false
  %list_3 = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{cannot be broadcast to}}
  %y = torch.aten.expand %x, %list_3, %false
      : !torch.vtensor<[2],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[3],f32>
  return
}

// -----

func.func @channels_that_do_not_fill_blocks(%x: !torch.vtensor<[1,6,2,2],f32>) {
  %int2 = torch.constant.int 2
  // expected-error @below {{a size is not a multiple of}}
  %y = torch.aten.pixel_shuffle %x, %int2 : !torch.vtensor<[1,6,2,2],f32>, !torch.int -> !torch.vtensor<[1,1,4,4],f32>
  return
}
