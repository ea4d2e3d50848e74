// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @clone_is_its_operand
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK:       return %[[X]] :
func.func @clone_is_its_operand(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %none = torch.constant.none
  %y = torch.aten.clone %x, %none : !torch.vtensor<[?,4],f32>, !torch.none -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @unsigned_source_is_extended_with_zeros
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i8
// CHECK:         %[[WIDE:.+]] = arith.extui %[[X_I]] : i8 to i64
// CHECK:         linalg.yield %[[WIDE]] : i64
// CHECK:       return %[[Y]] :
func.func @unsigned_source_is_extended_with_zeros(%x: !torch.vtensor<[?],ui8>) -> !torch.vtensor<[?],si64> {
  %int4 = torch.constant.int 4
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.to.dtype %x, %int4, %false, %false, %none
      : !torch.vtensor<[?],ui8>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @cast_to_bool_counts_nan_as_true
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[TEST:.+]] = arith.cmpf une, %[[X_I]], %[[ZERO]] : f32
// CHECK:         linalg.yield %[[TEST]] : i1
// CHECK:       return %[[Y]] :
func.func @cast_to_bool_counts_nan_as_true(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],i1> {
  %int11 = torch.constant.int 11
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.to.dtype %x, %int11, %false, %false, %none
      : !torch.vtensor<[4],f32>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[4],i1>
  return %y : !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @copy_converts_and_broadcasts_its_source
// CHECK-SAME:    %{{[^:]+}}: tensor<2x4xf32>, %[[SOURCE:[^:]+]]: tensor<4xi32>
// CHECK:       %[[CONVERTED:.+]] = linalg.generic {{.*}} ins(%[[SOURCE]] :
// CHECK-NEXT:  ^bb0(%[[SOURCE_I:[^:]+]]: i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[SOURCE_I]] : i32 to f32
// CHECK:         linalg.yield %[[REAL]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[CONVERTED]] : {{.*}}) outs({{.*}} : tensor<2x4xf32>)
// CHECK-NEXT:  ^bb0(%[[CONVERTED_I:[^:]+]]: f32
// CHECK:         linalg.yield %[[CONVERTED_I]] : f32
// CHECK:       return %[[Y]] :
func.func @copy_converts_and_broadcasts_its_source(
    %x: !torch.vtensor<[2,4],f32>, %source: !torch.vtensor<[4],si32>) -> !torch.vtensor<[2,4],f32> {
  %false = torch.constant.bool false
  %y = torch.aten.copy %x, %source, %false
      : !torch.vtensor<[2,4],f32>, !torch.vtensor<[4],si32>, !torch.bool -> !torch.vtensor<[2,4],f32>
  return %y : !torch.vtensor<[2,4],f32>
}

// -----

// CHECK-LABEL: func @fill_takes_only_the_shape
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[ROWS:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[OUT:.+]] = tensor.empty(%[[ROWS]])
// CHECK:       %[[FILLED:.+]] = linalg.fill ins(%[[TWO]] : {{.*}}) outs(%[[OUT]] : tensor<?x4xf32>)
// CHECK:       return %[[FILLED]] :
func.func @fill_takes_only_the_shape(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?,4],f32> {
  %float2.0 = torch.constant.float 2.0
  %y = torch.aten.fill.Scalar %x, %float2.0 : !torch.vtensor<[?,4],f32>, !torch.float -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @view_as_a_type_of_one_width_is_a_bitcast
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[BITS:.+]] = arith.bitcast %[[X_I]] : f32 to i32
// CHECK:         linalg.yield %[[BITS]] : i32
// CHECK:       return %[[Y]] :
func.func @view_as_a_type_of_one_width_is_a_bitcast(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],si32> {
  %int3 = torch.constant.int 3
  %y = torch.aten.view.dtype %x, %int3 : !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[4],si32>
  return %y : !torch.vtensor<[4],si32>
}

// -----

func.func @view_that_leaves_bytes_over(%x: !torch.vtensor<[3],ui8>) {
  %int3 = torch.constant.int 3
  // expected-error @below {{the last axis does not hold a whole number of}}
  %y = torch.aten.view.dtype %x, %int3 : !torch.vtensor<[3],ui8>, !torch.int -> !torch.vtensor<[1],si32>
  return
}

// -----

func.func @view_of_rank_zero_in_another_width(%x: !torch.vtensor<[],f32>) {
  %int2 = torch.constant.int 2
  // expected-error @below {{a tensor of rank 0 cannot change its element's width}}
  %y = torch.aten.view.dtype %x, %int2 : !torch.vtensor<[],f32>, !torch.int -> !torch.vtensor<[],si16>
  return
}
