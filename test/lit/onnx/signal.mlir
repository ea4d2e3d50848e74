// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @transform_of_400_is_two_small_products
// CHECK:       call @dft{{.*}} -> tensor<3x20x20xcomplex<f32>>
// CHECK:       call @dft{{.*}} -> tensor<3x20x20xcomplex<f32>>
// CHECK:       return {{.*}} : tensor<3x400x2xf32>
// CHECK-DAG:   linalg.matmul {{.*}}tensor<20x40xf32>) outs
// CHECK-DAG:   linalg.matmul {{.*}}tensor<40x40xf32>) outs
func.func @transform_of_400_is_two_small_products(%x: !torch.vtensor<[3,400,1],f32>) -> !torch.vtensor<[3,400,2],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.DFT"(%x) : (!torch.vtensor<[3,400,1],f32>) -> !torch.vtensor<[3,400,2],f32>
  return %y : !torch.vtensor<[3,400,2],f32>
}

// -----

// Four real samples give three frequencies, each with two parts.
// CHECK-LABEL: func @one_sided_transform_keeps_half
// CHECK:       call @dft({{.*}} -> tensor<?x3x1xcomplex<f32>>
// CHECK:       %[[Y:.+]] = call @view_as_real({{.*}} -> tensor<?x3x2xf32>
// CHECK:       return %[[Y]] :
func.func @one_sided_transform_keeps_half(%x: !torch.vtensor<[?,4,1],f32>) -> !torch.vtensor<[?,3,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DFT"(%x) {torch.onnx.onesided = 1 : si64}
      : (!torch.vtensor<[?,4,1],f32>) -> !torch.vtensor<[?,3,2],f32>
  return %y : !torch.vtensor<[?,3,2],f32>
}

// -----

// CHECK-LABEL: func @inverse_transform_divides_by_the_length
// CHECK-DAG:   %[[LENGTH:.+]] = arith.constant 4.000000e+00 :
// CHECK:       call @dft(
// CHECK:       arith.divf %{{.+}}, %[[LENGTH]] :
// CHECK:       return %{{.+}} : tensor<3x4x2xf32>
// CHECK:       func private @dft({{.*}} inverse = true
func.func @inverse_transform_divides_by_the_length(%x: !torch.vtensor<[3,4,2],f32>) -> !torch.vtensor<[3,4,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DFT"(%x) {torch.onnx.inverse = 1 : si64}
      : (!torch.vtensor<[3,4,2],f32>) -> !torch.vtensor<[3,4,2],f32>
  return %y : !torch.vtensor<[3,4,2],f32>
}

// -----

// CHECK-LABEL: func @frames_overlap_and_are_windowed
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<1x3x4x1xf32>)
// CHECK:         %[[FRAME:.+]] = linalg.index 1
// CHECK:         %[[K:.+]] = linalg.index 2
// CHECK:         %[[START:.+]] = arith.muli %[[FRAME]], %c3 :
// CHECK:         %[[AT:.+]] = arith.addi %[[START]], %[[K]] :
// CHECK:         %[[SAMPLE:.+]] = tensor.extract %arg0[%c0, %[[AT]], %c0]
// CHECK:         %[[WEIGHT:.+]] = tensor.extract %arg1[%[[K]]]
// CHECK:         arith.mulf %[[SAMPLE]], %[[WEIGHT]] :
// CHECK:       call @dft(
// CHECK:       return %{{.+}} : tensor<1x3x3x2xf32>
func.func @frames_overlap_and_are_windowed(%x: !torch.vtensor<[1,10,1],f32>, %window: !torch.vtensor<[4],f32>)
    -> !torch.vtensor<[1,3,3,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %frame_step = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.STFT"(%x, %frame_step, %window)
      : (!torch.vtensor<[1,10,1],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[4],f32>)
      -> !torch.vtensor<[1,3,3,2],f32>
  return %y : !torch.vtensor<[1,3,3,2],f32>
}

// -----

// CHECK-LABEL: func @periodic_hann_window_has_its_size_as_period
// CHECK-DAG:   %[[PERIOD:.+]] = arith.constant 7.000000e+00 :
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 :
// CHECK-DAG:   %[[MINUS_HALF:.+]] = arith.constant -5.000000e-01 :
// CHECK:       arith.divf %{{.+}}, %[[PERIOD]] :
// CHECK:       %[[WAVE:.+]] = arith.mulf %{{.+}}, %[[MINUS_HALF]] :
// CHECK:       %[[Y:.+]] = arith.addf %[[WAVE]], %[[HALF]] :
// CHECK:       arith.truncf %[[Y]] : f64 to f32
func.func @periodic_hann_window_has_its_size_as_period() -> !torch.vtensor<[7],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %size = torch.vtensor.literal(dense<7> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.HannWindow"(%size) : (!torch.vtensor<[],si64>) -> !torch.vtensor<[7],f32>
  return %y : !torch.vtensor<[7],f32>
}

// -----

// CHECK-LABEL: func @symmetric_window_of_a_run_time_size
// CHECK:       cf.assert %{{.+}}, "the length of a window is negative"
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<?xf32>)
// CHECK:         %[[LAST:.+]] = arith.addi %{{.+}}, %c-1 :
// CHECK:         %[[WHOLE:.+]] = arith.index_cast %[[LAST]] :
// CHECK:         %[[PERIOD:.+]] = arith.sitofp %[[WHOLE]] :
// CHECK:         arith.divf %{{.+}}, %[[PERIOD]] :
func.func @symmetric_window_of_a_run_time_size(%size: !torch.vtensor<[],si64>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.HannWindow"(%size) {torch.onnx.periodic = 0 : si64}
      : (!torch.vtensor<[],si64>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @hamming_window_takes_its_weights
// CHECK-DAG:   %[[ALPHA:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[MINUS_BETA:.+]] = arith.constant -2.500000e-01 :
// CHECK:       %[[WAVE:.+]] = arith.mulf %{{.+}}, %[[MINUS_BETA]] :
// CHECK:       arith.addf %[[WAVE]], %[[ALPHA]] :
func.func @hamming_window_takes_its_weights() -> !torch.vtensor<[2],f32>
    attributes {torch.onnx_meta.opset_version = 29 : si64} {
  %size = torch.vtensor.literal(dense<2> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.HammingWindow"(%size) {torch.onnx.alpha = 0.75 : f32, torch.onnx.beta = 0.25 : f32}
      : (!torch.vtensor<[],si64>) -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

// CHECK-LABEL: func @mel_bands_are_triangles
// CHECK:       %[[EDGES:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<4xf64>)
// CHECK:         math.floor
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<9x2xf32>)
// CHECK:         %[[BIN:.+]] = arith.sitofp
// CHECK:         %[[LEFT:.+]] = tensor.extract %[[EDGES]][
// CHECK:         %[[PEAK:.+]] = tensor.extract %[[EDGES]][
// CHECK:         %[[RIGHT:.+]] = tensor.extract %[[EDGES]][
// CHECK:         %[[RISING:.+]] = arith.cmpf olt, %[[BIN]], %[[PEAK]] :
// CHECK:         arith.subf %[[BIN]], %[[LEFT]] :
// CHECK:         %[[UP:.+]] = arith.divf
// CHECK:         arith.subf %[[RIGHT]], %[[BIN]] :
// CHECK:         %[[DOWN:.+]] = arith.divf
// CHECK:         arith.select %[[RISING]], %[[UP]], %[[DOWN]] :
func.func @mel_bands_are_triangles() -> !torch.vtensor<[9,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %bands = torch.vtensor.literal(dense<2> : tensor<si64>) : !torch.vtensor<[],si64>
  %dft_length = torch.vtensor.literal(dense<16> : tensor<si64>) : !torch.vtensor<[],si64>
  %sample_rate = torch.vtensor.literal(dense<8000> : tensor<si64>) : !torch.vtensor<[],si64>
  %lower_edge_hertz = torch.vtensor.literal(dense<0.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %upper_edge_hertz = torch.vtensor.literal(dense<4000.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %y = torch.operator "onnx.MelWeightMatrix"(%bands, %dft_length, %sample_rate, %lower_edge_hertz, %upper_edge_hertz)
      : (!torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],f32>) -> !torch.vtensor<[9,2],f32>
  return %y : !torch.vtensor<[9,2],f32>
}

// -----

// CHECK-LABEL: func @newer_transform_takes_the_last_axis_by_default
// CHECK:       call @dft({{.*}} : (tensor<15x4x1xf32>,
// CHECK:       return %{{.+}} : tensor<3x5x3x2xf32>
func.func @newer_transform_takes_the_last_axis_by_default(%x: !torch.vtensor<[3,5,4,1],f32>)
    -> !torch.vtensor<[3,5,3,2],f32> attributes {torch.onnx_meta.opset_version = 20 : si64} {
  %y = torch.operator "onnx.DFT"(%x) {torch.onnx.onesided = 1 : si64}
      : (!torch.vtensor<[3,5,4,1],f32>) -> !torch.vtensor<[3,5,3,2],f32>
  return %y : !torch.vtensor<[3,5,3,2],f32>
}

// -----

// CHECK-LABEL: func @blackman_window_has_two_waves
// CHECK-DAG:   %[[LEVEL:.+]] = arith.constant 4.200000e-01 :
// CHECK-DAG:   %[[FIRST:.+]] = arith.constant -5.000000e-01 :
// CHECK-DAG:   %[[SECOND:.+]] = arith.constant 8.000000e-02 :
// CHECK:       %[[SLOW:.+]] = arith.mulf %{{.+}}, %[[FIRST]] :
// CHECK:       %[[SUM:.+]] = arith.addf %[[SLOW]], %[[LEVEL]] :
// CHECK:       %[[FAST:.+]] = arith.mulf %{{.+}}, %[[SECOND]] :
// CHECK:       arith.addf %[[SUM]], %[[FAST]] :
func.func @blackman_window_has_two_waves() -> !torch.vtensor<[7],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %size = torch.vtensor.literal(dense<7> : tensor<si64>) : !torch.vtensor<[],si64>
  %y = torch.operator "onnx.BlackmanWindow"(%size) : (!torch.vtensor<[],si64>) -> !torch.vtensor<[7],f32>
  return %y : !torch.vtensor<[7],f32>
}

// -----

func.func @signal_that_is_a_vector(%x: !torch.vtensor<[10],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %frame_step = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %none = torch.constant.none
  %frame_length = torch.vtensor.literal(dense<4> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{the signal must be [batch, length, 1 or 2]}}
  %y = torch.operator "onnx.STFT"(%x, %frame_step, %none, %frame_length)
      : (!torch.vtensor<[10],f32>, !torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @frame_longer_than_the_signal(%x: !torch.vtensor<[1,3,1],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %frame_step = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %none = torch.constant.none
  %frame_length = torch.vtensor.literal(dense<4> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{the frame must fit}}
  %y = torch.operator "onnx.STFT"(%x, %frame_step, %none, %frame_length)
      : (!torch.vtensor<[1,3,1],f32>, !torch.vtensor<[],si64>, !torch.none, !torch.vtensor<[],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @window_of_another_length(%x: !torch.vtensor<[1,10,1],f32>, %window: !torch.vtensor<[3],f32>)
    -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %frame_step = torch.vtensor.literal(dense<3> : tensor<si64>) : !torch.vtensor<[],si64>
  %frame_length = torch.vtensor.literal(dense<4> : tensor<si64>) : !torch.vtensor<[],si64>
  // expected-error @below {{frame_length and the length of the window differ: 4 and 3}}
  %y = torch.operator "onnx.STFT"(%x, %frame_step, %window, %frame_length)
      : (!torch.vtensor<[1,10,1],f32>, !torch.vtensor<[],si64>, !torch.vtensor<[3],f32>, !torch.vtensor<[],si64>)
      -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @negative_number_of_bands() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %bands = torch.vtensor.literal(dense<-2> : tensor<si64>) : !torch.vtensor<[],si64>
  %dft_length = torch.vtensor.literal(dense<16> : tensor<si64>) : !torch.vtensor<[],si64>
  %sample_rate = torch.vtensor.literal(dense<8000> : tensor<si64>) : !torch.vtensor<[],si64>
  %lower_edge_hertz = torch.vtensor.literal(dense<0.0> : tensor<f32>) : !torch.vtensor<[],f32>
  %upper_edge_hertz = torch.vtensor.literal(dense<4000.0> : tensor<f32>) : !torch.vtensor<[],f32>
  // expected-error @below {{a size is negative}}
  %y = torch.operator "onnx.MelWeightMatrix"(%bands, %dft_length, %sample_rate, %lower_edge_hertz, %upper_edge_hertz)
      : (!torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],si64>, !torch.vtensor<[],f32>,
         !torch.vtensor<[],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
