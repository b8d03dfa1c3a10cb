"""Secret models against scikit-learn's own predictions. tests/slow has the whole data sets."""

import warnings

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, linear_model, neighbors, neural_network, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hushkit import UsageError, mage
from tests.mage.test_numbers import computed

DATA = {
    "digits": (datasets.load_digits(return_X_y=True), mage.integer(0, 16)),
    "cancer": (datasets.load_breast_cancer(return_X_y=True), mage.fixed(0, 5000, 4)),
}
CLASSIFIERS = {
    "linear": lambda: make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    "forest": lambda: ensemble.RandomForestClassifier(5, max_depth=5, random_state=0),
    "boosted": lambda: ensemble.GradientBoostingClassifier(
        n_estimators=3, max_depth=2, random_state=0
    ),
    "network": lambda: make_pipeline(
        StandardScaler(), neural_network.MLPClassifier(12, max_iter=40, random_state=0)
    ),
}


def predicted(source, dtype, rows, run=mage.simulate, **options):
    model = mage.model(source, **options)

    @mage.program
    def program():
        mage.output(
            "y", model(mage.input("x", mage.EVALUATOR, dtype, rows.shape)), to=mage.EVALUATOR
        )

    return run(mage.plan(program()), {"x": rows, **model.inputs})["y"]


def agreement(data, kind, count, run=mage.simulate, exported=False):
    (x, y), dtype = DATA[data]
    with warnings.catch_warnings(action="ignore"):
        fitted = CLASSIFIERS[kind]().fit(x[::2], 3 * y[::2] + 1)
        source = to_onnx(fitted, x[:1].astype(np.float32)) if exported else fitted
    return np.mean(predicted(source, dtype, x[:count], run) == fitted.predict(x[:count]))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    ("data", "exported"), [("digits", False), ("cancer", False), ("cancer", True)]
)
def test_a_classifier_agrees_with_the_clear_one(data, kind, exported):
    assert agreement(data, kind, 40, exported=exported) == 1


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        tree.DecisionTreeRegressor(max_depth=3),
        neural_network.MLPRegressor(hidden_layer_sizes=(3, 3), activation="tanh", max_iter=5),
    ],
)
def test_a_regression_agrees_with_the_clear_one(estimator):
    x = np.random.default_rng(0).uniform(-2, 2, (9, 3)).round(2)
    with warnings.catch_warnings(action="ignore"):
        fitted = estimator.fit(x, x @ [1, -2, 3])
        exported = to_onnx(fitted, x[:1].astype(np.float32))
    for source, run in ((fitted, mage.run_local), (exported, mage.simulate)):
        assert np.allclose(
            predicted(source, mage.fixed(-2, 2), x, run), fitted.predict(x), atol=2e-3
        )


def test_a_feature_in_billions_counts_beside_a_flag():
    x = np.array([[1, 0], [5, 0], [2, 1], [8, 1], [9, 0]]) * [10**9, 1]
    fitted = make_pipeline(StandardScaler(), linear_model.LinearRegression()).fit(x, x @ [2e-8, 50])
    assert np.allclose(predicted(fitted, mage.integer(0, 10**10), x), fitted.predict(x), atol=2e-3)


def test_a_trees_small_leaves_and_thresholds_are_not_rounded_away():
    x, y = np.array([[1e-5], [2e-5], [8e-5], [9e-5]]), [1.25, 2.5, 3.75, 5e6]
    fitted, dtype = tree.DecisionTreeRegressor().fit(x, y), mage.fixed(0, 1, places=6)
    with pytest.raises(UsageError, match="places=6"):
        predicted(fitted, dtype, x)
    assert predicted(fitted, dtype, x, places=6).tolist() == y
    whole = np.arange(4)[:, None]
    assert predicted(fitted.fit(whole, y), mage.integer(0, 3), whole).tolist() == y


def test_what_would_be_misread_is_refused():
    x, y = np.eye(6), np.arange(6)
    for source in (
        neighbors.KNeighborsClassifier().fit(x, y),
        linear_model.PoissonRegressor().fit(x, y),
        linear_model.Ridge(),
    ):
        with pytest.raises(UsageError, match="a secret model cannot be"):
            mage.model(source)


def test_joint_regressions_agree_with_scikit_learn():
    draw = np.random.default_rng(0)
    x = draw.uniform(-5, 5, (40, 2)).round(2)
    y = (x @ [0.5, -1] + 1 + draw.normal(0, 2, 40)).round(2)

    def fits(x, y):
        twice = mage.concatenate([x, x], axis=1)
        return [
            mage.linear_regression(x, y, where=y < 5),
            mage.logistic_regression(x, y > 0),
            mage.linear_regression(twice, y),
        ]

    *found, dependent = computed(fits, (mage.fixed(-5, 5), x), (mage.fixed(-20, 20), y))
    linear = linear_model.LinearRegression().fit(x[y < 5], y[y < 5])
    for result, clear in zip(
        found, (linear, linear_model.LogisticRegression(tol=1e-8).fit(x, y > 0)), strict=True
    ):
        assert np.allclose(result, np.append(clear.coef_, clear.intercept_), atol=1e-3)
    assert np.isnan(dependent).all()
