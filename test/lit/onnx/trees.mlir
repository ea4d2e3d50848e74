// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// The children are a table with a row for false and one for true, where leaf n is written -1 - n.
// CHECK-LABEL: func @each_row_descends_to_a_leaf_whose_weight_is_summed
// CHECK-DAG:   %[[WEIGHTS:.+]] = arith.constant dense<[1.500000e+00, 2.500000e+00]>
// CHECK-DAG:   %[[CHILDREN:.+]] = arith.constant dense<{{\[}}[-2], [-1]]>
// CHECK-DAG:   %[[SPLIT:.+]] = arith.constant 5.000000e-01 :
// CHECK:       cf.assert %{{.+}}, "the input has too few features"
// CHECK:       %[[LEAVES:.+]] = linalg.generic {{.*}}outs(%{{.+}} : tensor<?x1xi64>)
// CHECK:         %[[ROW:.+]] = linalg.index 0
// CHECK:         scf.while
// CHECK:         %[[FEATURE:.+]] = tensor.extract %arg0[%[[ROW]], %c1]
// CHECK:         arith.cmpf ole, %[[FEATURE]], %[[SPLIT]] :
// CHECK:         %[[CHILD:.+]] = tensor.extract %[[CHILDREN]][
// CHECK:         arith.cmpi sge, %[[CHILD]], %c0_i64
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
// CHECK:         %[[COUNTS:.+]] = arith.cmpi eq, %{{.+}}, %c0_i64
// CHECK:         arith.select %[[COUNTS]], %{{.+}}, %[[ZERO]] :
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
  // expected-error @below {{it needs a matrix, a tree, a target}}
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

func.func @probit_transform(%x: !torch.vtensor<[3,2],f32>) -> !torch.vtensor
    attributes {torch.onnx_meta.opset_version = 21 : si64} {
  // expected-error @below {{its aggregate_function or post_transform is not supported}}
  %y = torch.operator "onnx.TreeEnsemble"(%x)
      {torch.onnx_meta.domain = "ai.onnx.ml", torch.onnx.n_targets = 1 : si64, torch.onnx.tree_roots = [0 : si64],
       torch.onnx.leaf_targetids = [0 : si64, 0 : si64], torch.onnx.leaf_weights = dense<[1.5, 2.5]> : tensor<2xf32>,
       torch.onnx.nodes_featureids = [1 : si64], torch.onnx.nodes_modes = dense<[0]> : tensor<1xui8>,
       torch.onnx.nodes_splits = dense<[0.5]> : tensor<1xf32>, torch.onnx.nodes_trueleafs = [1 : si64],
       torch.onnx.nodes_truenodeids = [0 : si64], torch.onnx.nodes_falseleafs = [1 : si64],
       torch.onnx.nodes_falsenodeids = [1 : si64], torch.onnx.post_transform = 4 : si64}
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
