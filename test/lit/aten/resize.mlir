// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @axis_that_keeps_its_size_is_not_filtered
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<1x3x8x5xf32>)
// CHECK-NOT:   linalg.generic
// CHECK:       return %[[Y]]
func.func @axis_that_keeps_its_size_is_not_filtered(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,8,5],f32> {
  %int8 = torch.constant.int 8
  %int5 = torch.constant.int 5
  %list_8_5 = torch.prim.ListConstruct %int8, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.upsample_bilinear2d %x, %list_8_5, %false, %none, %none
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.bool, !torch.none, !torch.none
      -> !torch.vtensor<[1,3,8,5],f32>
  return %y : !torch.vtensor<[1,3,8,5],f32>
}

// -----

// CHECK-LABEL: func @nearest_reads_the_floor_of_the_scaled_position
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3x4xf32>
// CHECK:       %[[SOURCES:.+]] = arith.constant dense<[0, 0, 0, 1, 1, 2, 2, 2, 3, 3]> : tensor<10xi64>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1, d2) -> (d2)>
// CHECK-SAME:      ins(%[[SOURCES]] :
// CHECK-NEXT:  ^bb0(%[[SOURCES_I:[^:]+]]: i64
// CHECK:         %[[SAMPLE:.+]] = linalg.index 0
// CHECK:         %[[CHANNEL:.+]] = linalg.index 1
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[SOURCES_I]] :
// CHECK:         %[[READ:.+]] = tensor.extract %[[X]][%[[SAMPLE]], %[[CHANNEL]], %[[COLUMN]]]
// CHECK:         linalg.yield %[[READ]] : f32
// CHECK:       return %[[Y]] :
func.func @nearest_reads_the_floor_of_the_scaled_position(
    %x: !torch.vtensor<[?,3,4],f32>) -> !torch.vtensor<[?,3,10],f32> {
  %int10 = torch.constant.int 10
  %none = torch.constant.none
  %list_10 = torch.prim.ListConstruct %int10 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.upsample_nearest1d %x, %list_10, %none
      : !torch.vtensor<[?,3,4],f32>, !torch.list<int>, !torch.none -> !torch.vtensor<[?,3,10],f32>
  return %y : !torch.vtensor<[?,3,10],f32>
}

// -----

// CHECK-LABEL: func @linear_blends_two_neighbours
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x4xf32>
// CHECK-DAG:   %[[ZERO_INDEX:.+]] = arith.constant 0 : index
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[ZERO_F32:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK:       %[[WEIGHTS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<7x2xf32>)
// CHECK:         %[[POSITION:.+]] = arith.sitofp %{{.+}} : i64 to f32
// CHECK:         %[[SOURCE:.+]] = arith.mulf %[[POSITION]], %[[HALF]] : f32
// CHECK:         %[[RAISED:.+]] = arith.maximumf %[[SOURCE]], %[[ZERO_F32]] : f32
// CHECK:         %[[CLAMPED:.+]] = arith.minimumf %[[RAISED]], %[[THREE]] : f32
// CHECK:         %[[FLOOR:.+]] = math.floor %[[CLAMPED]] : f32
// CHECK:         %[[CELL:.+]] = arith.addf %[[FLOOR]], %{{.+}} : f32
// CHECK:         %[[OFFSET:.+]] = arith.subf %[[CELL]], %[[CLAMPED]] : f32
// CHECK:         %[[DISTANCE:.+]] = math.absf %[[OFFSET]] : f32
// CHECK:         %[[NEARNESS:.+]] = arith.subf %[[ONE]], %[[DISTANCE]] : f32
// CHECK:         %[[MAX:.+]] = arith.maximumf %[[NEARNESS]], %[[ZERO_F32]] : f32
// CHECK:         linalg.yield %[[MAX]] : f32
// CHECK:       %[[CELLS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<7x2xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1x3x7xf32>)
// CHECK:           %[[AT:.+]] = tensor.extract %[[CELLS]][%{{.+}}]
// CHECK:           %[[WEIGHT:.+]] = tensor.extract %[[WEIGHTS]][%{{.+}}]
// CHECK:           %[[COLUMN:.+]] = arith.index_cast %[[AT]] :
// CHECK:           %[[READ:.+]] = tensor.extract %[[X]][%[[ZERO_INDEX]], %{{.+}}, %[[COLUMN]]]
// CHECK:           %[[KEPT:.+]] = arith.select %{{.+}}, %[[ZERO_F32]], %[[READ]] : f32
// CHECK:           %[[TERM:.+]] = arith.mulf %[[KEPT]], %[[WEIGHT]] : f32
// CHECK:           arith.addf %[[TERM]], %[[ZERO_F32]] : f32
// CHECK:       return %[[Y]] :
func.func @linear_blends_two_neighbours(%x: !torch.vtensor<[1,3,4],f32>) -> !torch.vtensor<[1,3,7],f32> {
  %int7 = torch.constant.int 7
  %true = torch.constant.bool true
  %none = torch.constant.none
  %list_7 = torch.prim.ListConstruct %int7 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.upsample_linear1d"(%x, %list_7, %true, %none)
      : (!torch.vtensor<[1,3,4],f32>, !torch.list<int>, !torch.bool, !torch.none) -> !torch.vtensor<[1,3,7],f32>
  return %y : !torch.vtensor<[1,3,7],f32>
}

// -----

// CHECK-LABEL: func @area_mode_is_an_average
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1x3x8x8xf32>
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       %[[SUMS:.+]] = linalg.pooling_nchw_sum {dilations = dense<1> {{.*}} strides = dense<[4, 2]>{{.*}}} ins(%[[X]], %{{.+}} : {{.*}}) outs({{.*}} : tensor<1x3x2x4xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NEXT:  ^bb0(%[[SUMS_I:[^:]+]]: f32
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[SUMS_I]], %[[EIGHT]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @area_mode_is_an_average(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,2,4],f32> {
  %int2 = torch.constant.int 2
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %area = torch.constant.str "area"
  %false = torch.constant.bool false
  %list_2_4 = torch.prim.ListConstruct %int2, %int4 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.__interpolate.size_list_scale_list %x, %list_2_4, %none, %area, %none, %none, %false
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.none, !torch.str, !torch.none, !torch.none, !torch.bool
      -> !torch.vtensor<[1,3,2,4],f32>
  return %y : !torch.vtensor<[1,3,2,4],f32>
}

// -----

func.func @output_size_of_zero(%x: !torch.vtensor<[1,3,8,8],f32>) -> !torch.vtensor<[1,3,0,5],f32> {
  %int0 = torch.constant.int 0
  %int5 = torch.constant.int 5
  %list_0_5 = torch.prim.ListConstruct %int0, %int5 : (!torch.int, !torch.int) -> !torch.list<int>
  %none = torch.constant.none
  // expected-error @below {{the output size is not positive}}
  %y = torch.aten.upsample_nearest2d %x, %list_0_5, %none, %none
      : !torch.vtensor<[1,3,8,8],f32>, !torch.list<int>, !torch.none, !torch.none
      -> !torch.vtensor<[1,3,0,5],f32>
  return %y : !torch.vtensor<[1,3,0,5],f32>
}

// -----

func.func @unknown_mode(%x: !torch.vtensor<[1,3,8],f32>) {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %quintic = torch.constant.str "quintic"
  %false = torch.constant.bool false
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the mode 'quintic' is not known}}
  %y = torch.aten.__interpolate.size_list_scale_list %x, %list_4, %none, %quintic, %none, %none, %false
      : !torch.vtensor<[1,3,8],f32>, !torch.list<int>, !torch.none, !torch.str, !torch.none, !torch.none, !torch.bool
      -> !torch.vtensor<[1,3,4],f32>
  return
}
