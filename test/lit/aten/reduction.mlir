// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @short_sum_stays_in_f32
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}}"reduction"{{.*}} ins(%arg0 : tensor<64xf32>) outs(%{{.+}} : tensor<f32>)
// CHECK:       return %[[SUM]]
func.func @short_sum_stays_in_f32(%x: !torch.vtensor<[64],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %y = torch.aten.sum %x, %none : !torch.vtensor<[64],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @long_sum_stays_in_f32
// CHECK:       %[[SUM:.+]] = linalg.generic {{.*}} ins(%arg0 : tensor<100000xf32>) outs(%{{.+}} : tensor<f32>)
// CHECK:       return %[[SUM]]
func.func @long_sum_stays_in_f32(%x: !torch.vtensor<[100000],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %y = torch.aten.sum %x, %none : !torch.vtensor<[100000],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @amax_starts_from_minus_infinity
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[MINUS_INF:.+]] = arith.constant 0xFF800000 : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[MINUS_INF]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       %[[MAXIMA:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d0)>
// CHECK-SAME:      ins(%[[X]] : {{.*}}) outs(%[[START]] : tensor<?xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[MAX:.+]] = arith.maximumf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:         linalg.yield %[[MAX]] : f32
// CHECK:       %[[Y:.+]] = tensor.expand_shape %[[MAXIMA]] {{\[}}[0, 1]] {{.*}} into tensor<?x1xf32>
// CHECK:       return %[[Y]] :
func.func @amax_starts_from_minus_infinity(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,1],f32> {
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.amax %x, %list_1, %true
      : !torch.vtensor<[?,4],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// -----

// CHECK-LABEL: func @integer_sum_widens_its_terms
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xi8>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[TERMS:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8
// CHECK:         arith.extui %[[X_I]] : i8 to i64
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs(%{{.+}} {{.*}})
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[TERMS]] : {{.*}}) outs(%[[START]] : tensor<4xi64>)
// CHECK-NEXT:  ^bb0(%[[TERMS_I:[^:]+]]: i64, %[[SO_FAR:[^:]+]]: i64
// CHECK:         %[[SUM:.+]] = arith.addi %[[SO_FAR]], %[[TERMS_I]] : i64
// CHECK:         linalg.yield %[[SUM]] : i64
// CHECK:       return %[[Y]] :
func.func @integer_sum_widens_its_terms(%x: !torch.vtensor<[3,4],ui8>) -> !torch.vtensor<[4],si64> {
  %int0 = torch.constant.int 0
  %false = torch.constant.bool false
  %none = torch.constant.none
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.sum.dim_IntList %x, %list_0, %false, %none
      : !torch.vtensor<[3,4],ui8>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @product_starts_from_one
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ONE]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs(%[[START]] : tensor<3xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @product_starts_from_one(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %none = torch.constant.none
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.prims.prod %x, %list_1, %none
      : !torch.vtensor<[3,4],f32>, !torch.list<int>, !torch.none -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @mean_divides_by_the_count
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x4xf32>
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[ZERO]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}}["reduction", "reduction"]} ins(%[[X]] : {{.*}}) outs(%[[START]] : tensor<f32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[TOTAL]] :
// CHECK-NEXT:  ^bb0(%[[TOTAL_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[TOTAL_I]], %[[EIGHT]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @mean_divides_by_the_count(%x: !torch.vtensor<[2,4],f32>) -> !torch.vtensor<[],f32> {
  %none = torch.constant.none
  %y = torch.aten.mean %x, %none : !torch.vtensor<[2,4],f32>, !torch.none -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @dynamic_mean_divides_by_the_run_time_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<2x?xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ONE]] :
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<2xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:         %[[COUNT:.+]] = arith.sitofp %[[CAST]] : i64 to f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[SUMS_I]], %[[COUNT]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @dynamic_mean_divides_by_the_run_time_size(%x: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2],f32> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %none = torch.constant.none
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.mean.dim %x, %list_1, %false, %none
      : !torch.vtensor<[2,?],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @all_starts_from_true
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[TRUTHS:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         arith.cmpf une, %[[X_I]], %[[ZERO]] : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[TRUE]] : {{.*}}) outs({{.*}} : tensor<3xi1>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[TRUTHS]] : {{.*}}) outs(%[[START]] : tensor<3xi1>)
// CHECK-NEXT:  ^bb0(%[[TRUTHS_I:[^:]+]]: i1, %[[SO_FAR:[^:]+]]: i1
// CHECK:         %[[BOTH:.+]] = arith.andi %[[SO_FAR]], %[[TRUTHS_I]] : i1
// CHECK:         linalg.yield %[[BOTH]] : i1
// CHECK:       return %[[Y]] :
func.func @all_starts_from_true(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3],i1> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %y = torch.aten.all.dim %x, %int1, %false
      : !torch.vtensor<[3,4],f32>, !torch.int, !torch.bool -> !torch.vtensor<[3],i1>
  return %y : !torch.vtensor<[3],i1>
}

// -----

// CHECK-LABEL: func @max_along_an_axis_gives_the_first_index
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[MAX_I32:.+]] = arith.constant 2147483647 : i32
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.maximumf %[[SO_FAR]], %[[X_I]] : f32
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[MAX_I32]] : {{.*}}) outs({{.*}} : tensor<3xi32>)
// CHECK:       %[[FIRST:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]], %[[MAXIMA]] : {{.*}}) outs(%[[START]] : tensor<3xi32>)
// CHECK-NEXT:  ^bb0(%[[X_I2:[^:]+]]: f32, %[[MAXIMA_I:[^:]+]]: f32, %[[SO_FAR2:[^:]+]]: i32
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[EQUAL:.+]] = arith.cmpf oeq, %[[X_I2]], %[[MAXIMA_I]] : f32
// CHECK:         %[[NAN:.+]] = arith.cmpf une, %[[X_I2]], %[[X_I2]] : f32
// CHECK:         %[[HIT:.+]] = arith.ori %[[EQUAL]], %[[NAN]] : i1
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[HIT]], %[[CAST]], %[[MAX_I32]] : i32
// CHECK:         %[[MIN:.+]] = arith.minsi %[[SO_FAR2]], %[[CHOSEN]] : i32
// CHECK:         linalg.yield %[[MIN]] : i32
// CHECK:       %[[INDICES:.+]] = linalg.generic {{.*}} ins(%[[FIRST]] :
// CHECK-NEXT:  ^bb0(%[[FIRST_I:[^:]+]]: i32
// CHECK:         arith.extsi %[[FIRST_I]] : i32 to i64
// CHECK:       return %[[MAXIMA]], %[[INDICES]] :
func.func @max_along_an_axis_gives_the_first_index(
    %x: !torch.vtensor<[3,4],f32>) -> (!torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>) {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %y:2 = torch.aten.max.dim %x, %int1, %false
      : !torch.vtensor<[3,4],f32>, !torch.int, !torch.bool -> !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>
  return %y#0, %y#1 : !torch.vtensor<[3],f32>, !torch.vtensor<[3],si64>
}

// -----

// CHECK-LABEL: func @argmin_without_an_axis_flattens
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xi32>
// CHECK-DAG:   %[[MAX_I32:.+]] = arith.constant 2147483647 : i32
// CHECK:       %[[FLAT:.+]] = tensor.collapse_shape %[[X]] {{\[}}[0, 1]]
// CHECK:       %[[START:.+]] = linalg.fill ins(%[[MAX_I32]] : {{.*}}) outs({{.*}} : tensor<i32>)
// CHECK:       %[[LEAST:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[FLAT]] : {{.*}}) outs(%[[START]] : tensor<i32>)
// CHECK-NEXT:  ^bb0(%[[FLAT_I:[^:]+]]: i32, %[[SO_FAR:[^:]+]]: i32
// CHECK:         arith.minsi %[[SO_FAR]], %[[FLAT_I]] : i32
// CHECK:       %[[FIRST:.+]] = linalg.generic {{.*}}["reduction"]} ins(%[[FLAT]], %[[LEAST]] : {{.*}}) outs(%[[START]] : tensor<i32>)
// CHECK-NEXT:  ^bb0(%[[FLAT_I2:[^:]+]]: i32, %[[LEAST_I:[^:]+]]: i32, %[[SO_FAR2:[^:]+]]: i32
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[HIT:.+]] = arith.cmpi eq, %[[FLAT_I2]], %[[LEAST_I]] : i32
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[HIT]], %[[CAST]], %[[MAX_I32]] : i32
// CHECK:         %[[MIN:.+]] = arith.minsi %[[SO_FAR2]], %[[CHOSEN]] : i32
// CHECK:         linalg.yield %[[MIN]] : i32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[FIRST]] :
// CHECK:       return %[[Y]] :
func.func @argmin_without_an_axis_flattens(%x: !torch.vtensor<[3,4],si32>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %y = torch.aten.argmin %x, %none, %false
      : !torch.vtensor<[3,4],si32>, !torch.none, !torch.bool -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

// CHECK-LABEL: func @logsumexp_adds_the_maximum_back
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[INF:.+]] = arith.constant 0x7F800000 : f32
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[TOP:.+]] = tensor.expand_shape %[[MAXIMA]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[SHIFT:.+]] = linalg.generic {{.*}} ins(%[[TOP]] :
// CHECK-NEXT:  ^bb0(%[[TOP_I:[^:]+]]: f32
// CHECK:         %[[ABS:.+]] = math.absf %[[TOP_I]] : f32
// CHECK:         %[[INFINITE:.+]] = arith.cmpf oeq, %[[ABS]], %[[INF]] : f32
// CHECK:         arith.select %[[INFINITE]], %[[ZERO]], %[[TOP_I]] : f32
// CHECK:       %[[POWERS:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[SHIFT]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[SHIFT_I:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I]], %[[SHIFT_I]] : f32
// CHECK:         %[[EXP:.+]] = math.exp %[[DIFFERENCE]] : f32
// CHECK:         linalg.yield %[[EXP]] : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[POWERS]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[TOTAL:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[LOGS:.+]] = linalg.generic {{.*}} ins(%[[TOTAL]], %[[SHIFT]] :
// CHECK-NEXT:  ^bb0(%{{[^:]+}}: f32, %[[SHIFT_I2:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %{{.+}}, %[[SHIFT_I2]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[LOGS]] {{\[}}[0, 1]]
// CHECK:       return %[[Y]] :
func.func @logsumexp_adds_the_maximum_back(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.logsumexp %x, %list_1, %false
      : !torch.vtensor<[3,4],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @std_divides_by_the_corrected_count
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x8xf32>
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[COLUMN:.+]] = tensor.expand_shape %[[SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[MEAN:.+]] = linalg.generic {{.*}} ins(%[[COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[COLUMN_I]], %[[EIGHT]] : f32
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[MEAN]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[MEAN_I:[^:]+]]: f32
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[X_I]], %[[MEAN_I]] : f32
// CHECK:         arith.mulf %[[DIFFERENCE]], %[[DIFFERENCE]] : f32
// CHECK:       %[[SQUARE_SUMS:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK:       %[[SQUARE_COLUMN:.+]] = tensor.expand_shape %[[SQUARE_SUMS]] {{\[}}[0, 1]] {{.*}} into tensor<3x1xf32>
// CHECK:       %[[VARIANCE:.+]] = linalg.generic {{.*}} ins(%[[SQUARE_COLUMN]] :
// CHECK-NEXT:  ^bb0(%[[SQUARE_COLUMN_I:[^:]+]]: f32
// CHECK:         arith.divf %[[SQUARE_COLUMN_I]], %[[SIX]] : f32
// CHECK:       %[[DEVIATION:.+]] = linalg.generic {{.*}} ins(%[[VARIANCE]] :
// CHECK-NEXT:  ^bb0(%[[VARIANCE_I:[^:]+]]: f32
// CHECK:         math.sqrt %[[VARIANCE_I]] : f32
// CHECK:       %[[Y:.+]] = tensor.collapse_shape %[[DEVIATION]] {{\[}}[0, 1]]
// CHECK:       return %[[Y]] :
func.func @std_divides_by_the_corrected_count(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %false = torch.constant.bool false
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.std.correction %x, %list_1, %int2, %false
      : !torch.vtensor<[3,8],f32>, !torch.list<int>, !torch.int, !torch.bool -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @infinity_norm_is_the_largest_magnitude
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[MAGNITUDES:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         math.absf %[[X_I]] : f32
// CHECK:       %[[MAXIMA:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[MAGNITUDES]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK-NEXT:  ^bb0(%[[MAGNITUDES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.maximumf %[[SO_FAR]], %[[MAGNITUDES_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[MAXIMA]] :
// CHECK-NEXT:  ^bb0(%[[MAXIMA_I:[^:]+]]: f32
// CHECK:         %[[MAX:.+]] = arith.maximumf %[[MAXIMA_I]], %[[ZERO]] : f32
// CHECK:         linalg.yield %[[MAX]] : f32
// CHECK:       return %[[Y]] :
func.func @infinity_norm_is_the_largest_magnitude(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3],f32> {
  %inf = torch.constant.float 0x7FF0000000000000
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %none = torch.constant.none
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.linalg_vector_norm %x, %inf, %list_1, %false, %none
      : !torch.vtensor<[3,4],f32>, !torch.float, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @frobenius_norm_is_the_root_of_the_squares
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:       %[[TOTAL:.+]] = linalg.generic {{.*}}["reduction", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK-NEXT:  ^bb0(%[[SQUARES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR]], %[[SQUARES_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[TOTAL]] :
// CHECK-NEXT:  ^bb0(%[[TOTAL_I:[^:]+]]: f32
// CHECK:         %[[ROOT:.+]] = math.sqrt %[[TOTAL_I]] : f32
// CHECK:         linalg.yield %[[ROOT]] : f32
// CHECK:       return %[[Y]] :
func.func @frobenius_norm_is_the_root_of_the_squares(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[],f32> {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %list_0_1 = torch.prim.ListConstruct %int0, %int1 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.frobenius_norm.dim %x, %list_0_1, %false
      : !torch.vtensor<[3,4],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[],f32>
  return %y : !torch.vtensor<[],f32>
}

// -----

// CHECK-LABEL: func @power_sum_takes_no_root
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x4xf32>
// CHECK:       %[[SQUARES:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         arith.mulf %[[X_I]], %[[X_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[SQUARES]] : {{.*}}) outs({{.*}} : tensor<3xf32>)
// CHECK-NEXT:  ^bb0(%[[SQUARES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SO_FAR]], %[[SQUARES_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @power_sum_takes_no_root(%x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3],f32> {
  %int2 = torch.constant.int 2
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %none = torch.constant.none
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.linalg__powsum"(%x, %int2, %list_1, %false, %none)
      : (!torch.vtensor<[3,4],f32>, !torch.int, !torch.list<int>, !torch.bool, !torch.none) -> !torch.vtensor<[3],f32>
  return %y : !torch.vtensor<[3],f32>
}

// -----

// CHECK-LABEL: func @cdist_subtracts_each_pair_of_rows
// CHECK-SAME:    %[[A:[^:]+]]: tensor<3x4xf32>, %[[B:[^:]+]]: tensor<5x4xf32>
// CHECK:       %[[ROWS_A:.+]] = tensor.expand_shape %[[A]] {{\[}}[0, 1], [2]] {{.*}} into tensor<3x1x4xf32>
// CHECK:       %[[ROWS_B:.+]] = tensor.expand_shape %[[B]] {{\[}}[0, 1], [2]] {{.*}} into tensor<1x5x4xf32>
// CHECK:       %[[DIFFERENCES:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d0, 0, d2)>
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (0, d1, d2)>
// CHECK-SAME:      ins(%[[ROWS_A]], %[[ROWS_B]] :
// CHECK-NEXT:  ^bb0(%[[ROWS_A_I:[^:]+]]: f32, %[[ROWS_B_I:[^:]+]]: f32
// CHECK:         arith.subf %[[ROWS_A_I]], %[[ROWS_B_I]] : f32
// CHECK:       %[[MAGNITUDES:.+]] = linalg.generic {{.*}} ins(%[[DIFFERENCES]] :
// CHECK-NEXT:  ^bb0(%[[DIFFERENCES_I:[^:]+]]: f32
// CHECK:         math.absf %[[DIFFERENCES_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}["parallel", "parallel", "reduction"]} ins(%[[MAGNITUDES]] : {{.*}}) outs({{.*}} : tensor<3x5xf32>)
// CHECK-NEXT:  ^bb0(%[[MAGNITUDES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR]], %[[MAGNITUDES_I]] : f32
// CHECK:       return %[[Y]] :
func.func @cdist_subtracts_each_pair_of_rows(
    %a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[5,4],f32>) -> !torch.vtensor<[3,5],f32> {
  %float1.0 = torch.constant.float 1.0
  %none = torch.constant.none
  %y = torch.operator "torch.aten._cdist_forward"(%a, %b, %float1.0, %none)
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[5,4],f32>, !torch.float, !torch.none) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @pdist_gives_each_pair_once
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x3xf32>
// CHECK:       %[[DIFFERENCES:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<6x3xf32>)
// CHECK:         %[[COLUMN:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %{{.+}} : i64 to index
// CHECK:         %[[FIRST:.+]] = tensor.extract %[[X]][%[[ROW]], %[[COLUMN]]]
// CHECK:         %[[LATER_ROW:.+]] = arith.index_cast
// CHECK:         %[[SECOND:.+]] = tensor.extract %[[X]][%[[LATER_ROW]], %[[COLUMN]]]
// CHECK:         %[[DIFFERENCE:.+]] = arith.subf %[[FIRST]], %[[SECOND]] : f32
// CHECK:         linalg.yield %[[DIFFERENCE]] : f32
// CHECK:       %[[MAGNITUDES:.+]] = linalg.generic {{.*}} ins(%[[DIFFERENCES]] :
// CHECK-NEXT:  ^bb0(%[[DIFFERENCES_I:[^:]+]]: f32
// CHECK:         math.absf %[[DIFFERENCES_I]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[MAGNITUDES]] : {{.*}}) outs({{.*}} : tensor<6xf32>)
// CHECK-NEXT:  ^bb0(%[[MAGNITUDES_I:[^:]+]]: f32, %[[SO_FAR:[^:]+]]: f32
// CHECK:         arith.addf %[[SO_FAR]], %[[MAGNITUDES_I]] : f32
// CHECK:       return %[[Y]] :
func.func @pdist_gives_each_pair_once(%x: !torch.vtensor<[4,3],f32>) -> !torch.vtensor<[6],f32> {
  %float1.0 = torch.constant.float 1.0
  %y = torch.operator "torch.aten._pdist_forward"(%x, %float1.0)
      : (!torch.vtensor<[4,3],f32>, !torch.float) -> !torch.vtensor<[6],f32>
  return %y : !torch.vtensor<[6],f32>
}

// -----

func.func @argmax_of_nothing(%x: !torch.vtensor<[0],f32>) -> !torch.vtensor<[],si64> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  // expected-error @below {{an empty axis has no largest or smallest element}}
  %y = torch.aten.argmax %x, %none, %false : !torch.vtensor<[0],f32>, !torch.none, !torch.bool -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

func.func @axis_out_of_range(%x: !torch.vtensor<[3,4],f32>) {
  %int2 = torch.constant.int 2
  %false = torch.constant.bool false
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{axis 2 is out of range for a tensor of rank 2}}
  %y = torch.aten.amax %x, %list_2, %false
      : !torch.vtensor<[3,4],f32>, !torch.list<int>, !torch.bool -> !torch.vtensor<[3],f32>
  return
}

// -----

func.func @rows_of_different_lengths(%a: !torch.vtensor<[3,4],f32>, %b: !torch.vtensor<[5,2],f32>) {
  %float2.0 = torch.constant.float 2.0
  %none = torch.constant.none
  // expected-error @below {{the lengths of the rows differ}}
  %y = torch.operator "torch.aten._cdist_forward"(%a, %b, %float2.0, %none)
      : (!torch.vtensor<[3,4],f32>, !torch.vtensor<[5,2],f32>, !torch.float, !torch.none) -> !torch.vtensor<[3,5],f32>
  return
}
