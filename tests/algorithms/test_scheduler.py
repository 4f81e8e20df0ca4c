"""Plans: their chunks, streams, scratch, cache and profiler ranges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cholsolve
from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import CHUNK, chunks
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import Axis, View, dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.card import Card
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import DTYPES
from tests.support import families
from tests.support.devices import get, put
from tests.support.paths import (
    CHOLESKY_PATHS,
    cholesky_path,
    forcing,
    recorded_plans,
    scratch_bytes,
)
from tests.support.streams import stream_first

F4 = np.dtype("float32")


def launches(plan):
    return [step for step in plan.steps if isinstance(step, Launch)]


def plan_for(shape, dtype=F4, sm=90):
    plan, a = Plan(2), dense(0, np.dtype(dtype), shape)
    cholesky(plan, default_table(sm), a, a, dense(1, np.dtype("int32"), (*shape[:-2], 1, 1)))
    return plan


def offsets(view):
    grids = np.ix_(*(np.arange(extent) * stride for extent, stride in view.batch))
    return np.ravel(view.offset + sum(grids))


@given(
    st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 300, 70_000]), st.integers(-5, 5)), max_size=6
    ).filter(lambda axes: np.prod([float(extent) for extent, _ in axes]) < 10**6)
)
def test_chunks_cover_the_batch_once_and_in_order(axes):
    a = View(0, 0, F4, (*(Axis(n, 4 * stride) for n, stride in axes), Axis(1, 4), Axis(1, 4)))
    out = dense(1, F4, a.shape)
    parts = list(chunks(Plan(2), F4, [a], [out]))
    assert all(part.count <= CHUNK and len(part.batch) <= 4 for part, _ in parts)
    for whole, pieces in zip((a, out), zip(*parts, strict=True), strict=True):
        assert np.array_equal(np.concatenate([offsets(piece) for piece in pieces]), offsets(whole))


@pytest.mark.parametrize(("count", "chunk_count"), [(65_535, 1), (65_536, 1), (65_537, 2)])
def test_one_kernel_serves_every_chunk(count, chunk_count):
    steps = launches(plan_for((count, 20, 20)))
    assert len(steps) == chunk_count
    assert len({step.kernel for step in steps}) == 1


def test_offsets_of_a_batch_past_2_to_the_31_elements():
    last = launches(plan_for((2**21 + 1, 32, 32)))[-1]
    assert (last.arguments[0].offset, last.grid.matrices) == (4 * 2**31, 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(10**6, 4, 4), (10**5, 129, 129), (1, 4096, 4096), (1, 32768, 32768)]
)
def test_scratch_of_an_in_place_factorization(shape, dtype):
    allowed = max(2**20, 0.01 * np.prod(shape) * np.dtype(dtype).itemsize)
    assert sum(scratch_bytes(plan_for(shape, dtype)).values()) <= allowed


@pytest.mark.parametrize(
    ("dtype", "updates"),
    [
        ("float32", [(1, "split_fp16"), (1, "gemm_fp16"), (0, "gemm_fp16")]),
        ("float64", [(1, "gemm"), (0, "gemm")]),
    ],
)
def test_large_matrices_look_ahead_on_two_streams(dtype, updates):
    steps = [(s.stream, s.kernel.name) for s in launches(plan_for((8192, 8192), dtype))]
    assert steps[: 2 + len(updates)] == [(1, "clear"), (1, "potrf_panel"), *updates]
    width = default_table(90).choose("potrf", np.dtype(dtype), n=8192, batch=1).width
    assert steps.count((1, "potrf_panel")) == 8192 // width


def test_either_stream_may_run_first(device, monkeypatch):
    a, orders, factors = families.easy((), 200, "float64"), [], []
    for first in 0, 1:
        with (
            cholesky_path(device, "float64", "blocked"),
            stream_first(device, first),
            recorded_plans(monkeypatch) as plans,
        ):
            factors.append(cholsolve.cholesky(a))
        orders.append([step.stream for step in launches(plans[0])])
    assert orders[0] != orders[1]
    assert np.array_equal(*factors)


@pytest.mark.parametrize(
    ("sm", "engines"),
    [
        *((sm, {"fma", "fp64", "tf32", "guarded_tf32"}) for sm in (80, 90, 100)),
        (103, {"fma", "tf32", "guarded_tf32"}),
        *((sm, {"fma"}) for sm in (75, 86, 89, 120, 140)),
    ],
)
def test_engines_are_those_that_the_card_has(sm, engines):
    assert {getattr(row.config, "engine", "fma") for row in estimated_rows(sm)} == engines
    halved = {row.dtype for row in estimated_rows(sm) if getattr(row.config, "fp16_updates", False)}
    assert halved == ({"float32", "complex64"} if "tf32" in engines else set())


def test_an_unknown_card_gets_the_portable_rows():
    assert default_table(140).rows == tuple(estimated_rows(75))


def test_plans_are_reused_only_for_the_same_layouts_and_options(device, monkeypatch):
    a = families.easy((2,), 8, "float32")
    with forcing(device, "float32"), recorded_plans(monkeypatch) as plans:
        for alpha in 1, 2:
            result = cholsolve.gemm(put(device, a, "C"), put(device, a, "C"), alpha=alpha)
            np.testing.assert_allclose(get(result), alpha * a @ a, rtol=1e-5, atol=1e-3)
        assert len(plans) == 1
        cholsolve.gemm(put(device, a, "offset"), put(device, a, "C"))
        cholsolve.gemm(put(device, a, "C"), put(device, a, "C"), trans_a="T")
        assert len(plans) == 3


@pytest.mark.parametrize(("path", "n"), CHOLESKY_PATHS.items())
def test_the_paths_reach_their_kernels(device, monkeypatch, path, n):
    with cholesky_path(device, "float32", path), recorded_plans(monkeypatch) as plans:
        cholsolve.cholesky(np.eye(n, dtype="float32"))
    names = {step.kernel.name for step in launches(plans[0])} - {"clear", "gemm_thread"}
    updates = {"gemm"}
    if "fp16" in path and Card(device.sm, F4).engine == "tf32":
        updates = {"split_fp16", "gemm_fp16", "clear_mirror"}
    blocked = {"potrf_panel", *updates}
    assert names == (blocked if "blocked" in path else {f"potrf_{path.split()[0]}"})


def test_names_and_nesting_of_ranges(device, ranges):
    eye = np.eye(130)
    with cholesky_path(device, "float64", "blocked"):
        cholsolve.cholesky(eye)
    phases = ["panel", "look-ahead", "update"] * 2 + ["panel"]
    assert ranges == ["cholesky", "cholesky/factor", *(f"cholesky/factor/{p}" for p in phases)]

    ranges.clear()
    cholsolve.cholesky_ex(put(device, np.eye(2, dtype=int)))
    cholsolve.solve_triangular(eye, eye[0], upper=True)
    cholsolve.gemm(eye, eye[0])
    assert ranges == [
        *("cholesky_ex", "cholesky_ex/convert", "cholesky_ex/factor"),
        *("solve_triangular", "solve_triangular/check", "solve_triangular/solve"),
        *("gemm", "gemm/gemm"),
    ]


def test_an_interrupted_plan_closes_its_ranges_and_joins_its_streams(device, ranges, monkeypatch):
    calls, wait = [], device.wait

    def interrupted(stream, other):
        calls.append((stream, other))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return wait(stream, other)

    monkeypatch.setattr(device, "wait", interrupted)
    with cholesky_path(device, "float64", "blocked"), pytest.raises(KeyboardInterrupt):
        cholsolve.cholesky(np.eye(130))
    assert calls[-1] == calls[0][::-1]
    assert "cholesky/factor/panel" in ranges
