// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK:       ml_program.global private mutable @[[DRAWS:[a-z_]+]](0 : i64)
// CHECK-LABEL: func @each_draw_is_counted
// CHECK:       %[[OLD:.+]] = ml_program.global_load @[[DRAWS]]
// CHECK:       %[[NEW:.+]] = arith.addi %[[OLD]]
// CHECK:       ml_program.global_store @[[DRAWS]] = %[[NEW]]
func.func @each_draw_is_counted() -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RandomUniform"() {torch.onnx.shape = [5 : si64]} : () -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// A draw that rounds up to the excluded end becomes the start.
// CHECK-LABEL: func @uniform_like_takes_a_shape_and_spans_its_range
// CHECK-DAG:   %[[LOW:.+]] = arith.constant 2.000000e+00 :
// CHECK-DAG:   %[[WIDTH:.+]] = arith.constant 3.000000e+00 :
// CHECK-DAG:   %[[HIGH:.+]] = arith.constant 5.000000e+00 :
// CHECK:       ml_program.global_load
// CHECK:       linalg.generic {{.*}}outs(%{{.+}} : tensor<?xf32>)
// CHECK:         %[[SPREAD:.+]] = arith.mulf %{{.+}}, %[[WIDTH]] :
// CHECK:         %[[Y:.+]] = arith.addf %[[SPREAD]], %[[LOW]] :
// CHECK:         %[[AT_END:.+]] = arith.cmpf oeq, %[[Y]], %[[HIGH]] :
// CHECK:         arith.select %[[AT_END]], %[[LOW]], %[[Y]] :
func.func @uniform_like_takes_a_shape_and_spans_its_range(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.RandomUniformLike"(%x) {torch.onnx.low = 2.0 : f32, torch.onnx.high = 5.0 : f32}
      : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @normal_is_scaled_and_shifted
// CHECK-DAG:   %[[MEAN:.+]] = arith.constant 7.000000e+00 :
// CHECK-DAG:   %[[SCALE:.+]] = arith.constant 3.000000e+00 :
// CHECK:       ml_program.global_load
// CHECK:       math.sqrt
// CHECK:       %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[SCALE]] :
// CHECK:       %[[Y:.+]] = arith.addf %[[SCALED]], %[[MEAN]] :
// CHECK:       linalg.yield %[[Y]] :
func.func @normal_is_scaled_and_shifted() -> !torch.vtensor<[5],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.RandomNormal"()
      {torch.onnx.shape = [5 : si64], torch.onnx.mean = 7.0 : f32, torch.onnx.scale = 3.0 : f32}
      : () -> !torch.vtensor<[5],f32>
  return %y : !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @normal_like_may_have_another_type
// CHECK-DAG:   %[[MEAN:.+]] = arith.constant 7.000000e+00 :
// CHECK:       %[[SIZE:.+]] = tensor.dim %arg0, %c0
// CHECK:       %[[EMPTY:.+]] = tensor.empty(%[[SIZE]]) : tensor<?xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%[[EMPTY]] :
// CHECK:         arith.addf %{{.+}}, %[[MEAN]] :
// CHECK:       return %[[Y]] :
func.func @normal_like_may_have_another_type(%x: !torch.vtensor<[?],si32>) -> !torch.vtensor<[?],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.RandomNormalLike"(%x) {torch.onnx.dtype = 1 : si64, torch.onnx.mean = 7.0 : f32}
      : (!torch.vtensor<[?],si32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @bernoulli_compares_a_draw_with_each_probability
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<5xi64>)
// CHECK:       linalg.generic {{.*}}ins(%[[BITS]], %arg0 :
// CHECK-NEXT:  ^bb0(%[[DRAW:[^:]+]]: i64, %[[P:[^:]+]]: f32
// CHECK:         %[[HAPPENS:.+]] = arith.cmpf olt, %{{.+}}, %[[P]] :
// CHECK:         linalg.yield %[[HAPPENS]] :
func.func @bernoulli_compares_a_draw_with_each_probability(%p: !torch.vtensor<[5],f32>) -> !torch.vtensor<[5],i1>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Bernoulli"(%p) {torch.onnx.dtype = 9 : si64}
      : (!torch.vtensor<[5],f32>) -> !torch.vtensor<[5],i1>
  return %y : !torch.vtensor<[5],i1>
}

// -----

// CHECK-LABEL: func @multinomial_takes_logits
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%arg0 :
// CHECK:         arith.maximumf
// CHECK:         %[[LESS:.+]] = arith.subf
// CHECK:         math.exp %[[LESS]] :
// CHECK:       cf.assert %{{.+}}, "probabilities must be finite, not negative, and not all zero"
// CHECK:       ml_program.global_load
// CHECK:       return %{{.+}} : tensor<2x3xi32>
func.func @multinomial_takes_logits(%logits: !torch.vtensor<[2,5],f32>) -> !torch.vtensor<[2,3],si32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Multinomial"(%logits) {torch.onnx.sample_size = 3 : si64}
      : (!torch.vtensor<[2,5],f32>) -> !torch.vtensor<[2,3],si32>
  return %y : !torch.vtensor<[2,3],si32>
}

// -----

// CHECK-LABEL: func @old_dropout_has_a_mask_of_floats
// CHECK-NEXT:  %[[MASK:.+]] = arith.constant dense<1.000000e+00> : tensor<5xf32>
// CHECK-NEXT:  return %arg0, %[[MASK]] :
func.func @old_dropout_has_a_mask_of_floats(%x: !torch.vtensor<[5],f32>)
    -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],f32>) attributes {torch.onnx_meta.opset_version = 7 : si64} {
  %y, %mask = torch.operator "onnx.Dropout"(%x) {torch.onnx.ratio = 0.25 : f32}
      : (!torch.vtensor<[5],f32>) -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],f32>)
  return %y, %mask : !torch.vtensor<[5],f32>, !torch.vtensor<[5],f32>
}

// -----

// CHECK-LABEL: func @dropout_outside_training_draws_nothing
// CHECK-NEXT:  %[[MASK:.+]] = arith.constant dense<true> : tensor<5xi1>
// CHECK-NEXT:  return %arg0, %[[MASK]] :
func.func @dropout_outside_training_draws_nothing(%x: !torch.vtensor<[5],f32>)
    -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %ratio = torch.vtensor.literal(dense<0.25> : tensor<f32>) : !torch.vtensor<[],f32>
  %training = torch.vtensor.literal(dense<false> : tensor<i1>) : !torch.vtensor<[],i1>
  %y, %mask = torch.operator "onnx.Dropout"(%x, %ratio, %training)
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],i1>)
      -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>)
  return %y, %mask : !torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>
}

// -----

// CHECK-LABEL: func @training_dropout_scales_what_it_keeps
// CHECK-DAG:   %[[RATIO:.+]] = arith.constant 7.500000e-01 :
// CHECK-DAG:   %[[FACTOR:.+]] = arith.constant 4.000000e+00 :
// CHECK:       %[[MASK:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<5xi1>)
// CHECK:         %[[DROPPED:.+]] = arith.cmpf olt, %{{.+}}, %[[RATIO]] :
// CHECK:         arith.xori %[[DROPPED]], %true
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}ins(%arg0, %[[MASK]] :
// CHECK:         arith.mulf %{{.+}}, %[[FACTOR]] :
// CHECK:       return %[[Y]], %[[MASK]] :
func.func @training_dropout_scales_what_it_keeps(%x: !torch.vtensor<[5],f32>)
    -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %ratio = torch.vtensor.literal(dense<0.75> : tensor<f32>) : !torch.vtensor<[],f32>
  %training = torch.vtensor.literal(dense<true> : tensor<i1>) : !torch.vtensor<[],i1>
  %y, %mask = torch.operator "onnx.Dropout"(%x, %ratio, %training)
      : (!torch.vtensor<[5],f32>, !torch.vtensor<[],f32>, !torch.vtensor<[],i1>)
      -> (!torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>)
  return %y, %mask : !torch.vtensor<[5],f32>, !torch.vtensor<[5],i1>
}

// -----

func.func @negative_size() -> !torch.vtensor attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a size is negative}}
  %y = torch.operator "onnx.RandomNormal"() {torch.onnx.shape = [-5 : si64]} : () -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @multinomial_of_a_vector(%logits: !torch.vtensor<[5],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the input must be a matrix}}
  %y = torch.operator "onnx.Multinomial"(%logits) : (!torch.vtensor<[5],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}
