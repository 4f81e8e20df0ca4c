"""scikit-learn's estimators give the same fit when its modules get cholsolve.scipy's functions."""

import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import cholsolve.scipy
from cholsolve.dispatch.prepared import Direct
from tests.scipy.test_against_scipy import FUNCTIONS

pytest.importorskip("sklearn")

from sklearn import covariance, decomposition, gaussian_process, linear_model, mixture

X = np.random.default_rng(0).standard_normal((20, 6))
X += X[:, :1]  # Orthogonal columns would hide a solve that is skipped.
Y = X @ [3, 0, -2, 0, 1, 0.5]


@pytest.fixture
def substitute(monkeypatch):
    """Returns a counter of the calls in which our kernels ran."""

    def counted(calls, name, *arguments, **options):
        before = len(launches)
        result = FUNCTIONS[name](*arguments, **options)
        calls[name] += len(launches) > before
        return result

    def substitute():
        calls = Counter()
        modules = [module for name, module in sys.modules.items() if name.startswith("sklearn.")]
        for name in FUNCTIONS:
            theirs = getattr(scipy.linalg, name)
            for module in scipy.linalg, *modules:
                if vars(module).get(name) is theirs:
                    monkeypatch.setattr(module, name, partial(counted, calls, name))
        for module in modules:  # What `import cholsolve.scipy as linalg` would do.
            if vars(module).get("linalg") is scipy.linalg:
                monkeypatch.setattr(module, "linalg", cholsolve.scipy)
        for name in FUNCTIONS:
            monkeypatch.setattr(cholsolve.scipy, name, getattr(scipy.linalg, name))
        return calls

    launches, launch = [], Direct.launch
    monkeypatch.setattr(Direct, "launch", lambda *given: launches.append(1) or launch(*given))
    return substitute


# All but the last two pass an `overwrite_` option, and those that solve a triangle rely on it.
@pytest.mark.parametrize(
    ("estimator", "function"),
    [
        (linear_model.Lars(), "solve_triangular"),
        (linear_model.LassoLars(alpha=0.01), "solve_triangular"),
        (linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=4), "solve_triangular"),
        (
            linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=4, precompute=True),
            "solve_triangular",
        ),
        (linear_model.Ridge(solver="cholesky"), "solve"),
        (linear_model.LinearRegression(), "lstsq"),
        (gaussian_process.GaussianProcessRegressor(optimizer=None), "cho_solve"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_regression(substitute, estimator, function):
    expected = estimator.fit(X, Y).predict(X + 0.1)
    calls = substitute()
    assert_allclose(estimator.fit(X, Y).predict(X + 0.1), expected, atol=1e-10)
    assert calls[function]


@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars"])
def test_sparse_coding(substitute, algorithm):
    atoms = X / np.linalg.norm(X, axis=1, keepdims=True)
    options = {"algorithm": algorithm, "n_nonzero_coefs": 3, "alpha": 0.1}
    expected = decomposition.sparse_encode(X[:2] + 1, atoms, **options)
    calls = substitute()
    found = decomposition.sparse_encode(X[:2] + 1, atoms, **options)
    assert_allclose(found, expected, atol=1e-10)
    assert calls["solve_triangular"]


def likelihood(model):
    return np.hstack(model.log_marginal_likelihood(model.kernel_.theta, eval_gradient=True))


KERNEL = gaussian_process.kernels.RBF(3.0) + gaussian_process.kernels.WhiteKernel()
TALL = np.random.default_rng(1).standard_normal((50, 8)) * 0.5 ** np.arange(8)
MODELS = [
    (
        gaussian_process.GaussianProcessRegressor(KERNEL, optimizer=None),
        lambda m: np.hstack([likelihood(m.fit(X, Y)), *m.predict(X + 0.1, return_std=True)]),
        "cholesky cho_solve solve_triangular",
    ),
    (
        gaussian_process.GaussianProcessClassifier(KERNEL, optimizer=None),
        lambda m: m.fit(X, Y > 0).predict_proba(X + 0.1),
        "cholesky cho_solve solve",
    ),
    *(
        (
            kind(n_components=2, random_state=0, tol=0.1),
            lambda m: m.fit(X[:, :2]).precisions_,
            "cholesky solve_triangular",
        )
        for kind in (mixture.GaussianMixture, mixture.BayesianGaussianMixture)
    ),
    (covariance.EmpiricalCovariance(), lambda m: m.fit(X[:4]).precision_, "pinvh"),  # Singular.
    (covariance.LedoitWolf(), lambda m: m.fit(X).mahalanobis(X), "pinvh"),
    (covariance.GraphicalLasso(0.5), lambda m: m.fit(X).precision_, "pinvh"),
    (covariance.MinCovDet(random_state=0), lambda m: m.fit(X[:8, :2]).dist_, "pinvh svdvals"),
    (
        decomposition.PCA(
            2, svd_solver="randomized", n_oversamples=2, iterated_power=3, random_state=0
        ),
        lambda m: m.fit_transform(TALL),
        "lu qr svd",
    ),
]


@pytest.mark.parametrize(
    ("model", "result", "functions"), MODELS, ids=[type(row[0]).__name__ for row in MODELS]
)
def test_a_model(substitute, model, result, functions):
    expected = result(model)
    calls = substitute()
    assert_allclose(result(model), expected, atol=1e-9)
    assert set(+calls) == set(functions.split())
