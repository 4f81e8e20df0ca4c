"""scikit-learn's estimators give the same fit when its modules get cholsolve.scipy's functions."""

import sys
from collections import Counter

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from tests.scipy.test_against_scipy import FUNCTIONS

pytest.importorskip("sklearn")

from sklearn import decomposition, gaussian_process, linear_model

X = np.random.default_rng(0).standard_normal((20, 6))
X += X[:, :1]  # Orthogonal columns would hide a solve that is skipped.
Y = X @ [3, 0, -2, 0, 1, 0.5]


@pytest.fixture
def substitute(monkeypatch):
    """Returns a counter of the calls."""

    def substitute():
        calls = Counter()
        modules = [module for name, module in sys.modules.items() if name.startswith("sklearn.")]
        for name, function in FUNCTIONS.items():

            def counted(*arguments, name=name, function=function, **options):
                calls[name] += 1
                return function(*arguments, **options)

            theirs = getattr(scipy.linalg, name)
            for module in scipy.linalg, *modules:
                if vars(module).get(name) is theirs:
                    monkeypatch.setattr(module, name, counted)
        return calls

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
