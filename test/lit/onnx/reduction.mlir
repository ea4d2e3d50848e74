// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @sum_starts_from_zero
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ZERO]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:         arith.addf
// CHECK:       return %[[Y]] : tensor<?xf32>
func.func @sum_starts_from_zero(%x: !torch.vtensor<[?,8],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[-1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.ReduceSum"(%x, %axes) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[?,8],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @product_starts_from_one_and_takes_all_axes_by_default
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 :
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ONE]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}iterator_types = ["reduction", "reduction"]} ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:         arith.mulf
// CHECK:       return %[[Y]] : tensor<f32>
func.func @product_starts_from_one_and_takes_all_axes_by_default(%x: !torch.vtensor<[3,8],f32>)
    -> !torch.vtensor<[],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceProd"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @maximum_starts_from_minus_infinity
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant 0xFF800000 :
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[LOWEST]] :
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}iterator_types = ["reduction", "parallel"]} ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:         arith.maximumf
// CHECK:       tensor.expand_shape %[[MAXIMA]] {{.*}}into tensor<1x8xf32>
func.func @maximum_starts_from_minus_infinity(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[1,8],f32>
    attributes {torch.onnx_meta.opset_version = 13 : si64} {
  %y = torch.operator "onnx.ReduceMax"(%x) {torch.onnx.axes = [0 : si64]}
      : (!torch.vtensor<[3,8],f32>) -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}

// -----

// CHECK-LABEL: func @unsigned_minimum_starts_from_all_ones
// CHECK:       %[[START:.+]] = linalg.fill ins(%c-1_i8 :
// CHECK:       linalg.generic {{.*}}ins(%arg0 {{.*}}outs(%[[START]] :
// CHECK:         arith.minui
func.func @unsigned_minimum_starts_from_all_ones(%x: !torch.vtensor<[8],ui8>) -> !torch.vtensor<[],ui8>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceMin"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[8],ui8>) -> !torch.vtensor<[],ui8>
  return %y : !torch.vtensor<[],ui8>
}

// -----

// A sum of unknown length may be long, and so it is kept in f64.
// CHECK-LABEL: func @mean_divides_by_a_dynamic_count
// CHECK:       %[[SIZE:.+]] = tensor.dim %arg0, %c1
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 {{.*}}outs(%{{.+}} : tensor<3xf32>)
// CHECK:         arith.addf
// CHECK:         %[[COUNT:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[COUNT]] :
// CHECK:         arith.divf %{{.+}}, %[[REAL]] :
func.func @mean_divides_by_a_dynamic_count(%x: !torch.vtensor<[3,?],f32>) -> !torch.vtensor<[3],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[1]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  %y = torch.operator "onnx.ReduceMean"(%x, %axes) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[3,?],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @l1_sums_magnitudes
// CHECK:       %[[SIZES:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:         math.absf
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%[[SIZES]] :
// CHECK:         arith.addf
// CHECK:       return %[[Y]] :
func.func @l1_sums_magnitudes(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceL1"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @l2_is_the_root_of_the_squares
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         arith.mulf %[[X]], %[[X]] :
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%[[SQUARES]] :
// CHECK:         arith.addf
// CHECK:       linalg.generic {{.*}}ins(%[[SUM]] :
// CHECK:         math.sqrt
func.func @l2_is_the_root_of_the_squares(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceL2"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @no_axes_may_mean_no_sum
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}iterator_types = ["parallel"]} ins(%arg0 :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32
// CHECK:         arith.mulf %[[X]], %[[X]] :
// CHECK:       return %[[Y]] : tensor<8xf32>
func.func @no_axes_may_mean_no_sum(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceSumSquare"(%x) {torch.onnx.noop_with_empty_axes = 1 : si64}
      : (!torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// -----

// The logarithm is a polynomial, which starts from the bits of its operand.
// CHECK-LABEL: func @log_sum_takes_the_logarithm_last
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0 :
// CHECK:         arith.addf
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%[[SUM]] :
// CHECK-NEXT:  ^bb0(%[[TOTAL:[^:]+]]: f32
// CHECK:         math.log %[[TOTAL]] : f32
// CHECK:       return %[[Y]] :
func.func @log_sum_takes_the_logarithm_last(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceLogSum"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// An infinite maximum is replaced by 0, since subtracting it would give NaN.
// CHECK-LABEL: func @log_sum_exp_subtracts_the_maximum
// CHECK-DAG:   %[[INFINITY:.+]] = arith.constant 0x7F800000 :
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0 :
// CHECK:         arith.maximumf
// CHECK:       %[[SHIFT:.+]] = linalg.generic
// CHECK:         %[[INFINITE:.+]] = arith.cmpf oeq, %{{.+}}, %[[INFINITY]] :
// CHECK:         arith.select %[[INFINITE]], %[[ZERO]],
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}}ins(%arg0, %[[SHIFT]] :
// CHECK:         %[[LESS:.+]] = arith.subf
// CHECK:         math.exp %[[LESS]] :
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%[[POWERS]] :
// CHECK:       linalg.generic {{.*}}ins(%{{.+}}, %[[SHIFT]] :
// CHECK-NEXT:  ^bb0(%[[SUM:[^:]+]]: f32, %[[TOP:[^:]+]]: f32
// CHECK:         arith.addf %{{.+}}, %[[TOP]] :
func.func @log_sum_exp_subtracts_the_maximum(%x: !torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceLogSumExp"(%x) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[8],f32>) -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// Each axis is split in two, a kept and a reduced one, of which one has size 1.
// CHECK-LABEL: func @run_time_axes_are_checked
// CHECK:       cf.assert %{{.+}}, "an axis to reduce is out of range"
// CHECK:       arith.select %[[NAMED:[a-z0-9_]+]], %c1_i64, %c8_i64
// CHECK:       arith.select %[[NAMED]], %c8_i64, %c1_i64
// CHECK:       %[[SPLIT:.+]] = tensor.reshape %arg0(
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[SPLIT]] :
// CHECK:         arith.addf
func.func @run_time_axes_are_checked(%x: !torch.vtensor<[8],f32>, %axes: !torch.vtensor<[1],si64>)
    -> !torch.vtensor<[?],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ReduceSum"(%x, %axes)
      : (!torch.vtensor<[8],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @arg_max_prefers_the_first
// CHECK:       %[[BEST:.+]] = linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 :
// CHECK:         arith.maxsi
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0, %[[BEST]] :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: i32, %[[TOP:[^:]+]]: i32, %[[FOUND:[^:]+]]: i32
// CHECK:         linalg.index 1
// CHECK:         %[[IS_BEST:.+]] = arith.cmpi eq, %[[X]], %[[TOP]] :
// CHECK:         %[[PLACE:.+]] = arith.select %[[IS_BEST]], %{{.+}}, %c2147483647_i32
// CHECK:         arith.minsi %[[FOUND]], %[[PLACE]] :
// CHECK:       return %{{.+}} : tensor<?xi64>
func.func @arg_max_prefers_the_first(%x: !torch.vtensor<[?,8],si32>) -> !torch.vtensor<[?],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ArgMax"(%x) {torch.onnx.axis = 1 : si64, torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[?,8],si32>) -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @arg_min_may_prefer_the_last
// CHECK:       %[[BEST:.+]] = linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0 :
// CHECK:         arith.minsi
// CHECK:       linalg.generic {{.*}}iterator_types = ["reduction"]} ins(%arg0, %[[BEST]] :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: i32, %[[LEAST:[^:]+]]: i32, %[[FOUND:[^:]+]]: i32
// CHECK:         %[[IS_BEST:.+]] = arith.cmpi eq, %[[X]], %[[LEAST]] :
// CHECK:         %[[PLACE:.+]] = arith.select %[[IS_BEST]], %{{.+}}, %c-2147483648_i32
// CHECK:         arith.maxsi %[[FOUND]], %[[PLACE]] :
func.func @arg_min_may_prefer_the_last(%x: !torch.vtensor<[8],si32>) -> !torch.vtensor<[],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ArgMin"(%x) {torch.onnx.keepdims = 0 : si64, torch.onnx.select_last_index = 1 : si64}
      : (!torch.vtensor<[8],si32>) -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

func.func @unknown_number_of_axes(%x: !torch.vtensor<[3,8],f32>, %axes: !torch.vtensor<[?],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the number of axes, and so the rank, is only known at run time}}
  %y = torch.operator "onnx.ReduceSum"(%x, %axes) {torch.onnx.keepdims = 0 : si64}
      : (!torch.vtensor<[3,8],f32>, !torch.vtensor<[?],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @axis_out_of_range(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %axes = torch.vtensor.literal(dense<[2]> : tensor<1xsi64>) : !torch.vtensor<[1],si64>
  // expected-error @below {{axis 2 is out of range}}
  %y = torch.operator "onnx.ReduceSum"(%x, %axes)
      : (!torch.vtensor<[3,8],f32>, !torch.vtensor<[1],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}
