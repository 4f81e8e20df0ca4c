"""One matrix as a Dask tile graph, run in this process."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from tests.support import families

da = pytest.importorskip("dask.array", reason="Dask is not installed")

import cholsolve.dask as lazy  # noqa: E402
from cholsolve.dask import tiles  # noqa: E402
from tests.support.lazy import compute, failure, never_computed, one_triangle  # noqa: E402

UNEVEN = ((5, 1, 0, 7, 3, 4), (9, 2, 9))  # Of order 20.
TILES = (5, 1, 7, 3, 4)


@pytest.fixture(autouse=True)
def shallow_updates(monkeypatch):
    """Small matrices then get chains of updates, of one tile and of several."""
    monkeypatch.setattr(tiles, "_SHALLOW", 7)


def raised(call):
    with pytest.raises(cholsolve.LinAlgError) as caught:
        call()
    return failure(caught.value)


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle_of_mismatched_chunks(dtype, upper):
    a = families.make(families.planted, 20, dtype)
    spoiled = families.only_triangle(a, upper)
    if "complex" in dtype:
        spoiled.imag[range(20), range(20)] = np.nan
    result = lazy.cholesky(one_triangle(spoiled, UNEVEN, upper), upper=upper)
    assert (result.chunks, result.dtype) == ((TILES, TILES), dtype)
    lower = adjoint(compute(result)) if upper else compute(result)
    assert_array_equal(np.triu(lower, 1), 0)
    assert gates.cholesky(a, lower) <= 1


@pytest.mark.parametrize("upper", [False, True])
def test_diagonal_tiles_of_several_strips(upper):
    a = families.make(families.shifted, 75, "complex128")
    chunked = one_triangle(families.only_triangle(a, upper), ((20, 55),) * 2, upper)
    factor = compute(lazy.cholesky(chunked, upper=upper))
    assert gates.cholesky(a, adjoint(factor) if upper else factor) <= 1


@pytest.mark.parametrize("family", families.FAMILIES, ids=lambda family: family.__name__)
def test_the_gates_in_single_precision(family):
    a, b = families.make(family, 40, "float32"), normal(np, (40, 2), "float32")
    b *= np.sqrt(a.diagonal())[:, None]
    factor = lazy.cholesky(da.from_array(a, 11))
    factor, x = compute(factor, lazy.cho_solve(factor, b))
    assert gates.cholesky(a, factor) <= 1
    assert gates.positive_solve(a, b, x) <= 1


def test_small_shares_of_many_tiles_are_not_rounded_away(monkeypatch):
    """Each of 24 tiles takes under half an ulp from the last tile's diagonal."""
    monkeypatch.undo()
    lower = np.eye(48)
    lower[24:, :24] = np.sqrt(0.45 * np.finfo("float32").eps)
    a = (lower @ lower.T).astype("float32")
    factor = compute(lazy.cholesky(da.from_array(a, ((1,) * 24 + (24,),) * 2)))
    assert gates.cholesky(a, factor) <= 1
    assert gates.acceptance(a, factor) <= 1


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("trans", ["N", "T", "C"])
@pytest.mark.parametrize("left", [False, True])
def test_every_triangular_solve(upper, trans, left):
    full = families.make(families.shifted, 20, "complex128") / 40
    b = normal(np, (20, 3), "complex128")
    for unit in False, True:
        a = np.triu(full) if upper else np.tril(full)
        a[range(20), range(20)] = 1 if unit else (1 + 1j) * full.diagonal()
        chunked = one_triangle(families.only_triangle(a, upper, unit), UNEVEN, upper)
        sides = da.from_array(b[:, 0], 6) if unit else da.from_array(b, (6, 2))
        options = {"upper": upper, "trans": trans, "unit_diagonal": unit, "left": left}
        x = compute(lazy.solve_triangular(chunked, sides if left else sides.T, **options))
        matrix = {"N": a, "T": a.T, "C": adjoint(a)}[trans]
        matrix, x = (matrix, x) if left else (matrix.T, x.T)
        x, lower = x.reshape(20, -1), (upper == (trans != "N")) == left
        assert gates.triangular_solve(matrix, b[:, : x.shape[1]], x, lower=lower) <= 1


@st.composite
def cuts(draw, n):
    ends = sorted(draw(st.lists(st.integers(0, n), max_size=3)))
    return tuple(np.diff([0, *ends, n]).tolist())


@settings(max_examples=20)
@given(st.data(), st.integers(1, 12), st.sampled_from([(), (2,), (2, 1)]), st.booleans())
def test_any_chunks_give_the_solution(data, n, batch, upper):
    a, b = families.make(families.shifted, n, "float64"), normal(np, (*batch, n, 3), "float64")
    a_chunks, b_chunks = (tuple(data.draw(cuts(n)) for n in x.shape) for x in (a, b))
    chunked = one_triangle(families.only_triangle(a, upper), a_chunks, upper)
    x = lazy.solve(chunked, da.from_array(b, b_chunks), assume_a="pos", upper=upper)
    assert gates.positive_solve(a, b, compute(x)) <= 1


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [("int64", "bool"), ("int16", "float32"), ("float32", "complex128"), ("complex64", "float64")],
)
def test_promotion_comes_before_any_arithmetic(of_a, of_b):
    a = (4 * np.eye(6) + np.eye(6, k=1) + np.eye(6, k=-1)).astype(of_a)
    b = np.ones((6, 1), of_b)
    chunked = da.from_array(a, 4)
    for name, options in (
        ("solve", {"assume_a": "pos"}),
        ("cho_solve", {}),
        ("solve_triangular", {"upper": True}),
    ):
        expected = getattr(cholsolve, name)(a, b, **options)
        x = compute(getattr(lazy, name)(chunked, b, **options))
        assert_allclose(x, expected, rtol=8 * np.finfo(expected.dtype).eps, strict=True)


def test_cho_logdet_reads_the_diagonal_and_survives_cancellation(dtype):
    entries = np.array([1e15, 3e14, 7e13, 1e-15, 1 / 3e14, 1.01 / 7e13], dtype)
    factor = np.where(np.eye(6, dtype=bool), entries, np.nan).astype(dtype)

    def guard(chunk, block_id):
        assert block_id[0] == block_id[1]
        return chunk

    logdet = compute(lazy.cho_logdet(da.from_array(factor, 3).map_blocks(guard, meta=factor)))
    assert logdet.dtype == np.finfo(dtype).dtype
    assert_allclose(logdet, 2 * np.log(abs(gates.wide(entries))).sum(), rtol=2e-7)
    assert compute(lazy.cho_logdet(da.from_array(np.diag([1.0, 0, 2]), 2))) == -np.inf


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(
    ("value", "i", "j"), [(-1, 0, 0), (0, 5, 5), (-1, 19, 19), (np.nan, 14, 2), (np.inf, 8, 4)]
)
def test_a_failure_names_the_first_pivot_of_the_whole(value, i, j, upper):
    a, b = families.make(families.shifted, 20, "float64"), np.ones((2, 20, 1))
    a[i, j] = a[j, i] = value
    a[19, 19] = -1
    chunked, pos = da.from_array(a, UNEVEN), {"assume_a": "pos", "upper": upper}
    found = raised(lambda: compute(lazy.cholesky(chunked, upper=upper)))
    assert found == raised(lambda: cholsolve.cholesky(a, upper=upper))
    assert f"pivot {i + 1} " in found[1]
    assert raised(lambda: compute(lazy.solve(chunked, b, **pos))) == raised(
        lambda: cholsolve.solve(a, b, **pos)
    )

    factor = lazy.cholesky(chunked, upper=upper, check=False)
    factor, logdet, x = compute(
        factor, lazy.cho_logdet(factor), lazy.solve(chunked, b, check=False, **pos)
    )
    assert_array_equal(np.isnan(factor.diagonal()), np.arange(20) >= i)
    assert np.isnan([logdet, *x.flat]).all()


@pytest.mark.parametrize("upper", [False, True])
def test_a_singular_triangle_names_its_first_zero(upper):
    a, b = np.ones((20, 20)), np.ones(20)
    a[8, 8] = a[17, 17] = 0
    chunked = da.from_array(a, UNEVEN)
    found = raised(lambda: compute(lazy.solve_triangular(chunked, b, upper=upper)[:1]))
    assert found == raised(lambda: cholsolve.solve_triangular(a, b, upper=upper))
    assert "pivot 9 " in found[1]
    assert np.isnan(compute(lazy.solve_triangular(chunked, b, upper=upper, check=False))).any()
    x = compute(lazy.solve_triangular(chunked, b, upper=upper, unit_diagonal=True))
    assert_allclose(x, scipy.linalg.solve_triangular(a, b, lower=not upper, unit_diagonal=True))


def test_a_third_of_n_cubed_flops(monkeypatch):
    """Counted from the shapes that the kernels are given."""
    n, flops = 512, []

    def gemm(a, b, out, **_):
        flops.append(2 * out.size * a.size // len(out))
        return out

    def solve_triangular(a, b, **_):
        flops.append(len(a) * b.size)
        return b

    def cholesky_ex(a, **_):
        flops.append(len(a) ** 3 / 3)
        return a, 0

    for stand_in in gemm, solve_triangular, cholesky_ex:
        monkeypatch.setattr(cholsolve, stand_in.__name__, stand_in)
    for upper in False, True:
        flops.clear()
        compute(lazy.cholesky(da.ones((n, n), chunks=64), upper=upper))
        assert 1 <= sum(flops) / (n**3 / 3) <= 1.05


@pytest.mark.parametrize(("tile", "most"), [(8192, 25_000), (16384, 7000)])
def test_the_graph_for_order_500_000_is_small(monkeypatch, tile, most):
    monkeypatch.undo()
    a = never_computed((500_000, 500_000), tile)
    factor = lazy.cholesky(a)
    assert len(factor.dask.layers[factor.name]) <= most
    x = lazy.cho_solve(a, never_computed((500_000, 1), tile))
    assert len(x.dask.layers[x.name]) <= a.npartitions


def test_the_other_triangle_takes_no_memory():
    corner = lazy.cholesky(never_computed((20_000, 20_000), 10_000)).blocks[0, 1]
    (tile,) = corner.persist(scheduler="sync").dask.values()
    assert (tile.shape, tile.strides, tile[0, 0]) == ((10_000, 10_000), (0, 0), 0)
