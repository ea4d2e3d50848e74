"""Converted models of scikit-learn, XGBoost and LightGBM, against ONNX Runtime."""

import importlib

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, reference

pytestmark = pytest.mark.full

#: Each estimator, its arguments, and the number of classes that it learns; 0 for a regression.
ESTIMATORS = [
    ("linear_model.LogisticRegression", {}, 3),
    ("linear_model.Ridge", {}, 0),
    ("linear_model.SGDClassifier", {"loss": "log_loss"}, 2),
    ("svm.SVC", {}, 3),
    ("svm.SVR", {}, 0),
    ("tree.DecisionTreeClassifier", {}, 2),
    ("ensemble.RandomForestClassifier", {"n_estimators": 100}, 3),
    ("ensemble.ExtraTreesRegressor", {"n_estimators": 20}, 0),
    ("ensemble.GradientBoostingClassifier", {"n_estimators": 20}, 2),
    ("ensemble.GradientBoostingRegressor", {"n_estimators": 20}, 0),
    ("naive_bayes.GaussianNB", {}, 3),
    ("neighbors.KNeighborsClassifier", {}, 3),
    ("neural_network.MLPClassifier", {"max_iter": 20}, 3),
    ("cluster.KMeans", {"n_clusters": 3}, 0),
]


def samples(classes):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((260, 5), np.float32)
    y = x @ rng.standard_normal(5) + np.sin(3 * x[:, 0])
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    x[rng.random(x.shape) < 0.05] = np.nan
    return x, y


def check(proto, x):
    results = torchlin.compile(proto, threads=1)(x)
    assert_same(results if isinstance(results, tuple) else [results], reference(proto, [x]))


@pytest.mark.filterwarnings("ignore:.*converge")
@pytest.mark.parametrize(
    ("name", "arguments", "classes"), ESTIMATORS, ids=[e[0] for e in ESTIMATORS]
)
def test_estimator_in_a_pipeline(name, arguments, classes):
    from skl2onnx import to_onnx
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = samples(classes)
    module, _, kind = name.partition(".")
    estimator = getattr(importlib.import_module(f"sklearn.{module}"), kind)(**arguments)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), estimator).fit(
        x[:200], 3 + 2 * y[:200]
    )
    check(to_onnx(pipeline, x[:1]), x[200:])


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("library", "prefix"), [("xgboost", "XGB"), ("lightgbm", "LGBM")])
def test_boosted_trees_with_missing_values(library, prefix, classes):
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y = samples(classes)
    kind = getattr(
        importlib.import_module(library), prefix + ("Classifier" if classes else "Regressor")
    )
    estimator = kind(n_estimators=10, n_jobs=1).fit(x[:200], y[:200])
    convert = getattr(onnxmltools, f"convert_{library}")
    proto = convert(estimator, initial_types=[("x", FloatTensorType([None, 5]))])
    check(proto, x[200:])
