"""The paths of eigh that large orders take: forced at small ones, and then at their true sizes."""

import contextlib

import numpy as np
import pytest

import cholsolve
from cholsolve.algorithms import eigh as algorithm
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.runtime.plan import Launch
from cholsolve.tuning.eigh import (
    LARGEST_ORDER,
    Leaf,
    MergeStages,
    SharedEigenvalues,
    SytrdBlock,
    SytrdPeers,
)
from tests.algorithms.hermitian.test_eigh import check, kernels_of, plan_for, real_rows
from tests.support import families, spectra
from tests.support.devices import assign, get, put, using
from tests.support.paths import forcing, recorded_plans, scratch_bytes

ALONE, STAGES = SytrdBlock(LARGEST_ORDER, 8), MergeStages(LARGEST_ORDER, 128)


def peers(cols):
    return SytrdPeers(LARGEST_ORDER, 8, cols=cols)


@contextlib.contextmanager
def as_if_large(device, dtype, reduction, *others):
    with forcing(device, dtype, reduction), real_rows(device, dtype, STAGES, *others):
        yield


def in_float32_unless_slow(*dtypes):
    return [pytest.param(d, marks=[pytest.mark.slow] * (d != "float32")) for d in dtypes]


@pytest.mark.parametrize(
    "dtype", in_float32_unless_slow("float32", "float64", "complex64", "complex128")
)
def test_every_family(unchecked, dtype):
    with as_if_large(unchecked, dtype, peers(17)):
        check(unchecked, spectra.hermitian(35, dtype), "U")


@pytest.mark.parametrize(
    ("reduction", "n", "layout", "lanes"), [(peers(11), 37, "F", 8), (ALONE, 34, None, 1)], ids=str
)
def test_a_matrix_with_nan_fails_alone(device, dtype, reduction, n, layout, lanes):
    a = spectra.hermitian(n, dtype, [spectra.ones, spectra.indefinite])
    a[0, -1, 0] = np.nan
    with as_if_large(device, dtype, reduction, SharedEigenvalues(lanes * len(a) * n)):
        w, v = map(get, cholsolve.eigh(put(device, a, layout), check=False))
    assert np.isnan(w[0]).all()
    assert np.isnan(v[0]).all()
    assert gates.eigh(a[1], w[1], v[1]) <= 1


def test_a_failure_is_reported_by_the_last_merge(device):
    a = spectra.hermitian(65, "float32", [spectra.glued, spectra.ones])
    a[1, 40, 40] = np.inf
    with (
        as_if_large(device, "float32", peers(32), Leaf(8)),  # One merge has nothing to join.
        pytest.raises(np.linalg.LinAlgError, match=r"index 1 holds NaN.* 1 of 2"),
    ):
        cholsolve.eigh(put(device, a))


@pytest.mark.emulator
def test_more_peers_than_one_try_hears_from_in_any_order_of_blocks():
    """Their slices have 8 rows, so that some have none from the start."""
    a, found = spectra.hermitian(33, "float32", [spectra.indefinite]), []
    for seed in range(2):
        card = Emulator(check=True, seed=seed)
        with forcing(card, "float32", peers(3)):
            found.append(get(cholsolve.eigvalsh(put(card, a))))
    assert gates.eigvalsh(a, found[0]) <= 1
    assert np.array_equal(*found)


def test_columns_that_cross_several_bands_of_rows(device):
    a = spectra.hermitian(139, "complex128", [spectra.indefinite])
    with forcing(device, "complex128", peers(64)):
        assert gates.eigvalsh(a, get(cholsolve.eigvalsh(put(device, a)))) <= 1


@pytest.mark.slow
@pytest.mark.emulator
@pytest.mark.parametrize("resident_limit", [0, 40])
def test_a_card_whose_shared_memory_holds_one_vector(resident_limit):
    card = Emulator(75, check=True, resident_limit=resident_limit)
    a = spectra.hermitian(35, "complex128", [spectra.indefinite, spectra.graded])
    with forcing(card, "complex128", peers(11) if resident_limit else ALONE):
        assert gates.eigvalsh(a, get(cholsolve.eigvalsh(put(card, a)))) <= 1


def test_a_graph_is_replayed_on_new_values(unchecked):
    device = unchecked
    first, second = spectra.hermitian(35, "float32", [spectra.indefinite, spectra.repeated])
    a = put(device, first)
    with as_if_large(device, "float32", peers(11)), using(device, stream := device.new_stream()):
        expected = [[*map(get, cholsolve.eigh(put(device, x)))] for x in (first, second)]
        stream.begin_capture()
        results = cholsolve.eigh(a, check=False)
        graph = stream.end_capture()
        for values, wanted in zip((first, second), expected, strict=True):
            assign(a, values)
            graph.launch(stream)
            assert all(map(np.array_equal, map(get, results), wanted))


@pytest.mark.parametrize(
    ("batch", "n", "resident_limit", "kernel", "blocks"),
    [
        (1, 1024, 132, "sytrd_resident", 32),
        (1, 1024, 31, "sytrd_peers", 8),
        (60, 1024, 132, "sytrd_peers", 120),
        (60, 1024, 108, "sytrd_block", 60),
        (8, 2048, 132, "sytrd_peers", 128),
        (1, 2048, 132, "sytrd_peers", 16),
        (1, 2048, 0, "sytrd_block", 1),
        (100, 2048, 132, "sytrd_peers", 120),  # In five chunks.
    ],
)
def test_the_blocks_of_a_matrix_follow_the_batch(batch, n, resident_limit, kernel, blocks):
    plan = plan_for((batch, n, n), "float32", False, resident_limit)
    launches = [step for step in plan.steps if isinstance(step, Launch)]
    first = next(x for x in launches if "sytrd" in x.kernel.name)
    assert (first.kernel.name, first.grid.matrices) == (kernel, blocks)


@pytest.mark.parametrize(
    ("dtype", "batch", "n"),
    [("float32", 170, 1024), ("complex128", 10, 2047), ("float64", 700, 513)],
)
def test_the_scratch_of_a_large_batch_is_bounded(dtype, batch, n):
    plan = plan_for((batch, n, n), dtype)
    assert "merge_stages" in kernels_of(plan)
    assert 2**29 < sum(scratch_bytes(plan).values()) <= 2**30


@pytest.mark.parametrize("function", ["eigvalsh", "pencil", "sqrtmh"])
def test_every_chunk_has_its_own_results(unchecked, monkeypatch, function):
    a = families.easy((3,), 33, "float32")
    call = {
        "eigvalsh": cholsolve.eigvalsh,
        "pencil": lambda x: cholsolve.eigvalsh(x, b=put(unchecked, np.eye(33, dtype="float32"))),
        "sqrtmh": cholsolve.sqrtmh,
    }[function]
    whole = get(call(put(unchecked, a)))
    monkeypatch.setattr(algorithm, "_SMALL", 32)
    monkeypatch.setattr("cholsolve.algorithms.chunks.CHUNK_SCRATCH", 1)
    with forcing(unchecked, "float32"), recorded_plans(monkeypatch) as plans:
        np.testing.assert_allclose(get(call(put(unchecked, a))), whole, 0, 1e-5 * abs(whole).max())
    assert kernels_of(plans[0]).count("sytrd_resident") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "n", "family", "reduction"),
    [("float32", 547, spectra.indefinite, ALONE), ("float64", 515, spectra.geometric, peers(128))],
)
def test_true_sizes(unchecked, dtype, n, family, reduction):
    a = spectra.hermitian(n, dtype, [family])
    with forcing(unchecked, dtype, reduction):
        assert gates.eigh(a, *map(get, cholsolve.eigh(put(unchecked, a)))) <= 1


def test_the_largest_order(gpu, dtype):
    check(gpu, spectra.hermitian(LARGEST_ORDER, dtype, [spectra.indefinite, spectra.repeated]))
