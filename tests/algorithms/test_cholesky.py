"""The Cholesky gates, on every family and in every kernel path."""

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint
from tests.support import families
from tests.support.devices import get, put
from tests.support.paths import cholesky_path

EDGES = (1, 2, 48, *(edge + step for edge in (4, 8, 16, 32, 64, 128, 192) for step in (-1, 0, 1)))


def lower_factor(device, a, upper=False):
    factor = get(
        cholsolve.cholesky(put(device, families.only_triangle(a, upper), "C"), upper=upper)
    )
    factor = adjoint(factor) if upper else factor
    assert factor.dtype == a.dtype
    assert not np.triu(factor, 1).any()
    assert not np.diagonal(factor, axis1=-2, axis2=-1).imag.any()
    return factor


@pytest.mark.parametrize("n", EDGES)
def test_families_on_both_sides_of_every_edge(device, dtype, n):
    a = families.mixed(n, dtype)
    assert gates.cholesky(a, lower_factor(device, a)) <= 1
    assert gates.cholesky(a[:3], lower_factor(device, a[:3], upper=True)) <= 1


@pytest.mark.parametrize(
    ("path", "n"),
    [
        *(("block fma", n) for n in (33, 64)),
        *(("panel", n) for n in (1, 64, 65)),
        *(("panel fma", n) for n in (32, 97, 160)),
        *(("blocked", n) for n in (65, 128, 140, 260)),
    ],
)
def test_families_in_the_other_paths(device, dtype, path, n):
    a = families.mixed(n, dtype)
    with cholesky_path(device, dtype, path):
        assert gates.cholesky(a, lower_factor(device, a)) <= 1
        assert gates.cholesky(a[:2], lower_factor(device, a[:2], upper=True)) <= 1


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("n", [4, 32, 100, 300])
def test_single_precision_is_close_to_the_double_precision_factor(device, dtype, n):
    a = families.make(families.shifted, n, dtype)
    assert gates.acceptance(a, lower_factor(device, a)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("path", ["default", "panel fma"])
def test_long_sums_in_single_precision(unchecked, path):
    n = 3000
    t = np.tril(np.random.default_rng(0).random((n, n)))
    a = (t @ t.T + n * np.eye(n)).astype("float32")
    with cholesky_path(unchecked, "float32", path):
        factor = lower_factor(unchecked, a)
    assert gates.cholesky(a, factor) <= 1
    assert gates.acceptance(a, factor) <= 1


def test_hard_families_at_a_larger_order(unchecked, dtype):
    a = np.stack([families.make(f, 640, dtype) for f in (families.planted, families.rbf)])
    assert gates.cholesky(a, lower_factor(unchecked, a)) <= 1


@pytest.mark.parametrize("n", [64, 100, 200])
def test_numerically_singular_input_passes_the_gate_or_sets_info(device, dtype, n):
    t = np.tril(np.random.default_rng(n).random((4, n, n))).astype(dtype)
    a = t @ adjoint(t)
    factor, info = map(get, cholsolve.cholesky_ex(put(device, a)))
    assert np.array_equal(np.isnan(factor).any(axis=(1, 2)), info != 0)
    assert gates.cholesky(a[info == 0], factor[info == 0]) <= 1


@pytest.mark.parametrize(
    ("name", "logdet"),
    [
        ("LF10", 96.52845661),
        ("bcsstk01", 818.97752994),
        ("bcsstk02", 499.46823579),
        ("494_bus", 1628.40603261),
        ("1138_bus", 4240.82118450),
        pytest.param("mhd1280b", -7960.33375754, marks=pytest.mark.slow),
    ],
)
def test_real_matrices(device, real_matrix, name, logdet):
    a = real_matrix(name)
    factor = lower_factor(device, a)
    assert gates.cholesky(a, factor) <= 1
    assert 2 * np.log(factor.diagonal().real).sum() == pytest.approx(logdet, abs=1e-8)
    single = a.astype("complex64" if a.dtype.kind == "c" else "float32")
    assert gates.cholesky(single, lower_factor(device, single)) <= 1


def test_real_indefinite_matrix(device, real_matrix):
    assert get(cholsolve.cholesky_ex(put(device, real_matrix("tumorAntiAngiogenesis_2"))).info) == 7


@pytest.mark.slow  # It compiles what `make sweep` does.
@pytest.mark.emulator
@pytest.mark.parametrize("sm", [75, 80, 86, 100, 120, 130])
def test_other_architectures_in_the_emulator(sm, dtype):
    device = Emulator(sm, check=True)
    for n in (20, 136):
        a = families.mixed(n, dtype)[:3]
        factor = lower_factor(device, a)
        assert gates.cholesky(a, factor) <= 1
    x = get(cholsolve.solve_triangular(put(device, factor), put(device, a[..., :8]), upper=False))
    assert gates.triangular_solve(factor, a[..., :8], x, lower=True) <= 1
    assert gates.gemm(a[0], a[0], get(cholsolve.gemm(put(device, a[0]), put(device, a[0])))) <= 1
