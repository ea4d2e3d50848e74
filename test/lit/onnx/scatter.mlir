// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @elements_are_checked_and_then_added
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 5"
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<3x5xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "sum"
// CHECK:         arith.addf
func.func @elements_are_checked_and_then_added(%x: !torch.vtensor<[3,5],f32>, %indices: !torch.vtensor<[3,2],si64>,
    %updates: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ScatterElements"(%x, %indices, %updates)
      {torch.onnx.axis = 1 : si64, torch.onnx.reduction = "add"}
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[3,2],si64>, !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,5],f32>
  return %y : !torch.vtensor<[3,5],f32>
}

// -----

// CHECK-LABEL: func @points_multiply_whole_rows
// CHECK:       cf.assert %{{.+}}, "an index is out of range"
// CHECK:       call @scatter(
// CHECK:       return {{.*}} : tensor<?x5xf32>
// CHECK:       func private @scatter({{.*}} attributes {axis = {{.*}}combiner = "product"
// CHECK:         arith.mulf
func.func @points_multiply_whole_rows(%x: !torch.vtensor<[?,5],f32>, %indices: !torch.vtensor<[2,1],si64>,
    %updates: !torch.vtensor<[2,5],f32>) -> !torch.vtensor<[?,5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ScatterND"(%x, %indices, %updates) {torch.onnx.reduction = "mul"}
      : (!torch.vtensor<[?,5],f32>, !torch.vtensor<[2,1],si64>, !torch.vtensor<[2,5],f32>) -> !torch.vtensor<[?,5],f32>
  return %y : !torch.vtensor<[?,5],f32>
}

// -----

// Three new cells fit among eight if they start at 5 or before.
// CHECK-LABEL: func @cache_is_updated_from_each_start
// CHECK:       arith.cmpi sle, %{{.+}}, %c5_i64
// CHECK:       cf.assert %{{.+}}, "the update does not fit the cache"
// CHECK:       linalg.generic {{.*}}[affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0)>, {{.*}}ins(%arg0, %arg2 :
// CHECK-NEXT:  ^bb0(%[[OLD:[^:]+]]: f32, %[[START:[^:]+]]: i64
// CHECK:         %[[FROM_START:.+]] = arith.cmpi sge, %[[OFFSET:[a-z0-9_]+]], %c0_i64
// CHECK:         %[[BEFORE_END:.+]] = arith.cmpi slt, %[[OFFSET]], %c3_i64
// CHECK:         %[[INSIDE:.+]] = arith.andi %[[FROM_START]], %[[BEFORE_END]] :
// CHECK:         scf.if %[[INSIDE]]
// CHECK:         tensor.extract %arg1[
// CHECK:         } else {
// CHECK:         scf.yield %[[OLD]] :
func.func @cache_is_updated_from_each_start(%cache: !torch.vtensor<[2,8,4],f32>, %new: !torch.vtensor<[2,3,4],f32>,
    %starts: !torch.vtensor<[2],si64>) -> !torch.vtensor<[2,8,4],f32>
    attributes {torch.onnx_meta.opset_version = 24 : si64} {
  %y = torch.operator "onnx.TensorScatter"(%cache, %new, %starts)
      : (!torch.vtensor<[2,8,4],f32>, !torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2],si64>)
      -> !torch.vtensor<[2,8,4],f32>
  return %y : !torch.vtensor<[2,8,4],f32>
}

// -----

// CHECK-LABEL: func @circular_cache_wraps
// CHECK-NOT:   cf.assert
// CHECK:       linalg.generic {{.*}}ins(%arg0, %arg2 :
// CHECK-NEXT:  ^bb0(%[[OLD:[^:]+]]: f32, %[[START:[^:]+]]: i64
// CHECK:         %[[START]], %c8_i64
// CHECK:         arith.cmpi slt, %{{.+}}, %c3_i64
// CHECK:         tensor.extract %arg1[
// CHECK:         scf.yield %[[OLD]] :
func.func @circular_cache_wraps(%cache: !torch.vtensor<[2,8,4],f32>, %new: !torch.vtensor<[2,3,4],f32>,
    %starts: !torch.vtensor<[2],si64>) -> !torch.vtensor<[2,8,4],f32>
    attributes {torch.onnx_meta.opset_version = 24 : si64} {
  %y = torch.operator "onnx.TensorScatter"(%cache, %new, %starts) {torch.onnx.mode = "circular"}
      : (!torch.vtensor<[2,8,4],f32>, !torch.vtensor<[2,3,4],f32>, !torch.vtensor<[2],si64>)
      -> !torch.vtensor<[2,8,4],f32>
  return %y : !torch.vtensor<[2,8,4],f32>
}

// -----

func.func @updates_of_another_rank(%x: !torch.vtensor<[3,5],f32>, %indices: !torch.vtensor<[3,2],si64>,
    %updates: !torch.vtensor<[6],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{need rank 2}}
  %y = torch.operator "onnx.ScatterElements"(%x, %indices, %updates)
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[3,2],si64>, !torch.vtensor<[6],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @updates_of_another_size(%x: !torch.vtensor<[3,5],f32>, %indices: !torch.vtensor<[2,1],si64>,
    %updates: !torch.vtensor<[2,4],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the sizes of the updates and their places differ: 4 and 5}}
  %y = torch.operator "onnx.ScatterND"(%x, %indices, %updates)
      : (!torch.vtensor<[3,5],f32>, !torch.vtensor<[2,1],si64>, !torch.vtensor<[2,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_reduction(%x: !torch.vtensor<[5],f32>, %indices: !torch.vtensor<[2],si64>,
    %updates: !torch.vtensor<[2],f32>) -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the reduction 'median' is not supported}}
  %y = torch.operator "onnx.ScatterElements"(%x, %indices, %updates) {torch.onnx.reduction = "median"}
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[2],si64>, !torch.vtensor<[2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @cache_along_the_batch(%cache: !torch.vtensor<[2,8],f32>, %new: !torch.vtensor<[2,8],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 24 : si64} {
  // expected-error @below {{cannot be written along axis 0}}
  %y = torch.operator "onnx.TensorScatter"(%cache, %new)
      : (!torch.vtensor<[2,8],f32>, !torch.vtensor<[2,8],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @update_longer_than_the_cache(%cache: !torch.vtensor<[2,8,4],f32>, %new: !torch.vtensor<[2,9,4],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 24 : si64} {
  // expected-error @below {{the update does not fit the cache}}
  %y = torch.operator "onnx.TensorScatter"(%cache, %new)
      : (!torch.vtensor<[2,8,4],f32>, !torch.vtensor<[2,9,4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
