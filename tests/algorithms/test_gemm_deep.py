"""gemm with a long K: split among blocks, and summed in runs within one."""

import itertools

import numpy as np
import pytest

import cholsolve
from cholsolve.algorithms import chunks
from cholsolve.algorithms.gemm import product
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.gemm import SplitToFill
from tests.support.devices import assign, get, put, using
from tests.support.paths import forcing, scratch_bytes


def plan_for(count, m, n, k, dtype="float32"):
    plan, dtype = Plan(3), np.dtype(dtype)
    shapes = (count, m, n), (count, m, k), (count, k, n)
    views = (dense(slot, dtype, shape) for slot, shape in enumerate(shapes))
    product(plan, default_table(90), *views, dtype.type(1), None)
    return plan


def kernels(plan):
    return [step.kernel.name for step in plan.steps if isinstance(step, Launch)]


def positive(shape, dtype, seed):
    values = normal(np, shape, dtype, seed)
    return abs(values.real) + 1j * abs(values.imag) if "complex" in dtype else abs(values)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 32, 32), (1, 500, 1), (7, 128, 128)])
@pytest.mark.parametrize("k", [1000, 2**20 + 1, 2**30])
def test_few_tiles_take_two_launches_and_bounded_scratch(dtype, shape, k):
    (count, m, n), plan = shape, plan_for(*shape, max(k, 8 * min(shape[1:])), dtype)
    assert kernels(plan) == ["gemm", "sum_parts"]
    larger = count * max(k, 8 * min(m, n)) * max(m, n) * np.dtype(dtype).itemsize
    assert sum(scratch_bytes(plan).values()) <= min(larger / 4, 17 * 2**20)


@pytest.mark.parametrize("shape", [(1, 4096, 4096), (1, 10**5, 1), (5000, 2, 2)])
def test_many_tiles_take_one_launch_and_no_scratch(shape):
    plan = plan_for(*shape, 2**20)
    assert (kernels(plan), scratch_bytes(plan)) == (["gemm"], {})


@pytest.mark.parametrize(("m", "n", "k"), [(3, 5, 512), (33, 35, 1001), (7, 2, 4737)])
def test_every_transpose_with_ragged_parts(device, dtype, m, n, k):
    a, b = normal(np, (m, k), dtype), normal(np, (k, n), dtype, seed=1)
    undo = {"N": lambda x: x, "T": np.transpose, "C": adjoint}
    for left, right in itertools.product("NC" if "complex" in dtype else "NT", repeat=2):
        stored = put(device, undo[left](a), "padded"), put(device, undo[right](b), "padded")
        assert gates.gemm(a, b, get(cholsolve.gemm(*stored, trans_a=left, trans_b=right))) <= 1


def test_parts_of_several_runs(device):
    a, b = positive((3, 20_001), "float32", 0), positive((20_001, 5), "float32", 1)
    with forcing(device, "float32", SplitToFill(1)):
        assert gates.gemm(a, b, get(cholsolve.gemm(put(device, a), put(device, b)))) <= 1


@pytest.mark.parametrize("k", [140_001, pytest.param(2**20, marks=pytest.mark.slow)])
def test_a_deep_product_with_a_vector(unchecked, dtype, k):
    a, x = positive((3, k), dtype, 0), positive((k,), dtype, 1)
    y = get(cholsolve.gemm(put(unchecked, a), put(unchecked, x)))
    assert gates.gemm(a, x[:, None], y[:, None]) <= 1


@pytest.mark.parametrize("layout", ["C", "F", "reversed", "misaligned"])
def test_alpha_beta_and_broadcasting(device, dtype, layout):
    a, b = normal(np, (2, 1, 3, 600), dtype), normal(np, (2, 600, 5), dtype, seed=1)
    c, tolerance = normal(np, (2, 2, 3, 5), dtype), 2000 * np.finfo(dtype).eps
    alpha, beta = (0.5j, 1 + 2j) if "complex" in dtype else (-3, 0.25)
    operands, out = (put(device, a, layout), put(device, b, layout)), put(device, c, layout)
    cholsolve.gemm(*operands, alpha=alpha, beta=beta, out=out)
    np.testing.assert_allclose(get(out), alpha * a @ b + beta * c, 0, tolerance)
    out = put(device, c * np.nan, layout)
    np.testing.assert_allclose(get(cholsolve.gemm(*operands, out=out)), a @ b, 0, tolerance)


@pytest.mark.parametrize("side", [32, 64])
def test_runs_within_a_block(device, dtype, side):
    a, b = positive((3, 8300), dtype, 0), positive((8300, 5), dtype, 1)
    sides = {"longest": 8300, "narrowest": side, "outputs": 1}
    config = default_table(device.sm).choose("gemm", np.dtype(dtype), **sides)
    out = put(device, np.full((3, 5), 4096, dtype))
    with forcing(device, dtype, config, SplitToFill(0)):
        operands = put(device, adjoint(a)), put(device, b)
        assert gates.gemm(a, b, get(cholsolve.gemm(*operands, trans_a="C"))) <= 1
        cholsolve.gemm(*operands, alpha=2, beta=3, trans_a="C", out=out)
    np.testing.assert_allclose(get(out), 2 * a @ b + 3 * 4096, 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [4, 40])
def test_inf_and_nan_cross_parts(device, n):
    a, b = np.ones((n, 800), "float32"), np.ones((800, n), "float32")
    a[0, 5], a[1, 5], a[1, 799], a[2, 400], b[5, 3] = np.inf, np.inf, -np.inf, np.nan, 0
    with np.errstate(invalid="ignore"):
        plain = (a[:, :, None] * b).sum(axis=1)
    np.testing.assert_array_equal(get(cholsolve.gemm(put(device, a), put(device, b))), plain)


def test_equal_matrices_give_equal_results_in_every_chunk(unchecked, monkeypatch):
    """The last chunk, of one matrix, would be split further if it were judged by itself."""
    monkeypatch.setattr(chunks, "CHUNK", 8)
    a = np.tile(normal(np, (3, 1300), "float32"), (9, 1, 1))
    with forcing(unchecked, "float32", SplitToFill(5)):
        c = get(cholsolve.gemm(put(unchecked, a), put(unchecked, a), trans_b="T"))
    assert (c == c[0]).all()


def test_a_graph_replays_the_same_bits(device):
    old, new = normal(np, (2, 900, 6), "float32")
    expected = get(cholsolve.gemm(put(device, new), put(device, new), trans_a="T"))
    stream = device.new_stream()
    with using(device, stream):
        x = put(device, old)
        stream.begin_capture()
        gram = cholsolve.gemm(x, x, trans_a="T")
        graph = stream.end_capture()
        assign(x, new)
        graph.launch(stream)
        assert np.array_equal(get(gram), expected)
