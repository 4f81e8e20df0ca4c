"""`cholesky_pivoted`, against LAPACK's pstrf."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint
from tests.support import families
from tests.support.devices import get, put


def of_rank(n, rank, dtype, seed=0):
    x = families.gaussian((n, rank), dtype, seed)
    return families.make(lambda *_: x @ adjoint(x), n, dtype)


def factored(device, a, **options):
    return [*map(get, cholsolve.cholesky_pivoted(put(device, a), **options))]


# By 8 lanes, by a warp and by a block.
@pytest.mark.parametrize("n", [1, 8, 9, 32, 33])
def test_every_family_and_mixed_ranks(device, dtype, n):
    ranks = [0, 1, n // 2]
    a = np.concatenate([[of_rank(n, rank, dtype) for rank in ranks], families.mixed(n, dtype)])
    factor, piv, rank = factored(device, families.only_triangle(a, upper=False))
    assert gates.cholesky_pivoted(a, factor, piv, rank) <= 1
    assert_array_equal(rank[:3], ranks)
    for at in range(4):  # In the other families rounding decides between near ties.
        assert_array_equal(piv[at], gates.pstrf(a[at])[1])


def test_several_blocks_to_a_matrix(device, dtype):
    a = np.stack([of_rank(260, 3, dtype), families.make(families.rbf, 260, dtype)])
    factor, piv, rank = factored(device, a, max_rank=6)
    assert (factor.shape, rank.tolist()) == ((2, 260, 6), [3, 6])
    assert_array_equal(piv[0], gates.pstrf(a[0])[1])
    assert gates.cholesky_pivoted(a, factor, piv, rank) <= 1


@pytest.mark.emulator
def test_any_card_and_order_of_blocks_gives_the_same_bits_in_as_many_launches():
    a = of_rank(257, 5, "float32")
    expected = factored(Emulator(resident_limit=1), a, max_rank=6)
    for seed, limit in enumerate([2, 3, 132]):
        device = Emulator(check=True, seed=seed, resident_limit=limit)
        with device.counting() as launches:
            for result, other in zip(factored(device, a, max_rank=6), expected, strict=True):
                assert_array_equal(result, other)
        assert [launch.binary.cooperative for launch in launches] == [False, True]


@pytest.mark.parametrize("n", [7, 20, 40, 256])
def test_ties_go_as_in_lapack(device, n):
    a = np.diag(np.random.default_rng(n).integers(1, 4, n) * (np.arange(n) % (n // 7) == 0))
    assert_array_equal(factored(device, a.astype("f"))[1], gates.pstrf(a.astype("f"))[1])


@pytest.mark.parametrize("n", [6, 40])
def test_upper_gives_the_adjoint_and_only_the_chosen_columns_are_read(device, n):
    a = of_rank(n, 4, "complex64")
    factor, piv, _ = factored(device, a, max_rank=2)
    read = np.eye(n, dtype=bool)
    read[piv[:2]] = read[:, piv[:2]] = True
    spoiled = families.only_triangle(np.where(read, a + 9j * np.eye(n, dtype="f"), np.nan), True)
    assert_array_equal(factored(device, spoiled, max_rank=2, upper=True)[0], adjoint(factor))


@pytest.mark.parametrize(("n", "rank", "count"), [(8, 3, 400), (20, 5, 40), (40, 8, 20)])
def test_pivots_made_of_rounding_errors_do_no_harm(unchecked, dtype, n, rank, count):
    parts = np.random.default_rng(n).integers(-3, 4, (2, count, n, rank))
    x = parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]
    factor, _, found = factored(unchecked, (a := x @ adjoint(x)).astype(dtype), tol=0)
    assert (found > rank).any()
    errors = np.linalg.norm(a - factor @ adjoint(factor), axis=(1, 2))
    assert (errors <= 10 * np.finfo(dtype).eps * np.linalg.norm(a, axis=(1, 2))).all()


def test_tol_is_absolute_and_max_rank_is_capped():
    a = np.diag([1.0, 9, 1e-30, 4])
    ranks = [cholsolve.cholesky_pivoted(a, tol=tol).rank for tol in (None, 0, np.array(1), np.inf)]
    assert ranks == [3, 4, 2, 0]
    shapes = [cholsolve.cholesky_pivoted(a, max_rank=r).factor.shape for r in (0, np.array(3), 9)]
    assert shapes == [(4, 0), (4, 3), (4, 4)]


@pytest.mark.parametrize("n", [4, 40, 256])
def test_mixed_failures(device, n):
    a = np.stack([np.diag(np.arange(n) < 2).astype("f")] * 8)
    a[1], a[2, -1, -1], a[3, 2, 2], a[4, -1, 0], a[5, 2, 1] = -a[1], np.nan, np.inf, np.inf, 0.1
    a[6, 3, 3], a[7, 3, 2] = -1e-4, np.nan  # Within the slack, and never read.
    with pytest.raises(cholsolve.NotPositiveDefiniteError, match="index 1 is not") as raised:
        factored(device, a, max_rank=2)
    assert raised.value.info.tolist() == [0, 1, 1, 1, 2, 3, 0, 0]
    factor, piv, rank = factored(device, a, max_rank=2, check=False)
    assert rank.tolist() == [2, -1, -1, -1, -1, -1, 2, 2]
    assert np.isnan(factor[1:6]).all()
    assert (piv[1:6] == -1).all()
    assert_array_equal(factor[[0, 6, 7]], [np.eye(n, 2)] * 3)


@pytest.mark.parametrize(
    "option", [{"max_rank": -1}, {"max_rank": 1.5}, {"tol": -1}, {"tol": np.nan}, {"tol": "1"}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        cholsolve.cholesky_pivoted(np.eye(2), **option)


def test_the_gate_can_fail():
    factor, piv, rank = gates.pstrf(a := of_rank(5, 3, "float64"))
    assert gates.cholesky_pivoted(a, factor, piv, np.array(rank)) <= 1
    assert gates.cholesky_pivoted(a, factor * (1 + 1e-13), piv, np.array(rank)) > 1
    assert gates.cholesky_pivoted(a, factor, piv[::-1], np.array(rank)) > 1
