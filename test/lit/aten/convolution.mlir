// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @bias_follows_the_named_op
// CHECK:       %[[SUMS:.+]] = linalg.conv_2d_nchw_fchw {{.*}} -> tensor<?x4x8x8xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK:         arith.addf
// CHECK:       return %[[Y]]
func.func @bias_follows_the_named_op(%x: !torch.vtensor<[?,3,8,8],f32>, %w: !torch.vtensor<[4,3,3,3],f32>, %b: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4,8,8],f32> {
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %b, %list_1_1, %list_1_1, %list_1_1, %int1
      : !torch.vtensor<[?,3,8,8],f32>, !torch.vtensor<[4,3,3,3],f32>, !torch.vtensor<[4],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[?,4,8,8],f32>
  return %y : !torch.vtensor<[?,4,8,8],f32>
}

// -----

// CHECK-LABEL: func @strides_padding_and_dilation_reach_the_named_op
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x9x9xf32>, %[[W:[^:]+]]: tensor<4x3x3x3xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]] low[0, 0, 1, 0] high[0, 0, 1, 0]
// CHECK:         tensor.yield %[[ZERO]] : f32
// CHECK:       %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<1x4x5x5xf32>)
// CHECK:       %[[Y:.+]] = linalg.conv_2d_nchw_fchw {dilations = dense<[1, 2]> {{.*}} strides = dense<[2, 1]>{{.*}}} ins(%[[PADDED]], %[[W]] : {{.*}}) outs(%[[ZEROS]] : tensor<1x4x5x5xf32>)
// CHECK:       return %[[Y]] :
func.func @strides_padding_and_dilation_reach_the_named_op(
    %x: !torch.vtensor<[1,3,9,9],f32>, %w: !torch.vtensor<[4,3,3,3],f32>) -> !torch.vtensor<[1,4,5,5],f32> {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %list_2_1 = torch.prim.ListConstruct %int2, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_0 = torch.prim.ListConstruct %int1, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_2 = torch.prim.ListConstruct %int1, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.convolution %x, %w, %none, %list_2_1, %list_1_0, %list_1_2, %false, %list_0_0, %int1
      : !torch.vtensor<[1,3,9,9],f32>, !torch.vtensor<[4,3,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,5,5],f32>
  return %y : !torch.vtensor<[1,4,5,5],f32>
}

// -----

// CHECK-LABEL: func @backend_flags_change_nothing
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x8xf32>, %[[W:[^:]+]]: tensor<4x3x3xf32>
// CHECK:       %[[Y:.+]] = linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[X]], %[[W]] : {{.*}}) outs({{.*}} : tensor<1x4x6xf32>)
// CHECK:       return %[[Y]] :
func.func @backend_flags_change_nothing(
    %x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>) -> !torch.vtensor<[1,4,6],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten._convolution %x, %w, %none, %list_1, %list_0, %list_1, %false, %list_0, %int1, %true, %false, %true, %true
      : !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int, !torch.bool, !torch.bool, !torch.bool, !torch.bool
      -> !torch.vtensor<[1,4,6],f32>
  return %y : !torch.vtensor<[1,4,6],f32>
}

// -----

// CHECK-LABEL: func @same_padding_puts_the_odd_cell_last
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x8x8xf32>, %[[W:[^:]+]]: tensor<4x3x2x4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]] low[0, 0, 0, 1] high[0, 0, 1, 2]
// CHECK:         tensor.yield %[[ZERO]] : f32
// CHECK:       %[[Y:.+]] = linalg.conv_2d_nchw_fchw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[PADDED]], %[[W]] : {{.*}}) outs({{.*}} : tensor<1x4x8x8xf32>)
// CHECK:       return %[[Y]] :
func.func @same_padding_puts_the_odd_cell_last(
    %x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[4,3,2,4],f32>) -> !torch.vtensor<[1,4,8,8],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %same = torch.constant.str "same"
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d.padding %x, %w, %none, %list_1_1, %same, %list_1_1, %int1
      : !torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[4,3,2,4],f32>, !torch.none, !torch.list<int>, !torch.str, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,8,8],f32>
  return %y : !torch.vtensor<[1,4,8,8],f32>
}

// -----

// CHECK-LABEL: func @unbatched_input_gets_a_batch_of_one
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x8xf32>, %[[W:[^:]+]]: tensor<4x3x3xf32>
// CHECK:       %[[BATCH:.+]] = tensor.expand_shape %[[X]] {{\[}}[0, 1], [2]] {{.*}} into tensor<1x3x8xf32>
// CHECK:       %[[SUMS:.+]] = linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[BATCH]], %[[W]] : {{.*}}) outs({{.*}} : tensor<1x4x6xf32>)
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[SUMS]] {{\[}}[0, 1], [2]]
// CHECK:       return %[[Y]] :
func.func @unbatched_input_gets_a_batch_of_one(
    %x: !torch.vtensor<[3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>) -> !torch.vtensor<[4,6],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv1d %x, %w, %none, %list_1, %list_0, %list_1, %int1
      : !torch.vtensor<[3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[4,6],f32>
  return %y : !torch.vtensor<[4,6],f32>
}

// -----

// CHECK-LABEL: func @transposed_convolution_flips_its_weight
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x5xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       %[[FLIPPED:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4x3x3xf32>)
// CHECK:         %[[TAP:.+]] = linalg.index 2
// CHECK:         %[[MIRRORED:.+]] = arith.subi %[[TWO]], %[[TAP]] : index
// CHECK:         tensor.extract %{{.+}}[%{{.+}}, %[[MIRRORED]]]
// CHECK:       %[[PADDED:.+]] = tensor.pad %[[X]] low[0, 0, 2] high[0, 0, 2]
// CHECK:       linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[PADDED]], %[[FLIPPED]] : {{.*}}) outs({{.*}} : tensor<1x4x7xf32>)
func.func @transposed_convolution_flips_its_weight(
    %x: !torch.vtensor<[1,3,5],f32>, %w: !torch.vtensor<[3,4,3],f32>) -> !torch.vtensor<[1,4,7],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv_transpose1d %x, %w, %none, %list_1, %list_0, %list_0, %int1, %list_1
      : !torch.vtensor<[1,3,5],f32>, !torch.vtensor<[3,4,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int, !torch.list<int>
      -> !torch.vtensor<[1,4,7],f32>
  return %y : !torch.vtensor<[1,4,7],f32>
}

// -----

// CHECK-LABEL: func @time_first_convolution_moves_its_axes
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8x2x3xf32>, %[[W:[^:]+]]: tensor<3x3x4xf32>
// CHECK:       %[[BATCH:.+]] = linalg.transpose ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<2x3x8xf32>) permutation = [1, 2, 0]
// CHECK:       %[[FILTERS:.+]] = linalg.transpose ins(%[[W]] : {{.*}}) outs({{.*}} : tensor<4x3x3xf32>) permutation = [2, 1, 0]
// CHECK:       %[[SUMS:.+]] = linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} strides = dense<1>{{.*}}} ins(%[[BATCH]], %[[FILTERS]] : {{.*}}) outs({{.*}} : tensor<2x4x6xf32>)
// CHECK:       %[[BIASED:.+]] = linalg.generic {{.*}} ins(%[[SUMS]], %{{.+}} :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32, %[[ELEMENT:[^:]+]]: f32
// CHECK:         arith.addf %[[SUMS_I]], %[[ELEMENT]] : f32
// CHECK:       %[[Y:.+]] = linalg.transpose ins(%[[BIASED]] : {{.*}}) outs({{.*}} : tensor<6x2x4xf32>) permutation = [2, 0, 1]
// CHECK:       return %[[Y]] :
func.func @time_first_convolution_moves_its_axes(
    %x: !torch.vtensor<[8,2,3],f32>, %w: !torch.vtensor<[3,3,4],f32>, %bias: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[6,2,4],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.conv_tbc %x, %w, %bias, %int0
      : !torch.vtensor<[8,2,3],f32>, !torch.vtensor<[3,3,4],f32>, !torch.vtensor<[4],f32>, !torch.int
      -> !torch.vtensor<[6,2,4],f32>
  return %y : !torch.vtensor<[6,2,4],f32>
}

// -----

// CHECK-LABEL: func @im2col_reads_each_window
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x5x5xf32>
// CHECK:       %[[WINDOWS:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2 + d4, d3 + d5)>
// CHECK-SAME:      ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<1x3x2x2x4x4xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         linalg.yield %[[X_I]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[WINDOWS]] {{\[}}[0], [1, 2, 3], [4, 5]]
// CHECK:       return %[[Y]] :
func.func @im2col_reads_each_window(%x: !torch.vtensor<[1,3,5,5],f32>) -> !torch.vtensor<[1,12,16],f32> {
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.im2col %x, %list_2_2, %list_1_1, %list_0_0, %list_1_1
      : !torch.vtensor<[1,3,5,5],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>
      -> !torch.vtensor<[1,12,16],f32>
  return %y : !torch.vtensor<[1,12,16],f32>
}

// -----

// CHECK-LABEL: func @col2im_sums_the_overlaps
// CHECK:       call @fold(%{{.+}}, %c5, %c5) : (tensor<3x2x2x4x4xf32>, index, index) -> tensor<3x5x5xf32>
// CHECK:       func private @fold(
// CHECK:         scf.for
// CHECK:             %[[INSIDE:.+]] = arith.andi
// CHECK:             %[[CELL:.+]] = tensor.extract %arg0[
// CHECK:             %[[TERM:.+]] = arith.select %[[INSIDE]], %[[CELL]], %{{.+}} : f32
// CHECK:             arith.addf %{{.+}}, %[[TERM]] : f32
func.func @col2im_sums_the_overlaps(%columns: !torch.vtensor<[1,12,16],f32>) -> !torch.vtensor<[1,3,5,5],f32> {
  %int5 = torch.constant.int 5
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_5_5 = torch.prim.ListConstruct %int5, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_2_2 = torch.prim.ListConstruct %int2, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_0_0 = torch.prim.ListConstruct %int0, %int0 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.col2im %columns, %list_5_5, %list_2_2, %list_1_1, %list_0_0, %list_1_1
      : !torch.vtensor<[1,12,16],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>
      -> !torch.vtensor<[1,3,5,5],f32>
  return %y : !torch.vtensor<[1,3,5,5],f32>
}

// -----

func.func @filters_that_do_not_fill_the_groups(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[4,1,3,3],f32>) -> !torch.vtensor<[1,4,8,8],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1_1 = torch.prim.ListConstruct %int1, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %int3 = torch.constant.int 3
  // expected-error @below {{whole groups and the filters differ}}
  %y = torch.aten.conv2d %x, %w, %none, %list_1_1, %list_1_1, %list_1_1, %int3
      : !torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[4,1,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,8,8],f32>
  return %y : !torch.vtensor<[1,4,8,8],f32>
}

// -----

func.func @same_padding_with_a_stride(%x: !torch.vtensor<[1,3,8],f32>, %w: !torch.vtensor<[4,3,3],f32>) {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %same = torch.constant.str "same"
  %int1 = torch.constant.int 1
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the padding 'same' is not defined for the stride [2]}}
  %y = torch.aten.conv1d.padding %x, %w, %none, %list_2, %same, %list_1, %int1
      : !torch.vtensor<[1,3,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.none, !torch.list<int>, !torch.str, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,4],f32>
  return
}

// -----

func.func @channels_that_differ(%x: !torch.vtensor<[1,2,8],f32>, %w: !torch.vtensor<[4,3,3],f32>) {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the channels of the input and of the weight differ}}
  %y = torch.aten.conv1d %x, %w, %none, %list_1, %list_0, %list_1, %int1
      : !torch.vtensor<[1,2,8],f32>, !torch.vtensor<[4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,6],f32>
  return
}

// -----

func.func @window_larger_than_the_input(%x: !torch.vtensor<[1,3,2],f32>, %w: !torch.vtensor<[4,3,3],f32>) {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the window is larger than the padded input}}
  %y = torch.aten.conv1d %x, %w, %none, %list_1, %list_0, %list_1, %int1
      : !torch.vtensor<[1,3,2],f32>, !torch.vtensor<[4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,?],f32>
  return
}
