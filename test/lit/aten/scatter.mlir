// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @one_value_under_a_mask_is_a_select
// CHECK-NOT:   scf.
// CHECK:       arith.select
// CHECK-NOT:   scf.
// CHECK:       return
func.func @one_value_under_a_mask_is_a_select(%x: !torch.vtensor<[99],f32>, %mask: !torch.vtensor<[99],i1>, %v: !torch.vtensor<[],f32>) -> !torch.vtensor<[99],f32> {
  %false = torch.constant.bool false
  %at = torch.prim.ListConstruct %mask : (!torch.vtensor<[99],i1>) -> !torch.list<optional<vtensor>>
  %y = torch.aten.index_put %x, %at, %v, %false : !torch.vtensor<[99],f32>, !torch.list<optional<vtensor>>, !torch.vtensor<[],f32>, !torch.bool -> !torch.vtensor<[99],f32>
  return %y : !torch.vtensor<[99],f32>
}

// -----

// CHECK-LABEL: func @scatter_checks_its_indices
// CHECK:       cf.assert %{{.+}}, "the indices are longer than the tensor along axis 0"
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       return {{.*}} : tensor<10xf32>
func.func @scatter_checks_its_indices(
    %x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[?],si64>, %new: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[10],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.scatter.src %x, %int0, %at, %new
      : !torch.vtensor<[10],f32>, !torch.int, !torch.vtensor<[?],si64>, !torch.vtensor<[?],f32>
      -> !torch.vtensor<[10],f32>
  return %y : !torch.vtensor<[10],f32>
}

// -----

// CHECK-LABEL: func @scatter_add_adds
// CHECK-DAG:   %[[TEN:.+]] = arith.constant 10 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:         arith.cmpi sge, %[[AT:.+]], %[[ZERO]] : i64
// CHECK:         arith.cmpi slt, %[[AT]], %[[TEN]] : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<10xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "sum"
// CHECK:         arith.addf
func.func @scatter_add_adds(
    %x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[3],si64>, %new: !torch.vtensor<[3],f32>)
    -> !torch.vtensor<[10],f32> {
  %int0 = torch.constant.int 0
  %y = torch.aten.scatter_add %x, %int0, %at, %new
      : !torch.vtensor<[10],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3],f32>
      -> !torch.vtensor<[10],f32>
  return %y : !torch.vtensor<[10],f32>
}

// -----

// CHECK-LABEL: func @index_add_scales_its_source
// CHECK:       %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:         arith.mulf %{{.+}}, %[[TWO]] : f32
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<10x4xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "sum"
// CHECK:         arith.addf
func.func @index_add_scales_its_source(
    %x: !torch.vtensor<[10,4],f32>, %at: !torch.vtensor<[3],si64>, %new: !torch.vtensor<[3,4],f32>)
    -> !torch.vtensor<[10,4],f32> {
  %int0 = torch.constant.int 0
  %int2 = torch.constant.int 2
  %y = torch.operator "torch.aten.index_add"(%x, %int0, %at, %new, %int2)
      : (!torch.vtensor<[10,4],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3,4],f32>, !torch.int)
      -> !torch.vtensor<[10,4],f32>
  return %y : !torch.vtensor<[10,4],f32>
}

// -----

// CHECK-LABEL: func @index_reduce_takes_the_maximum
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<10x4xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "max"
// CHECK:         arith.maximumf
func.func @index_reduce_takes_the_maximum(
    %x: !torch.vtensor<[10,4],f32>, %at: !torch.vtensor<[3],si64>, %new: !torch.vtensor<[3,4],f32>)
    -> !torch.vtensor<[10,4],f32> {
  %int0 = torch.constant.int 0
  %amax = torch.constant.str "amax"
  %true = torch.constant.bool true
  %y = torch.operator "torch.aten.index_reduce"(%x, %int0, %at, %new, %amax, %true)
      : (!torch.vtensor<[10,4],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3,4],f32>, !torch.str, !torch.bool)
      -> !torch.vtensor<[10,4],f32>
  return %y : !torch.vtensor<[10,4],f32>
}

// -----

// CHECK-LABEL: func @index_fill_accepts_negative_indices
// CHECK-SAME:    %{{[^:]+}}: tensor<10xf32>, %[[AT:[^:]+]]: tensor<3xi64>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[TEN:.+]] = arith.constant 10 : i64
// CHECK-DAG:   %[[MINUS_TEN:.+]] = arith.constant -10 : i64
// CHECK:       linalg.generic {{.*}} ins(%[[AT]] :
// CHECK-NEXT:  ^bb0(%[[AT_I:[^:]+]]: i64
// CHECK:         arith.cmpi sge, %[[AT_I]], %[[MINUS_TEN]] : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:       linalg.generic {{.*}} ins(%[[AT]] :
// CHECK-NEXT:  ^bb0(%[[AT_I2:[^:]+]]: i64
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpi slt, %[[AT_I2]], %[[ZERO]] : i64
// CHECK:         %[[WRAPPED:.+]] = arith.addi %[[AT_I2]], %[[TEN]] : i64
// CHECK:         arith.select %[[NEGATIVE]], %[[WRAPPED]], %[[AT_I2]] : i64
func.func @index_fill_accepts_negative_indices(
    %x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[3],si64>) -> !torch.vtensor<[10],f32> {
  %int0 = torch.constant.int 0
  %float5.0 = torch.constant.float 5.0
  %y = torch.operator "torch.aten.index_fill.int_Scalar"(%x, %int0, %at, %float5.0)
      : (!torch.vtensor<[10],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.float) -> !torch.vtensor<[10],f32>
  return %y : !torch.vtensor<[10],f32>
}

// -----

// CHECK-LABEL: func @put_indexes_the_flat_tensor
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK:       tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 12"
// CHECK-NOT:   arith.addf
// CHECK:       %[[Y:.+]] = tensor.expand_shape %{{.+}} {{\[}}[0, 1]] {{.*}} into tensor<3x4xf32>
// CHECK:       return %[[Y]] :
func.func @put_indexes_the_flat_tensor(
    %x: !torch.vtensor<[3,4],f32>, %at: !torch.vtensor<[2],si64>, %new: !torch.vtensor<[2],f32>)
    -> !torch.vtensor<[3,4],f32> {
  %false = torch.constant.bool false
  %y = torch.operator "torch.aten.put"(%x, %at, %new, %false)
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[2],si64>, !torch.vtensor<[2],f32>, !torch.bool)
      -> !torch.vtensor<[3,4],f32>
  return %y : !torch.vtensor<[3,4],f32>
}

// -----

// CHECK-LABEL: func @masked_scatter_reads_the_source_in_turn
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xf32>, %[[MASK:[^:]+]]: tensor<8xi1>, %[[SOURCE:[^:]+]]: tensor<5xf32>
// CHECK:       linalg.generic {{.*}}["reduction"]} ins(%[[MASK]] :
// CHECK:       cf.assert %{{.+}}, "the source has fewer elements than the mask selects"
// CHECK:       %[[Y:.+]] = call @masked_expand(%[[X]], %[[MASK]], %[[SOURCE]])
// CHECK:       return %[[Y]] :
// CHECK:       func private @masked_expand(
// CHECK:         call @scan(
// CHECK:         scf.if
func.func @masked_scatter_reads_the_source_in_turn(
    %x: !torch.vtensor<[8],f32>, %mask: !torch.vtensor<[8],i1>, %source: !torch.vtensor<[5],f32>)
    -> !torch.vtensor<[8],f32> {
  %y = torch.aten.masked_scatter %x, %mask, %source
      : !torch.vtensor<[8],f32>, !torch.vtensor<[8],i1>, !torch.vtensor<[5],f32> -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

// CHECK-LABEL: func @embedding_gradient_is_zero_in_the_padding_row
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : i64
// CHECK-DAG:   %[[NOWHERE:.+]] = arith.constant -1 : i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 10"
// CHECK:         %[[PADDING:.+]] = arith.cmpi eq, %[[ID:.+]], %[[TWO]] : i64
// CHECK:         arith.select %[[PADDING]], %[[NOWHERE]], %[[ID]] : i64
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<10x4xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "sum"
// CHECK:         arith.addf
func.func @embedding_gradient_is_zero_in_the_padding_row(
    %grad: !torch.vtensor<[3,4],f32>, %ids: !torch.vtensor<[3],si64>) -> !torch.vtensor<[10,4],f32> {
  %int10 = torch.constant.int 10
  %int2 = torch.constant.int 2
  %false = torch.constant.bool false
  %y = torch.aten.embedding_dense_backward %grad, %ids, %int10, %int2, %false
      : !torch.vtensor<[3,4],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.int, !torch.bool
      -> !torch.vtensor<[10,4],f32>
  return %y : !torch.vtensor<[10,4],f32>
}

// -----

// CHECK-LABEL: func @bincount_is_as_long_as_its_largest_value
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK:       %[[MAXIMUM:.+]] = linalg.generic {{.*}}["reduction"]}
// CHECK:       %[[LARGEST:.+]] = tensor.extract %[[MAXIMUM]][]
// CHECK:       cf.assert %{{.+}}, "a value is out of range"
// CHECK:       %[[BINS:.+]] = arith.addi %[[LARGEST]], %[[ONE]] : i64
// CHECK:       arith.maxsi %[[BINS]], %[[FIVE]] : i64
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<?xi64>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "sum"
// CHECK:         arith.addi
func.func @bincount_is_as_long_as_its_largest_value(%x: !torch.vtensor<[8],si64>) -> !torch.vtensor<[?],si64> {
  %none = torch.constant.none
  %int5 = torch.constant.int 5
  %y = torch.aten.bincount %x, %none, %int5
      : !torch.vtensor<[8],si64>, !torch.none, !torch.int -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @histc_scales_each_element_to_its_bin
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xf32>
// CHECK-DAG:   %[[FOUR_I64:.+]] = arith.constant 4 : i64
// CHECK-DAG:   %[[MINUS_ONE:.+]] = arith.constant -1.000000e+00 : f32
// CHECK-DAG:   %[[FOUR_F32:.+]] = arith.constant 4.000000e+00 : f32
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[ABOVE:.+]] = arith.cmpf oge, %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[BELOW:.+]] = arith.cmpf ole, %[[X_I]], %[[SIX]] : f32
// CHECK:         %[[INSIDE:.+]] = arith.andi %[[ABOVE]], %[[BELOW]] : i1
// CHECK:         %[[OFFSET:.+]] = arith.subf %[[X_I]], %[[TWO]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[OFFSET]], %[[FIVE]] : f32
// CHECK:         %[[BIN:.+]] = arith.divf %[[SCALED]], %[[FOUR_F32]] : f32
// CHECK:         arith.select %[[INSIDE]], %[[BIN]], %[[MINUS_ONE]] : f32
// CHECK:         %[[LAST:.+]] = arith.minsi %{{.+}}, %[[FOUR_I64]] : i64
// CHECK:         linalg.yield %[[LAST]] : i64
// CHECK:       return {{.*}} : tensor<5xf32>
func.func @histc_scales_each_element_to_its_bin(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[5],f32> {
  %int5 = torch.constant.int 5
  %float2.0 = torch.constant.float 2.0
  %float6.0 = torch.constant.float 6.0
  %y = torch.operator "torch.aten.histc"(%x, %int5, %float2.0, %float6.0)
      : (!torch.vtensor<[8],f32>, !torch.int, !torch.float, !torch.float) -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @histogram_searches_its_edges
// CHECK:       call @search_sorted(
// CHECK:       call @scatter({{.*}} -> tensor<4xi64>
// CHECK:       return %{{.+}}, %{{.+}} : tensor<4xf32>, tensor<5xf32>
func.func @histogram_searches_its_edges(%x: !torch.vtensor<[8],f32>, %edges: !torch.vtensor<[5],f32>)
    -> (!torch.vtensor<[4],f32>, !torch.vtensor<[5],f32>) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.histogram.bins_tensor"(%x, %edges, %none, %false)
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[5],f32>, !torch.none, !torch.bool)
      -> (!torch.vtensor<[4],f32>, !torch.vtensor<[5],f32>)
  return %y#0, %y#1 : !torch.vtensor<[4],f32>, !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @even_histogram_takes_its_range_from_the_data
// CHECK:       cf.assert %{{.+}}, "the range is not finite"
// CHECK:       call @search_sorted({{.*}}) : (tensor<1x5xf32>, tensor<1x8xf32>)
func.func @even_histogram_takes_its_range_from_the_data(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[4],f32> {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.histogram.bin_ct"(%x, %int4, %none, %none, %false)
      : (!torch.vtensor<[8],f32>, !torch.int, !torch.none, !torch.none, !torch.bool)
      -> (!torch.vtensor<[4],f32>, !torch.vtensor<[5],f32>)
  return %y#0 : !torch.vtensor<[4],f32>
}

// -----

func.func @unknown_reduction(
    %x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[3],si64>, %new: !torch.vtensor<[3],f32>) {
  %int0 = torch.constant.int 0
  %median = torch.constant.str "median"
  %true = torch.constant.bool true
  // expected-error @below {{the reduction 'median' is not supported}}
  %y = torch.aten.scatter_reduce.two %x, %int0, %at, %new, %median, %true
      : !torch.vtensor<[10],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3],f32>, !torch.str, !torch.bool
      -> !torch.vtensor<[10],f32>
  return
}

// -----

func.func @more_indices_than_values(
    %x: !torch.vtensor<[10],f32>, %at: !torch.vtensor<[3],si64>, %new: !torch.vtensor<[2],f32>) {
  %false = torch.constant.bool false
  // expected-error @below {{the numbers of indices and of values differ}}
  %y = torch.operator "torch.aten.put"(%x, %at, %new, %false)
      : (!torch.vtensor<[10],f32>, !torch.vtensor<[3],si64>, !torch.vtensor<[2],f32>, !torch.bool)
      -> !torch.vtensor<[10],f32>
  return
}

// -----

func.func @histogram_without_bins(%x: !torch.vtensor<[8],f32>) {
  %int0 = torch.constant.int 0
  %float0.0 = torch.constant.float 0.0
  %float1.0 = torch.constant.float 1.0
  // expected-error @below {{histc needs floats, bins and a range}}
  %y = torch.operator "torch.aten.histc"(%x, %int0, %float0.0, %float1.0)
      : (!torch.vtensor<[8],f32>, !torch.int, !torch.float, !torch.float) -> !torch.vtensor<[0],f32>
  return
}
