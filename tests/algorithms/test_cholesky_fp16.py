"""Two-term FP16 in the updates of a large single-precision factorization."""

from dataclasses import replace

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.launches import gemm
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint
from cholsolve.tuning.active import default_table
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.estimated import estimated_rows
from tests.algorithms.test_cholesky import lower_factor
from tests.support import families
from tests.support.devices import LAYOUTS, get, put
from tests.support.paths import forcing
from tests.support.streams import stream_first

SINGLE = pytest.mark.parametrize("dtype", ["float32", "complex64"])


def graded(n, dtype, seed):
    scale = np.geomspace(1e8, 1e-8, n)
    return families.rbf(n, dtype, seed) * np.outer(scale, scale)


def graded_columns(n, dtype, seed):
    """Each row of its factor spans more than FP16's whole range within a panel."""
    t = np.tril(families.gaussian((n, n), dtype, seed), -1) * 2.0 ** -(np.arange(n) % 41)
    t += 8 * np.eye(n)
    return t @ adjoint(t)


def uniform(n, dtype, seed):
    """All its products have one sign, so the errors of truncation add up."""
    t = np.tril(np.random.default_rng(seed).random((n, n)))
    return t @ t.T + n * np.eye(n)


def panels_of(device, dtype, width):
    config = default_table(device.sm).choose("potrf", np.dtype(dtype), n=8192, batch=1)
    return forcing(device, dtype, replace(config, width=width, fp16_updates=True))


@SINGLE
@pytest.mark.parametrize(("n", "upper"), [(65, False), (140, True), (196, False)])
def test_families(unchecked, dtype, n, upper):
    every = (*families.FAMILIES, graded, graded_columns, uniform)
    a = np.stack([families.make(family, n, dtype) for family in every])
    with panels_of(unchecked, dtype, 64):
        assert gates.cholesky(a, lower_factor(unchecked, a, upper)) <= 1


@SINGLE
@pytest.mark.parametrize("upper", [False, True])
def test_whole_tiles_through_the_overlapped_loop(device, dtype, upper):
    a = families.make(families.row_scaled, 320, dtype)
    with panels_of(device, dtype, 192):
        assert gates.cholesky(a, lower_factor(device, a, upper)) <= 1


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize(
    ("sm", "dtype"),
    [(75, "float32"), (75, "complex64"), (80, "float32"), (86, "float32"), (100, "float32")],
)
def test_other_architectures(sm, dtype):
    device = Emulator(sm, check=True)
    a = np.stack([families.make(family, 196, dtype) for family in (families.row_scaled, uniform)])
    with panels_of(device, dtype, 128):
        assert gates.cholesky(a, lower_factor(device, a)) <= 1


@pytest.mark.parametrize("sm", [75, 80, 86, 89, 90, 120])
def test_tuning_tries_both_kinds_of_update_in_single_precision(sm):
    for row in estimated_rows(sm):
        if isinstance(row.config, PotrfPanel) and row.config.width:
            tried = {getattr(config, "fp16_updates", False) for config in row.candidates()}
            assert tried == {False, row.dtype in ("float32", "complex64")}


def test_a_panel_wider_than_one_sum(unchecked, monkeypatch):
    monkeypatch.setattr(gemm, "_FP16_RUN", 64)
    a = families.make(uniform, 200, "float32")
    with panels_of(unchecked, "float32", 128):
        assert gates.cholesky(a, lower_factor(unchecked, a)) <= 1


@SINGLE
def test_scaling_rows_by_powers_of_two_changes_no_digit(unchecked, dtype):
    a = families.make(families.low_rank, 140, dtype)
    scale = 2 ** np.random.default_rng(0).integers(-30, 30, (140, 1)).astype("float32")
    with panels_of(unchecked, dtype, 64):
        plain, scaled = lower_factor(unchecked, np.stack([a, scale * a * scale.T]))
    assert np.array_equal(scale * plain, scaled)


@SINGLE
def test_in_place_in_any_layout(unchecked, dtype):
    a = families.easy((2,), 132, dtype)
    with panels_of(unchecked, dtype, 64):
        for layout in LAYOUTS:
            stored = put(unchecked, families.only_triangle(a, False), layout)
            cholsolve.cholesky(stored, out=stored)
            assert not np.triu(get(stored), 1).any(), layout
            assert gates.cholesky(a, get(stored)) <= 1, layout


@pytest.mark.parametrize("first", [0, 1])
def test_terms_and_scales_last_whichever_stream_runs_first(device, first):
    a = families.make(families.row_scaled, 270, "float32")
    with panels_of(device, "float32", 64), stream_first(device, first):
        assert gates.cholesky(a, lower_factor(device, a)) <= 1
