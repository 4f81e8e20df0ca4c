"""Each accuracy gate refuses a result that is slightly wrong."""

import numpy as np

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from tests.support import families


def test_the_gates_of_cholesky_and_its_kin_can_fail():
    a = families.make(families.row_scaled, 40, "float32")
    factor = np.linalg.cholesky(a)
    assert gates.cholesky(a, factor) <= 1
    factor[np.argmin(a.diagonal())] *= 1.001  # Invisible without the scaled residual.
    assert gates.cholesky(a, factor) > 1
    assert gates.cholesky(a, factor * np.nan) > 1
    a = families.make(families.shifted, 40, "float32")
    factor = np.linalg.cholesky(a)
    assert gates.acceptance(a, factor * 1.0001) > 1
    assert gates.gemm(a, a, a @ a * np.float32(1.00001)) > 1
    x = np.linalg.solve(factor, a) * np.float32(1.0001)
    assert gates.triangular_solve(factor, a, x, lower=True) > 1


def test_the_gates_of_lu_qr_and_the_eigensolvers_can_fail():
    a, off = normal(np, (12, 12), "float32"), np.float32(1.0001)
    hermitian, (lu, pivots), (q, r) = a + a.T, cholsolve.lu_factor(a), cholsolve.qr(a)
    assert gates.lu(a, lu * off, pivots) > 1
    assert gates.lu(a, lu, np.arange(12)) > 1
    unpivoted = np.float32([[1, 0], [1.01, 1]])  # Its own factors, and exactly so.
    assert gates.lu(unpivoted, unpivoted, np.arange(2)) > 1
    assert gates.lu(np.tri(2), np.tri(2), np.arange(2)) == 0
    assert gates.general_solve(a, a, np.eye(12, dtype="float32") * off) > 1
    assert gates.qr(a, q, r * off) > 1
    assert gates.qr(a, q * off, r / off) > 1
    w, v = cholsolve.eigh(hermitian)
    for wrong in (w * off, v), (w, v * off), (w[::-1], v[:, ::-1]):
        assert gates.eigh(hermitian, *wrong) > 1
    assert gates.eigvalsh(hermitian, w * off) > 1
    w, v = cholsolve.eig(a)
    for wrong in (w * off, v), (w, v * off), (w, v * np.nan):
        assert gates.eig(a, *wrong) > 1
