"""gemm just past a whole number of tiles or stages."""

import itertools

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.measure.request import Request
from cholsolve.tuning.active import as_in_batch
from tests.support.devices import get, put

MANY = 2**16


def kernels(batch, m, n, k):
    request = Request("gemm", ((batch, m, k), (batch, k, n)), "float32", {})
    return [launch.kernel.name for launch in request.plan(Emulator(90)).launches()]


@pytest.mark.parametrize(
    ("shape", "edges"),
    [
        ((MANY, 33, 33, 33), 2),
        ((MANY, 66, 64, 9), 1),
        ((MANY, 128, 132, 128), 1),
        ((16, 65, 65, 65), 0),  # Too few to fill a card.
        ((MANY, 97, 97, 97), 0),  # No tile would be saved.
        ((MANY, 72, 72, 72), 0),
        ((MANY, 65, 65, 2000), 0),
        ((1, 4097, 4097, 64), 0),
    ],
)
def test_only_thin_edges_of_large_batches_are_launched_apart(shape, edges):
    assert kernels(*shape) == ["gemm"] + ["gemm_thread"] * edges


@pytest.mark.parametrize(
    ("m", "n", "layout"), [(33, 34, "C"), (66, 65, "F"), (7, 65, "reversed"), (33, 20, "F")]
)
def test_edges_get_alpha_and_beta_once(device, dtype, m, n, layout):
    a, b, c = (normal(np, (2, *s), dtype, seed=i) for i, s in enumerate([(m, 70), (70, n), (m, n)]))
    out = put(device, c, layout)
    with as_in_batch(device.sm, MANY), device.counting() as launches:
        cholsolve.gemm(put(device, a), put(device, b), alpha=2, beta=-1, out=out)
    assert len(launches) == 1 + (m > 32) + (n > 32)
    assert gates.gemm(2 * a, b, get(out), -c) <= 1


def test_a_matrix_with_edges_does_not_depend_on_its_neighbours(device, dtype):
    a, b = normal(np, (2, 3, 33, 33), dtype)
    a[0], b[2] = np.nan, np.inf
    with as_in_batch(device.sm, MANY):
        among, alone = (
            get(cholsolve.gemm(put(device, x), put(device, y))) for x, y in [(a, b), (a[1], b[1])]
        )
    assert np.array_equal(among[1], alone)
    assert np.isnan(among[0]).all()


def test_an_edge_sums_many_positive_terms_accurately(unchecked):
    a, b = (np.abs(normal(np, s, "float32")) for s in ((33, 1024), (1024, 32)))
    with as_in_batch(unchecked.sm, MANY):
        edge = get(cholsolve.gemm(put(unchecked, a), put(unchecked, b)))[-1]
    assert np.abs(edge / (gates.wide(a[-1]) @ b) - 1).max() <= 2 * np.finfo("float32").eps


@pytest.mark.parametrize("k", [1, 2, 33, 34, 35, 513])  # Blocks share the last.
def test_the_few_columns_past_the_last_stage(device, dtype, k):
    a, b, c = (normal(np, s, dtype, seed=i) for i, s in enumerate([(37, k), (k, 19), (37, 19)]))
    for trans_a, trans_b in itertools.product("NC", repeat=2):
        stored = (x if t == "N" else adjoint(x) for x, t in [(a, trans_a), (b, trans_b)])
        operands, out = [put(device, x, "C") for x in stored], put(device, c, "C")
        cholsolve.gemm(*operands, trans_a=trans_a, trans_b=trans_b, alpha=2, beta=-1, out=out)
        assert gates.gemm(2 * a, b, get(out), -c) <= 1
