// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @short_transform_is_a_product_with_a_table
// CHECK:       %[[ROOTS:.+]] = arith.constant {{.*}} : tensor<4x2xf32>
// CHECK:       call @dft(%{{.+}}, %[[ROOTS]]) {{.*}} -> tensor<?x4x1xcomplex<f32>>
// CHECK:       func private @dft({{.*}} {half = false, inverse = false
// CHECK:       linalg.matmul ins(%{{.+}} : tensor<?x8xf32>, tensor<8x8xf32>)
func.func @short_transform_is_a_product_with_a_table(
    %z: !torch.vtensor<[?,4],complex<f32>>) -> !torch.vtensor<[?,4],complex<f32>> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten._fft_c2c"(%z, %list_1, %int0, %true)
      : (!torch.vtensor<[?,4],complex<f32>>, !torch.list<int>, !torch.int, !torch.bool)
      -> !torch.vtensor<[?,4],complex<f32>>
  return %y : !torch.vtensor<[?,4],complex<f32>>
}

// -----

// CHECK-LABEL: func @one_sided_transform_keeps_half
// CHECK:       call @dft({{.*}} : (tensor<3x8x1xf32>, tensor<8x2xf32>) -> tensor<3x5x1xcomplex<f32>>
// CHECK:       func private @dft({{.*}} {half = true, inverse = false
func.func @one_sided_transform_keeps_half(%x: !torch.vtensor<[3,8],f32>) -> !torch.vtensor<[3,5],complex<f32>> {
  %int1 = torch.constant.int 1
  %int0 = torch.constant.int 0
  %true = torch.constant.bool true
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten._fft_r2c"(%x, %list_1, %int0, %true)
      : (!torch.vtensor<[3,8],f32>, !torch.list<int>, !torch.int, !torch.bool) -> !torch.vtensor<[3,5],complex<f32>>
  return %y : !torch.vtensor<[3,5],complex<f32>>
}

// -----

// CHECK-LABEL: func @inverse_divides_by_the_length
// CHECK-DAG:   %[[EIGHT:.+]] = arith.constant 8.000000e+00 : f32
// CHECK:       call @dft({{.*}} : (tensor<3x5x1xcomplex<f32>>, tensor<8x2xf32>) -> tensor<3x8x1xf32>
// CHECK:       arith.divf %{{.+}}, %[[EIGHT]] : f32
// CHECK:       func private @dft({{.*}} {half = true, inverse = true
func.func @inverse_divides_by_the_length(%z: !torch.vtensor<[3,5],complex<f32>>) -> !torch.vtensor<[3,8],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int8 = torch.constant.int 8
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten._fft_c2r"(%z, %list_1, %int2, %int8)
      : (!torch.vtensor<[3,5],complex<f32>>, !torch.list<int>, !torch.int, !torch.int) -> !torch.vtensor<[3,8],f32>
  return %y : !torch.vtensor<[3,8],f32>
}

// -----

// CHECK-LABEL: func @orthonormal_transform_divides_by_the_root
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK:       call @dft(
// CHECK:       %[[RE:.+]] = arith.divf %{{.+}}, %[[TWO]] : f32
// CHECK:       %[[IM:.+]] = arith.divf %{{.+}}, %[[TWO]] : f32
// CHECK:       complex.create %[[RE]], %[[IM]] :
func.func @orthonormal_transform_divides_by_the_root(
    %x: !torch.vtensor<[3,4],f32>) -> !torch.vtensor<[3,3],complex<f32>> {
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  %ortho = torch.constant.str "ortho"
  %y = torch.aten.fft_rfft %x, %none, %int-1, %ortho
      : !torch.vtensor<[3,4],f32>, !torch.none, !torch.int, !torch.str -> !torch.vtensor<[3,3],complex<f32>>
  return %y : !torch.vtensor<[3,3],complex<f32>>
}

// -----

// CHECK-LABEL: func @upper_frequencies_are_negative
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f64
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       cf.assert {{.*}} "a size is negative"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xf32>)
// CHECK:         %[[K:.+]] = linalg.index 0
// CHECK:         %[[TWICE:.+]] = arith.muli %[[K]], %[[TWO]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[TWICE]] :
// CHECK:         %[[LOWER:.+]] = arith.cmpi slt, %[[CAST]], %[[N]] : i64
// CHECK:         %[[POSITIVE:.+]] = arith.index_cast %[[K]] :
// CHECK:         %[[WRAPPED:.+]] = arith.subi %[[K]], %{{.+}} : index
// CHECK:         %[[NEGATIVE:.+]] = arith.index_cast %[[WRAPPED]] :
// CHECK:         %[[SIGNED:.+]] = arith.select %[[LOWER]], %[[POSITIVE]], %[[NEGATIVE]] : i64
// CHECK:         %[[TURNS:.+]] = arith.sitofp %[[SIGNED]] : i64 to f64
// CHECK:         %[[COUNT:.+]] = arith.sitofp %[[N]] : i64 to f64
// CHECK:         %[[SPAN:.+]] = arith.mulf %[[COUNT]], %[[HALF]] : f64
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[TURNS]], %[[SPAN]] : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[QUOTIENT]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @upper_frequencies_are_negative(%n: !torch.int) -> !torch.vtensor<[?],f32> {
  %float0.5 = torch.constant.float 0.5
  %none = torch.constant.none
  %y = torch.operator "torch.aten.fft_fftfreq"(%n, %float0.5, %none, %none, %none, %none)
      : (!torch.int, !torch.float, !torch.none, !torch.none, !torch.none, !torch.none) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @run_time_length_of_a_window_is_checked
// CHECK:       cf.assert {{.*}} "a size is negative"
// CHECK:       linalg.generic
func.func @run_time_length_of_a_window_is_checked(%n: !torch.int) -> !torch.vtensor<[?],f32> {
  %none = torch.constant.none
  %y = torch.operator "torch.aten.bartlett_window"(%n, %none, %none, %none, %none)
      : (!torch.int, !torch.none, !torch.none, !torch.none, !torch.none) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @symmetric_window_has_a_period_one_shorter
// CHECK-DAG:   %[[MINUS_HALF:.+]] = arith.constant -5.000000e-01 : f64
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f64
// CHECK-DAG:   %[[C2000:.+]] = arith.constant 2.000000e+03 : f64
// CHECK-DAG:   %[[TWO_PI:.+]] = arith.constant 6.2831853071795862 : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2001xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[CAST]] : i64 to f64
// CHECK:         %[[TURNS:.+]] = arith.mulf %[[REAL]], %[[TWO_PI]] : f64
// CHECK:         arith.divf %[[TURNS]], %[[C2000]] : f64
// CHECK:         %[[WAVE:.+]] = arith.mulf %{{.+}}, %[[MINUS_HALF]] : f64
// CHECK:         %[[SUM:.+]] = arith.addf %[[WAVE]], %[[HALF]] : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[SUM]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @symmetric_window_has_a_period_one_shorter() -> !torch.vtensor<[2001],f32> {
  %int2001 = torch.constant.int 2001
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y = torch.aten.hann_window.periodic %int2001, %false, %none, %none, %none, %none
      : !torch.int, !torch.bool, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[2001],f32>
  return %y : !torch.vtensor<[2001],f32>
}

// -----

// CHECK-LABEL: func @bartlett_window_is_a_triangle
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[C2000:.+]] = arith.constant 2.000000e+03 : f64
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2000xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[TWICE:.+]] = arith.muli %[[I]], %[[TWO]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[TWICE]] :
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[CAST]] : i64 to f64
// CHECK:         %[[PHASE:.+]] = arith.divf %[[REAL]], %[[C2000]] : f64
// CHECK:         %[[CENTRED:.+]] = arith.subf %[[PHASE]], %[[ONE]] : f64
// CHECK:         %[[ABS:.+]] = math.absf %[[CENTRED]] : f64
// CHECK:         %[[HEIGHT:.+]] = arith.subf %[[ONE]], %[[ABS]] : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[HEIGHT]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @bartlett_window_is_a_triangle() -> !torch.vtensor<[2000],f32> {
  %int2000 = torch.constant.int 2000
  %none = torch.constant.none
  %y = torch.operator "torch.aten.bartlett_window"(%int2000, %none, %none, %none, %none)
      : (!torch.int, !torch.none, !torch.none, !torch.none, !torch.none) -> !torch.vtensor<[2000],f32>
  return %y : !torch.vtensor<[2000],f32>
}

// -----

func.func @transform_of_length_zero(%x: !torch.vtensor<[4],f32>) {
  %int0 = torch.constant.int 0
  %int-1 = torch.constant.int -1
  %none = torch.constant.none
  // expected-error @below {{the length of a transform must be positive}}
  %y = torch.aten.fft_rfft %x, %int0, %int-1, %none
      : !torch.vtensor<[4],f32>, !torch.int, !torch.int, !torch.none -> !torch.vtensor<[1],complex<f32>>
  return
}

// -----

func.func @unknown_norm(%x: !torch.vtensor<[4],f32>) {
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  %unit = torch.constant.str "unit"
  %int0 = torch.constant.int 0
  %int3 = torch.constant.int 3
  %true = torch.constant.bool true
  // expected-error @below {{the normalization 'unit' is not known}}
  %y = torch.aten.fft_rfft %x, %none, %int-1, %unit
      : !torch.vtensor<[4],f32>, !torch.none, !torch.int, !torch.str -> !torch.vtensor<[3],complex<f32>>
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{the normalization 3 is not known}}
  %y1 = torch.operator "torch.aten._fft_r2c"(%x, %list_0, %int3, %true)
      : (!torch.vtensor<[4],f32>, !torch.list<int>, !torch.int, !torch.bool) -> !torch.vtensor<[3],complex<f32>>
  return
}
