"""The example and the benchmark routes that need PyTorch."""

import runpy

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from cholsolve.measure.case import Problem
from cholsolve.measure.cases import prepare
from cholsolve.measure.rehearsal import Rehearsal
from tests import ROOT
from tests.support.tensors import torch


def test_the_fitted_hyperparameters_maximise_the_likelihood(monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_EMULATOR_CHECK", "0")
    e = runpy.run_path(str(ROOT / "examples/hyperparameters.py"))
    distances, y = (e[name].cpu().numpy() for name in ("squared_distances", "y"))

    def loss(length, amplitude, noise):
        covariance = amplitude**2 * np.exp(-0.5 * distances / length**2) + noise**2 * np.eye(len(y))
        normal = scipy.stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return -scipy.stats.multivariate_normal(cov=normal).logpdf(y) / len(y)

    fitted = np.array([e["length"], e["amplitude"], e["noise"]])
    assert_allclose([e["before"], e["after"]], [loss(1, 1, 1), loss(*fitted)])
    assert_allclose(e["noise"], 0.2, rtol=0.25)
    for change in np.vstack([np.eye(3), -np.eye(3)]):
        assert loss(*fitted * (1 + 0.05 * change)) > e["after"]


@pytest.mark.emulator
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_benchmark_checks_both_backward_passes(dtype):
    machine = Rehearsal()
    machine.torch = torch
    case = prepare(machine, Problem("cholesky_backward", dtype, 2, 3))
    assert [route.kind for route in case.routes] == ["ours", *["vendor"] * 6, "torch"]
    for route in case.routes:
        gradient = case.result(route)
        assert case.residual(gradient) < 10 * np.finfo(dtype).eps
        assert case.residual(1.01 * gradient) > 1e-3
