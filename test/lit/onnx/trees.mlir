// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// A node's row: its feature, the first key and the span of keys that pass, and the children for false
// and true, where leaf n is written -1 - n. The keys up to that of 0.5 pass; NaN's, which is 0, does not.
// CHECK-LABEL: func @each_row_descends_to_a_leaf_whose_weight_is_summed
// CHECK-DAG:   %[[WEIGHTS:.+]] = arith.constant dense<{{\[}}[1.500000e+00], [2.500000e+00], [0.000000e+00]]>
// CHECK-DAG:   %[[NODES:.+]] = arith.constant dense<{{\[}}[1, 1, -1090519041, -2, -1]]>
// CHECK:       cf.assert %{{.+}}, "the input has too few features"
// CHECK:       %[[KEYS:.+]] = linalg.generic {{.*}}ins(%arg0 :
// CHECK:       %[[LEAVES:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<1x?xi32>)
// CHECK:         %[[ROW:.+]] = linalg.index 1
// CHECK:         scf.while
// CHECK:         %[[LOW:.+]] = tensor.extract %[[NODES]][%{{.+}}, %c1]
// CHECK:         %[[SPAN:.+]] = tensor.extract %[[NODES]][%{{.+}}, %c2]
// CHECK:         %[[KEY:.+]] = tensor.extract %[[KEYS]][%[[ROW]],
// CHECK:         %[[OFFSET:.+]] = arith.subi %[[KEY]], %[[LOW]] :
// CHECK:         arith.cmpi ule, %[[OFFSET]], %[[SPAN]] :
// CHECK:         %[[CHILD:.+]] = tensor.extract %[[NODES]][
// CHECK:         scf.yield %[[CHILD]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?x1xf32>)
// CHECK:         tensor.extract %[[LEAVES]][
// CHECK:         %[[WEIGHT:.+]] = tensor.extract %[[WEIGHTS]][
// CHECK:         arith.addf %[[WEIGHT]],
// CHECK:       return %[[Y]] :
func.func @each_row_descends_to_a_leaf_whose_weight_is_summed(%x: !torch.vtensor<[?,?],f32>)
    -> !torch.vtensor<[?,1],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// -----

// Both leaves belong to target 0, so target 1 has a score of 0.
// CHECK-LABEL: func @largest_weight_goes_through_a_softmax
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 :
// CHECK:       %[[SCORES:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<3x2xf32>)
// CHECK:         %[[UNSEEN:.+]] = arith.cmpf oeq
// CHECK:         arith.select %[[UNSEEN]], %[[ZERO]],
// CHECK:       linalg.generic {{.*}}iterator_types = ["parallel", "reduction"]} ins(%[[SCORES]] :
// CHECK:         math.exp
// CHECK:         arith.divf
func.func @largest_weight_goes_through_a_softmax(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,2],f32>
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 2 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64], torch.onnx.aggregate_function = 3 : si64,
       torch.onnx.post_transform = 1 : si64}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor<[3,2],f32>
  return %y : !torch.vtensor<[3,2],f32>
}

// -----

func.func @too_few_features(%x: !torch.vtensor<[3,1],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the input has too few features}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3,1],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @input_that_is_a_vector(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the input must be a matrix}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @unknown_transform(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{its aggregate_function or post_transform is not supported}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64], torch.onnx.post_transform = 5 : si64}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @node_that_is_its_own_child(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a tree has a cycle}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [0 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @missing_root(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{a root or a child does not exist}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [1 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @membership_test_without_members(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{nodes_modes is invalid, or does not fit membership_values}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[6]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

func.func @more_weights_than_leaves(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{the attributes of the nodes, or of the leaves, differ in length}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64],
       torch.onnx.leaf_weights = dense<[1.5, 2.5, 3.5]> : tensor<3xf32>, torch.onnx.nodes_featureids = [1 : si64],
       torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>, torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>,
       torch.onnx.nodes_trueleafs = [1 : si64], torch.onnx.nodes_truenodeids = [0 : si64],
       torch.onnx.nodes_falseleafs = [1 : si64], torch.onnx.nodes_falsenodeids = [1 : si64]}
      : (!torch.vtensor<[3,2],f32>) -> !torch.vtensor
  return %y : !torch.vtensor
}

// -----

// CHECK-LABEL: func @a_leaf_alone_is_a_tree
// CHECK:       return {{.*}} : tensor<?x1xf32>
func.func @a_leaf_alone_is_a_tree(%x: !torch.vtensor<[?,2],f32>)
    -> !torch.vtensor<[?,1],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %y = torch.operator "onnx.TreeEnsembleRegressor"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64,
       torch.onnx.nodes_treeids = [0 : si64], torch.onnx.nodes_nodeids = [0 : si64],
       torch.onnx.nodes_featureids = [0 : si64], torch.onnx.nodes_modes = ["LEAF"],
       torch.onnx.nodes_values = [0.0 : f32], torch.onnx.nodes_truenodeids = [0 : si64],
       torch.onnx.nodes_falsenodeids = [0 : si64], torch.onnx.target_treeids = [0 : si64],
       torch.onnx.target_nodeids = [0 : si64], torch.onnx.target_ids = [0 : si64],
       torch.onnx.target_weights = [2.0 : f32]}
      : (!torch.vtensor<[?,2],f32>) -> !torch.vtensor<[?,1],f32>
  return %y : !torch.vtensor<[?,1],f32>
}

// -----

func.func @vote_of_a_missing_leaf(%x: !torch.vtensor<[?,2],f32>)
    -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>) attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @+1 {{a node that is referred to does not exist}}
  %y:2 = torch.operator "onnx.TreeEnsembleClassifier"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.classlabels_int64s = [0 : si64, 1 : si64],
       torch.onnx.nodes_treeids = [0 : si64], torch.onnx.nodes_nodeids = [0 : si64],
       torch.onnx.nodes_featureids = [0 : si64], torch.onnx.nodes_modes = ["LEAF"],
       torch.onnx.nodes_values = [0.0 : f32], torch.onnx.nodes_truenodeids = [0 : si64],
       torch.onnx.nodes_falsenodeids = [0 : si64], torch.onnx.class_treeids = [0 : si64],
       torch.onnx.class_nodeids = [1 : si64], torch.onnx.class_ids = [0 : si64],
       torch.onnx.class_weights = [2.0 : f32]}
      : (!torch.vtensor<[?,2],f32>) -> (!torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>)
  return %y#0, %y#1 : !torch.vtensor<[?],si64>, !torch.vtensor<[?,2],f32>
}
