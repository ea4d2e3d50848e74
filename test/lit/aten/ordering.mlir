// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @sort_takes_a_kernel_for_each_doubling
// CHECK:       %[[PASSES:.+]] = arith.constant 10 : index
// CHECK:       scf.for %{{.+}} to %[[PASSES]]
// CHECK:         linalg.generic
// CHECK:           scf.while
func.func @sort_takes_a_kernel_for_each_doubling(%x: !torch.vtensor<[1000],f32>) -> !torch.vtensor<[1000],f32> {
  %axis = torch.constant.int 0
  %false = torch.constant.bool false
  %y, %i = torch.aten.sort %x, %axis, %false : !torch.vtensor<[1000],f32>, !torch.int, !torch.bool -> !torch.vtensor<[1000],f32>, !torch.vtensor<[1000],si64>
  return %y : !torch.vtensor<[1000],f32>
}

// -----

// CHECK-LABEL: func @short_half_scan_is_one_pass_in_f32
// CHECK:       arith.extf
// CHECK:       call @scan({{.*}}) : (tensor<8xf32>) -> tensor<8xf32>
// CHECK:       arith.truncf
// CHECK:       func private @scan({{.*}} attributes {axis = 0 : i64, combiner = "sum", exclusive = false, reverse = false
// CHECK:         linalg.generic
// CHECK:           scf.for {{.*}} -> (f32)
// CHECK-NOT:     linalg.generic
func.func @short_half_scan_is_one_pass_in_f32(%x: !torch.vtensor<[8],f16>) -> !torch.vtensor<[8],f16> {
  %axis = torch.constant.int 0
  %none = torch.constant.none
  %y = torch.aten.cumsum %x, %axis, %none : !torch.vtensor<[8],f16>, !torch.int, !torch.none -> !torch.vtensor<[8],f16>
  return %y : !torch.vtensor<[8],f16>
}

// -----

// CHECK-LABEL: func @running_product_multiplies
// CHECK:       %[[Y:.+]] = call @scan(%arg0)
// CHECK:       return %[[Y]] : tensor<?x8xf32>
// CHECK:       func private @scan({{.*}} attributes {axis = 1 : i64, combiner = "product"
// CHECK:         arith.mulf
func.func @running_product_multiplies(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?,8],f32> {
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %y = torch.aten.cumprod %x, %int1, %none
      : !torch.vtensor<[?,8],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,8],f32>
  return %y : !torch.vtensor<[?,8],f32>
}

// -----

// CHECK-LABEL: func @running_maximum_keeps_its_index
// CHECK:       %[[PEAKS:.+]] = call @scan(%arg0)
// CHECK:       %[[RECORDS:.+]] = linalg.generic {{.*}} ins(%arg0, %[[PEAKS]] :
// CHECK:       %[[INDICES:.+]] = call @scan{{.*}}(%[[RECORDS]])
// CHECK:       return %[[PEAKS]], %[[INDICES]] : tensor<8xf32>, tensor<8xi64>
func.func @running_maximum_keeps_its_index(
    %x: !torch.vtensor<[8],f32>) -> (!torch.vtensor<[8],f32>, !torch.vtensor<[8],si64>) {
  %int0 = torch.constant.int 0
  %y:2 = torch.operator "torch.aten.cummax"(%x, %int0)
      : (!torch.vtensor<[8],f32>, !torch.int) -> (!torch.vtensor<[8],f32>, !torch.vtensor<[8],si64>)
  return %y#0, %y#1 : !torch.vtensor<[8],f32>, !torch.vtensor<[8],si64>
}

// -----

// CHECK-LABEL: func @stable_sort_orders_unsigned_bytes_by_value
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8xi8>
// CHECK:       %[[TOP:.+]] = arith.constant -128 : i8
// CHECK:       %[[KEYS:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK:         arith.xori %{{.+}}, %[[TOP]] : i8
// CHECK:       %[[SORTED:.+]]:2 = call @sort(%[[KEYS]])
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SORTED]]#1 :
// CHECK:         tensor.extract %[[X]][
// CHECK:       return %[[Y]] :
func.func @stable_sort_orders_unsigned_bytes_by_value(%x: !torch.vtensor<[8],ui8>) -> !torch.vtensor<[8],ui8> {
  %true = torch.constant.bool true
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.sort.stable"(%x, %true, %int0, %false)
      : (!torch.vtensor<[8],ui8>, !torch.bool, !torch.int, !torch.bool)
      -> (!torch.vtensor<[8],ui8>, !torch.vtensor<[8],si64>)
  return %y#0 : !torch.vtensor<[8],ui8>
}

// -----

// CHECK-LABEL: func @descending_argsort_inverts_its_keys
// CHECK:       %[[SORTED:.+]]:2 = call @sort(%arg0)
// CHECK:       return %[[SORTED]]#1 : tensor<8xi64>
// CHECK:       func private @sort({{.*}} attributes {axis = 0 : i64, descending = true, torchlin.composite = "sort"}
// CHECK:         %[[MINUS_ONE:.+]] = arith.constant -1 : i32
// CHECK:         arith.xori %{{.+}}, %[[MINUS_ONE]] : i32
// CHECK:         scf.for
func.func @descending_argsort_inverts_its_keys(%x: !torch.vtensor<[8],si32>) -> !torch.vtensor<[8],si64> {
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %y = torch.aten.argsort %x, %int0, %true
      : !torch.vtensor<[8],si32>, !torch.int, !torch.bool -> !torch.vtensor<[8],si64>
  return %y : !torch.vtensor<[8],si64>
}

// -----

// CHECK-LABEL: func @topk_checks_a_dynamic_axis
// CHECK:       cf.assert %{{.+}}, "k is larger than the axis"
// CHECK:       call @top_k(%arg0, %c3) : (tensor<?xf32>, index) -> (tensor<3xf32>, tensor<3xi64>)
// CHECK:       func private @top_k({{.*}} attributes {axis = 0 : i64, largest = true, torchlin.composite = "top_k"}
// CHECK:         arith.minsi {{.*}} : i32
// CHECK:         scf.for
func.func @topk_checks_a_dynamic_axis(
    %x: !torch.vtensor<[?],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>) {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %y:2 = torch.aten.topk %x, %int3, %int0, %true, %true
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.bool, !torch.bool
      -> !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>
  return %y#0, %y#1 : !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>
}

// -----

// CHECK-LABEL: func @kthvalue_reads_place_k_minus_one
// CHECK:       %[[LEAST:.+]]:2 = call @top_k(%arg0, %c3)
// CHECK:       %[[KTH:.+]] = tensor.extract_slice %[[LEAST]]#0[2] [1] [1] : tensor<3xf32> to tensor<1xf32>
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[KTH]] []
// CHECK:       return %[[Y]] :
func.func @kthvalue_reads_place_k_minus_one(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32> {
  %int3 = torch.constant.int 3
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %y:2 = torch.aten.kthvalue %x, %int3, %int0, %false
      : !torch.vtensor<[8],f32>, !torch.int, !torch.int, !torch.bool -> !torch.vtensor<[],f32>, !torch.vtensor<[],si64>
  return %y#0 : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @median_counts_the_numbers
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x8xf32>
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8 : i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK:       %[[IS_NUMBER:.+]] = linalg.generic {{.*}} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3x8xi1>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         arith.cmpf oeq, %[[X_I]], %[[X_I]] : f32
// CHECK:       %[[NUMBERS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[IS_NUMBER]] : {{.*}}) outs({{.*}} : tensor<3xi64>)
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[NUMBERS]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xi64>
// CHECK:       %[[PLACES:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: i64
// CHECK:         %[[TEST:.+]] = arith.cmpi slt, %[[COLUMN_I]], %[[EIGHT]] : i64
// CHECK:         %[[DIFFERENCE:.+]] = arith.subi %[[COLUMN_I]], %[[ONE]] : i64
// CHECK:         %[[HALVED:.+]] = arith.shrsi %[[DIFFERENCE]], %[[ONE]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[TEST]], %[[COLUMN_I]], %[[HALVED]] : i64
// CHECK:         linalg.yield %[[CHOSEN]] : i64
// CHECK:       %[[MIDDLE:.+]] = linalg.generic {{.*}} ins(%[[PLACES]] :
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[MIDDLE]] {{\[}}[0, 1]]
// CHECK:       return %[[Y]] :
func.func @median_counts_the_numbers(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.median.dim"(%x, %int1, %false)
      : (!torch.vtensor<[3,8],f32>, !torch.int, !torch.bool) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>)
  return %y#0 : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @median_of_nothing_is_nan
// CHECK:       %[[NAN:.+]] = arith.constant dense<0x7FC00000> : tensor<f32>
// CHECK:       return %[[NAN]] :
func.func @median_of_nothing_is_nan(%x: !torch.vtensor<[0],f32>) -> !torch.vtensor<[],f32> {
  %y = torch.operator "torch.aten.median"(%x) : (!torch.vtensor<[0],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @mode_prefers_the_longest_run
// CHECK:       %[[BEST:.+]] = linalg.generic {{.*}}["reduction"]} {{.*}} outs({{.*}} : tensor<i64>)
// CHECK-NEXT:  ^bb0(%[[ELEMENT:[^:]+]]: i64, %[[SO_FAR:[^:]+]]: i64
// CHECK:         arith.maxsi %[[SO_FAR]], %[[ELEMENT]] : i64
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[BEST]] [] {{.*}} into tensor<1xi64>
// CHECK:       %[[PLACE:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK:       %[[CHOSEN:.+]] = linalg.generic {{.*}} ins(%[[PLACE]] :
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[CHOSEN]] []
// CHECK:       return %[[Y]] :
func.func @mode_prefers_the_longest_run(%x: !torch.vtensor<[8],si32>) -> !torch.vtensor<[],si32> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %y:2 = torch.operator "torch.aten.mode"(%x, %int0, %false)
      : (!torch.vtensor<[8],si32>, !torch.int, !torch.bool) -> (!torch.vtensor<[],si32>, !torch.vtensor<[],si64>)
  return %y#0 : !torch.vtensor<[],si32>
}

// -----

// CHECK-LABEL: func @search_from_the_right_passes_equal_elements
// CHECK:       call @search_sorted({{.*}}) : (tensor<1x100xf32>, tensor<1x?xf32>) -> tensor<1x?xi64>
// CHECK:       func private @search_sorted({{.*}} attributes {right = true
// CHECK:         scf.while
// CHECK:           %[[HALVED:.+]] = arith.shrsi
// CHECK:           %[[PAST:.+]] = arith.cmpf ogt
// CHECK:           %[[NEXT:.+]] = arith.addi %[[HALVED]]
// CHECK:           arith.select %[[PAST]], %{{.+}}, %[[NEXT]] : i64
// CHECK:           arith.select %[[PAST]], %[[HALVED]], %{{.+}} : i64
func.func @search_from_the_right_passes_equal_elements(
    %ordered: !torch.vtensor<[100],f32>, %values: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],si64> {
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.operator "torch.aten.searchsorted.Tensor"(%ordered, %values, %false, %true, %none, %none)
      : (!torch.vtensor<[100],f32>, !torch.vtensor<[?],f32>, !torch.bool, !torch.bool, !torch.none, !torch.none)
      -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @bucketize_stops_at_an_equal_edge
// CHECK:       call @search_sorted({{.*}}) : (tensor<1x100xf32>, tensor<1x4xf32>) -> tensor<1x4xi64>
// CHECK:         arith.trunci %{{.+}} : i64 to i32
// CHECK:       func private @search_sorted({{.*}} attributes {right = false
// CHECK:         scf.while
// CHECK:           arith.cmpf oge
func.func @bucketize_stops_at_an_equal_edge(
    %values: !torch.vtensor<[4],f32>, %edges: !torch.vtensor<[100],f32>) -> !torch.vtensor<[4],si32> {
  %true = torch.constant.bool true
  %false = torch.constant.bool false
  %y = torch.aten.bucketize.Tensor %values, %edges, %true, %false
      : !torch.vtensor<[4],f32>, !torch.vtensor<[100],f32>, !torch.bool, !torch.bool -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

func.func @k_outside_the_axis(%any: !torch.vtensor<[?],f32>, %x: !torch.vtensor<[4],f32>) {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %int5 = torch.constant.int 5
  %true = torch.constant.bool true
  // expected-error @below {{k must be at least 1}}
  %y:2 = torch.aten.kthvalue %any, %int0, %int0, %false
      : !torch.vtensor<[?],f32>, !torch.int, !torch.int, !torch.bool -> !torch.vtensor<[],f32>, !torch.vtensor<[],si64>
  // expected-error @below {{k is larger than the axis}}
  %y1:2 = torch.aten.topk %x, %int5, %int0, %true, %true
      : !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.bool, !torch.bool
      -> !torch.vtensor<[5],f32>, !torch.vtensor<[5],si64>
  return
}

// -----

func.func @mode_of_nothing(%x: !torch.vtensor<[0],f32>) {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  // expected-error @below {{there is no element to choose from}}
  %y:2 = torch.operator "torch.aten.mode"(%x, %int0, %false)
      : (!torch.vtensor<[0],f32>, !torch.int, !torch.bool) -> (!torch.vtensor<[],f32>, !torch.vtensor<[],si64>)
  return
}

// -----

func.func @values_of_another_rank(%ordered: !torch.vtensor<[2,8],f32>, %values: !torch.vtensor<[4],f32>) {
  %false = torch.constant.bool false
  %none = torch.constant.none
  // expected-error @below {{cannot be searched for in}}
  %y = torch.operator "torch.aten.searchsorted.Tensor"(%ordered, %values, %false, %false, %none, %none)
      : (!torch.vtensor<[2,8],f32>, !torch.vtensor<[4],f32>, !torch.bool, !torch.bool, !torch.none, !torch.none)
      -> !torch.vtensor<[4],si64>
  return
}

// -----

func.func @unknown_side(%ordered: !torch.vtensor<[8],f32>, %values: !torch.vtensor<[4],f32>) {
  %false = torch.constant.bool false
  %middle = torch.constant.str "middle"
  %none = torch.constant.none
  // expected-error @below {{the side 'middle' is not known}}
  %y = torch.operator "torch.aten.searchsorted.Tensor"(%ordered, %values, %false, %false, %middle, %none)
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[4],f32>, !torch.bool, !torch.bool, !torch.str, !torch.none)
      -> !torch.vtensor<[4],si64>
  return
}

// -----

func.func @side_that_contradicts_right(%ordered: !torch.vtensor<[8],f32>, %values: !torch.vtensor<[4],f32>) {
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %left = torch.constant.str "left"
  %none = torch.constant.none
  // expected-error @below {{the side 'left' contradicts right=True}}
  %y = torch.operator "torch.aten.searchsorted.Tensor"(%ordered, %values, %false, %true, %left, %none)
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[4],f32>, !torch.bool, !torch.bool, !torch.str, !torch.none)
      -> !torch.vtensor<[4],si64>
  return
}

// -----

func.func @complex_numbers(%z: !torch.vtensor<[4],complex<f32>>) {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  // expected-error @below {{complex numbers have no order}}
  %y:2 = torch.aten.sort %z, %int0, %false
      : !torch.vtensor<[4],complex<f32>>, !torch.int, !torch.bool
      -> !torch.vtensor<[4],complex<f32>>, !torch.vtensor<[4],si64>
  return
}
