// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @features_are_taken_from_the_last_axis
// CHECK:       arith.cmpi sge, %{{.+}}, %c0_i64
// CHECK:       arith.cmpi slt, %{{.+}}, %c5_i64
// CHECK:       cf.assert %{{.+}}, "an index is out of range for size 5"
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}[affine_map<(d0, d1) -> (d1)>, {{.*}}outs(%{{.+}} : tensor<?x2xf32>)
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         tensor.extract %arg0[%[[ROW]],
// CHECK:       return %[[Y]] :
func.func @features_are_taken_from_the_last_axis(%x: !torch.vtensor<[?,5],f32>, %indices: !torch.vtensor<[2],si64>)
    -> !torch.vtensor<[?,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ArrayFeatureExtractor"(%x, %indices) {torch.onnx_meta.domain = "ai.onnx.ml"}
      : (!torch.vtensor<[?,5],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,2],f32>
  return %y : !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @binarizer_compares_integers_as_floats
// CHECK-DAG:   %[[THRESHOLD:.+]] = arith.constant 5.000000e-01 :
// CHECK:       arith.sitofp %{{.+}} : i64 to f32
// CHECK:       %[[ABOVE:.+]] = arith.cmpf ogt, %{{.+}}, %[[THRESHOLD]] :
// CHECK:       arith.extui %[[ABOVE]] : i1 to i64
func.func @binarizer_compares_integers_as_floats(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Binarizer"(%x) {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.threshold = 0.5 : f32}
      : (!torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @scaler_subtracts_and_then_multiplies
// CHECK-DAG:   %[[OFFSETS:.+]] = arith.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-DAG:   %[[SCALES:.+]] = arith.constant dense<[3.000000e+00, 4.000000e+00]>
// CHECK:       linalg.generic {{.*}}ins(%arg0, %[[OFFSETS]], %[[SCALES]] :
// CHECK-NEXT:  ^bb0(%[[X:[^:]+]]: f32, %[[OFFSET:[^:]+]]: f32, %[[SCALE:[^:]+]]: f32
// CHECK:         %[[MOVED:.+]] = arith.subf %[[X]], %[[OFFSET]] :
// CHECK:         arith.mulf %[[MOVED]], %[[SCALE]] :
func.func @scaler_subtracts_and_then_multiplies(%x: !torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Scaler"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.offset = [1.0 : f32, 2.0 : f32],
       torch.onnx.scale = [3.0 : f32, 4.0 : f32]}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,2],f32>
  return %y : !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @label_encoder_matches_nan_and_has_a_default
// CHECK-DAG:   %[[KEYS:.+]] = arith.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-DAG:   %[[VALUES:.+]] = arith.constant dense<[10, 20]>
// CHECK:       scf.for %[[N:[a-z0-9_]+]] = {{.*}}iter_args(%[[FOUND:[a-z0-9_]+]] = %c7_i64)
// CHECK:       %[[KEY:.+]] = tensor.extract %[[KEYS]][%[[N]]]
// CHECK:       %[[X:.+]] = tensor.extract %arg0[
// CHECK:       %[[EQUAL:.+]] = arith.cmpf oeq, %[[KEY]], %[[X]] :
// CHECK:       %[[BOTH_NAN:.+]] = arith.andi
// CHECK:       %[[SAME:.+]] = arith.ori %[[EQUAL]], %[[BOTH_NAN]] :
// CHECK:       %[[VALUE:.+]] = tensor.extract %[[VALUES]][%[[N]]]
// CHECK:       arith.select %[[SAME]], %[[VALUE]], %[[FOUND]] :
func.func @label_encoder_matches_nan_and_has_a_default(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],si64>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.LabelEncoder"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.keys_floats = [1.0 : f32, 2.0 : f32],
       torch.onnx.values_int64s = [10 : si64, 20 : si64], torch.onnx.default_int64 = 7 : si64}
      : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// Tokens and weights are put in the order of their columns.
// CHECK-LABEL: func @occurrences_are_counted_and_weighted
// CHECK-DAG:   %[[WEIGHTS:.+]] = arith.constant dense<[2.000000e+00, 5.000000e-01]>
// CHECK-DAG:   %[[GRAMS:.+]] = arith.constant dense<{{\[}}[9], [7]]>
// CHECK:       %[[COLUMN:.+]] = linalg.index 0
// CHECK:       %[[GRAM:.+]] = tensor.extract %[[GRAMS]][%[[COLUMN]],
// CHECK:       %[[COUNT:.+]] = scf.for
// CHECK:       %[[TOKEN:.+]] = tensor.extract %arg0[
// CHECK:       arith.cmpi eq, %[[TOKEN]], %[[GRAM]] :
// CHECK:       %[[REAL:.+]] = arith.sitofp %[[COUNT]] :
// CHECK:       %[[WEIGHT:.+]] = tensor.extract %[[WEIGHTS]][%[[COLUMN]]]
// CHECK:       arith.mulf %[[REAL]], %[[WEIGHT]] :
func.func @occurrences_are_counted_and_weighted(%x: !torch.vtensor<[?],si64>) -> !torch.vtensor<[2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.TfIdfVectorizer"(%x)
      {torch.onnx.mode = "TFIDF", torch.onnx.min_gram_length = 1 : si64, torch.onnx.max_gram_length = 1 : si64,
       torch.onnx.max_skip_count = 0 : si64, torch.onnx.ngram_counts = [0 : si64],
       torch.onnx.ngram_indexes = [1 : si64, 0 : si64], torch.onnx.pool_int64s = [7 : si64, 9 : si64],
       torch.onnx.weights = [0.5 : f32, 2.0 : f32]}
      : (!torch.vtensor<[?],si64>) -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

func.func @two_kinds_of_keys(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs exactly one attribute with keys}}
  %y = torch.operator "onnx.LabelEncoder"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.keys_floats = [1.0 : f32],
       torch.onnx.keys_int64s = [1 : si64], torch.onnx.values_int64s = [10 : si64]}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @fewer_values_than_keys(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs as many keys as values}}
  %y = torch.operator "onnx.LabelEncoder"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.keys_floats = [1.0 : f32, 2.0 : f32],
       torch.onnx.values_int64s = [10 : si64]}
      : (!torch.vtensor<[4],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_weighting(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{its mode or its max_skip_count is invalid}}
  %y = torch.operator "onnx.TfIdfVectorizer"(%x)
      {torch.onnx.mode = "BM25", torch.onnx.min_gram_length = 1 : si64, torch.onnx.max_gram_length = 1 : si64,
       torch.onnx.max_skip_count = 0 : si64, torch.onnx.ngram_counts = [0 : si64],
       torch.onnx.ngram_indexes = [1 : si64, 0 : si64], torch.onnx.pool_int64s = [7 : si64, 9 : si64]}
      : (!torch.vtensor<[4],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @repeated_column(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{ngram_indexes must be distinct and not negative}}
  %y = torch.operator "onnx.TfIdfVectorizer"(%x)
      {torch.onnx.mode = "TF", torch.onnx.min_gram_length = 1 : si64, torch.onnx.max_gram_length = 1 : si64,
       torch.onnx.max_skip_count = 0 : si64, torch.onnx.ngram_counts = [0 : si64],
       torch.onnx.ngram_indexes = [1 : si64, 1 : si64], torch.onnx.pool_int64s = [7 : si64, 9 : si64]}
      : (!torch.vtensor<[4],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @too_few_weights(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{it needs a weight for each n-gram}}
  %y = torch.operator "onnx.TfIdfVectorizer"(%x)
      {torch.onnx.mode = "IDF", torch.onnx.min_gram_length = 1 : si64, torch.onnx.max_gram_length = 1 : si64,
       torch.onnx.max_skip_count = 0 : si64, torch.onnx.ngram_counts = [0 : si64],
       torch.onnx.ngram_indexes = [1 : si64, 0 : si64], torch.onnx.pool_int64s = [7 : si64, 9 : si64],
       torch.onnx.weights = [0.5 : f32]}
      : (!torch.vtensor<[4],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @pool_longer_than_its_columns(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{ngram_counts does not fit the pool}}
  %y = torch.operator "onnx.TfIdfVectorizer"(%x)
      {torch.onnx.mode = "TF", torch.onnx.min_gram_length = 1 : si64, torch.onnx.max_gram_length = 1 : si64,
       torch.onnx.max_skip_count = 0 : si64, torch.onnx.ngram_counts = [0 : si64],
       torch.onnx.ngram_indexes = [1 : si64, 0 : si64], torch.onnx.pool_int64s = [7 : si64, 8 : si64, 9 : si64]}
      : (!torch.vtensor<[4],si64>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @imputer_replaces_nan
// CHECK:       %[[MISSING:.+]] = arith.cmpf une, %in, %in
// CHECK:       arith.select %[[MISSING]], %{{.+}}, %in :
func.func @imputer_replaces_nan(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[?,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Imputer"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.imputed_value_floats = [1.0 : f32, 2.0 : f32],
       torch.onnx.replaced_value_float = 0x7FC00000 : f32}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,2],f32>
  return %y : !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @normalizer_leaves_a_row_of_zeros
// CHECK:       math.absf
// CHECK:       %[[ZERO:.+]] = arith.cmpf oeq
// CHECK:       arith.select %[[ZERO]], %in,
func.func @normalizer_leaves_a_row_of_zeros(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[?,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.Normalizer"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.norm = "L1"}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,2],f32>
  return %y : !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @zip_map_leaves_its_keys_to_the_caller
// CHECK-SAME:    maps
// CHECK-SAME:    [7, 3]
// CHECK-NEXT:  return %arg0 :
func.func @zip_map_leaves_its_keys_to_the_caller(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.list<vtensor> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.ZipMap"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.classlabels_int64s = [7 : si64, 3 : si64]}
      : (!torch.vtensor<[?,2],f32>) -> !torch.list<vtensor>
  return %y : !torch.list<vtensor>
}

// -----

// CHECK-LABEL: func @dict_vectorizer_leaves_the_look_up_to_the_caller
// CHECK-SAME:    map
// CHECK-SAME:    [7, 3]
// CHECK-NEXT:  return %arg0 :
func.func @dict_vectorizer_leaves_the_look_up_to_the_caller(
    %x: !torch.vtensor<[1,2],f32> {torchlin.keys = "[7, 3]"})
    -> !torch.vtensor<[1,2],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.DictVectorizer"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.int64_vocabulary = [7 : si64, 3 : si64]}
      : (!torch.vtensor<[1,2],f32>) -> !torch.vtensor<[1,2],f32>
  return %y : !torch.vtensor<[1,2],f32>
}
