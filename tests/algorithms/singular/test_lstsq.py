"""`lstsq`, `pinv` and `matrix_rank` against LAPACK's gelsd."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.errors import wide
from cholsolve.measure.inputs import adjoint, normal
from tests.support.devices import get, put
from tests.support.families import only_triangle
from tests.support.singular import hard_matrices, of_rank, planted, shapes

CUT_OFF = 1e-4
each_shape = shapes(
    quick=[(4, 4), (8, 3), (3, 8), (40, 4)],
    single=[(20, 13), (4, 40), (35, 33)],
    slow=[(4, 40)],
)
each_route = pytest.mark.parametrize("svd_route", ["jacobi", "gram", "hand-off"], indirect=True)


def assert_residuals(a, b, x, residuals):
    expected = (abs(wide(b) - wide(a) @ x) ** 2).sum(axis=-2)
    error = 100 * np.finfo(x.dtype).eps * (abs(wide(b)) ** 2).sum(axis=-2).max()
    assert_allclose(residuals, expected, rtol=0, atol=error)


@each_shape
def test_every_rank(device, dtype, m, n):
    assert_every_rank(device, dtype, m, n)


@pytest.mark.parametrize(
    ("svd_route", "dtype", "m", "n"),
    [
        ("gram", "float32", 10, 9),
        ("qdwh", "float64", 5, 12),
        ("hand-off", "complex64", 9, 9),
        pytest.param("qdwh", "complex64", 12, 5, marks=pytest.mark.slow),
        pytest.param("qdwh", "complex128", 9, 10, marks=pytest.mark.slow),
    ],
    indirect=["svd_route"],
)
def test_every_rank_through_eigh(device, svd_route, dtype, m, n):
    assert_every_rank(device, dtype, m, n)


def assert_every_rank(device, dtype, m, n):
    k = min(m, n)
    ranks = [0, 1, k - 1, k]
    a = np.stack([of_rank(m, n, rank, dtype) for rank in ranks])
    b, stored = normal(np, (m, 2), dtype, seed=5), put(device, a)
    x, residuals, found, s = map(get, cholsolve.lstsq(stored, put(device, b)))
    inverse = get(cholsolve.pinv(stored))
    assert found.tolist() == get(cholsolve.matrix_rank(stored)).tolist() == ranks
    assert gates.svdvals(a, s) <= 1
    assert_residuals(a, b, x, residuals)
    for at, rank in enumerate(ranks):
        assert gates.lstsq(a[at], b, x[at], rank, CUT_OFF) <= 1
        assert gates.lstsq(a[at], np.eye(m, dtype=dtype), inverse[at], rank, CUT_OFF) <= 1


@shapes(quick=[(4, 4), (8, 3), (40, 4)], single=[(70, 35)], slow=[(200, 130)])
def test_by_qr(unchecked, ranges, dtype, m, n):
    a = np.stack([of_rank(m, n, n, dtype, seed) for seed in range(2)])
    b = normal(np, (2, m, 3), dtype, seed=5)
    x, residuals, rank, s = map(
        get, cholsolve.lstsq(*(put(unchecked, y) for y in (a, b)), method="qr")
    )
    assert (rank.tolist(), s.shape) == ([n, n], (2, 0))
    assert gates.lstsq(a, b, x, n, CUT_OFF) <= 1
    assert_residuals(a, b, x, residuals)
    assert not [name for name in ranges if name.endswith(("form Q", "hand-off"))]


@pytest.mark.parametrize(("m", "n"), [(7, 5), (5, 7), (40, 4)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("svd_route", ["jacobi", "gram"], indirect=True)
def test_entries_near_overflow_and_underflow(svd_route, dtype, m, n):
    matrices, k = hard_matrices(m, n, dtype), min(m, n)
    for a in matrices["near overflow"], matrices["near underflow"]:
        b = a[:, :2] / 2 + a[:, 1:3] / 2
        for method in ("svd", "qr") if m >= n else ("svd",):
            x, _, rank, _ = cholsolve.lstsq(a, b, method=method)
            assert rank == k
            assert gates.lstsq(a, b, x, k, 1e-6) <= 1


def test_a_largest_singular_value_that_overflows_leaves_the_rank_right():
    a = np.full((4, 4), 3e38, "float32")
    x, _, rank, s = cholsolve.lstsq(a, a[0])
    assert (rank, cholsolve.matrix_rank(a), s[0]) == (1, 1, np.inf)
    assert_allclose(x, 0.25, rtol=1e-6)


@pytest.mark.parametrize("method", ["svd", "qr"])
def test_a_tall_design_in_single_precision_keeps_its_columns(unchecked, method):
    noise = normal(np, (2, 30000), "float32")
    a = np.stack([np.ones_like(noise[0]), 100 + noise[0]], axis=1)
    b = a @ np.float32([3, 2]) + noise[1] / 100
    found = cholsolve.lstsq(put(unchecked, a), put(unchecked, b), method=method)
    x, residuals, *_ = np.linalg.lstsq(wide(a), wide(b))
    assert get(found.rank) == 2
    assert_allclose(get(found.x), x, rtol=2e-3)
    assert_allclose(get(found.residuals), residuals, rtol=1e-2)


def test_the_cut_offs():
    a = np.diag([8.0, 2, 1])
    for rank, relative in (3, 0.1), (2, 0.125), (1, 0.3):
        expected = np.linalg.pinv(a, relative)
        assert_allclose(cholsolve.pinv(a, relative), expected)
        assert_allclose(cholsolve.pinv(a, rtol=relative), expected)
        assert_allclose(cholsolve.lstsq(a, np.eye(3), relative).x, expected)
        assert cholsolve.matrix_rank(a, rtol=relative) == rank
        assert cholsolve.matrix_rank(a, 8 * relative) == rank


@each_route
def test_a_cut_off_for_each_matrix(device, svd_route):
    a = np.stack([np.diag([8, 2, 1]).astype("complex64")] * 2)[:, None]
    relative = np.array([0.1, 0.125, 0.3])
    assert_allclose(cholsolve.pinv(a, relative), np.linalg.pinv(a.repeat(3, 1), relative))
    assert cholsolve.matrix_rank(a, rtol=relative.tolist()).tolist() == [[3, 2, 1]] * 2
    stored = put(device, a[:, 0])
    for sizes, ranks in ([1, 2], [2, 1]), ([0, -1], [3, 3]), (np.float32(1.5), [2, 2]):
        assert get(cholsolve.matrix_rank(stored, put(device, sizes))).tolist() == ranks
    assert cholsolve.matrix_rank(a[0, 0], [np.inf, np.nan], check=False).tolist() == [0, -1]


@pytest.mark.parametrize(("m", "n"), [(4, 3), (2100, 3)])
def test_right_hand_sides_of_very_different_sizes(unchecked, m, n):
    a, scales = of_rank(m, n, n, "float32"), np.float32([2.0**100, 1, 2.0**-100])
    b = normal(np, (m, 1), "float32")
    x, residuals, *_ = map(get, cholsolve.lstsq(put(unchecked, a), put(unchecked, b * scales)))
    assert_allclose(x / scales, x[:, [1, 1, 1]], atol=1e-5)
    assert_residuals(a, b, x[:, 1:2], residuals[1:2])


@pytest.mark.parametrize(
    ("svd_route", "m", "n", "dtype", "small"),
    [
        *(("jacobi", 3, n, "float32", 1e-5) for n in (4, 8, 40)),
        ("jacobi", 3, 8, "complex128", 1e-12),
        ("qdwh", 12, 20, "float64", 1e-11),
        ("qdwh", 12, 13, "float64", 1e-11),
        ("qdwh", 12, 20, "float32", 2e-4),
    ],
    indirect=["svd_route"],
)
def test_a_wide_system_loses_no_digits_to_a_small_row(svd_route, m, n, dtype, small):
    a, b = normal(np, (3, m, n), dtype), normal(np, (3, m, 1), dtype, seed=1)
    scales = np.where(np.eye(3, m), small, 1).astype(a.real.dtype)[..., None]
    x, expected = cholsolve.lstsq(a * scales, b * scales).x, np.linalg.pinv(wide(a)) @ b
    assert_allclose(x, expected, atol=100 * np.finfo(dtype).eps * abs(expected).max(), rtol=0)


def test_the_default_cut_offs():
    eps = np.finfo("float32").eps
    a = np.stack([planted(300, 2, [1, small * eps], "float32") for small in (50, 200, 400)])
    assert cholsolve.lstsq(a, a[0]).rank.tolist() == [1, 2, 2]
    assert (abs(cholsolve.pinv(a)).max(axis=(1, 2)) > 1).tolist() == [False, True, True]
    assert cholsolve.matrix_rank(a).tolist() == [1, 1, 2]  # NumPy's.
    for rcond in -1, 0, 1, 2:
        assert cholsolve.lstsq(np.diag([1, 1.5e-16, 1e-16]), [1, 1, 1], rcond).rank == 2


def test_qr_refuses_what_lacks_full_rank():
    a = np.stack([np.eye(4, 3), np.ones((4, 3))])
    with pytest.raises(
        np.linalg.LinAlgError, match=r"index 1 .*column 2 is zero or depends.*1 of 2"
    ):
        cholsolve.lstsq(a, np.ones(4), method="qr")
    x, residuals, rank, _ = cholsolve.lstsq(a, np.ones(4), method="qr", check=False)
    assert_allclose(x, [[1] * 3, [np.nan] * 3])
    assert_allclose(residuals, [[1], [np.nan]])
    assert rank.tolist() == [3, -1]
    with pytest.raises(ValueError, match=r"\(3, 4\), but method='qr' needs at least as many rows"):
        cholsolve.lstsq(a[0].T, np.ones(3), method="qr")


def test_a_nan_in_b_stays_in_its_column():
    b = np.ones((n := 4, 3))
    b[0, 0], b[1, 1] = np.nan, np.inf
    x, residuals, rank, _ = cholsolve.lstsq(2 * np.eye(n), b)
    assert np.isfinite(x).all(axis=0).tolist() == np.isfinite(residuals).tolist() == [0, 0, 1]
    assert (rank, x[0, 2]) == (n, 0.5)


@each_route
def test_hermitian_reads_only_the_lower_triangle(svd_route):
    x = normal(np, (n := 4, 2), "complex128")
    a = (x * [1, -1]) @ adjoint(x)
    stored = only_triangle(a, upper=False)
    assert cholsolve.matrix_rank(stored, hermitian=True) == 2
    assert gates.lstsq(a, np.eye(n), cholsolve.pinv(stored, hermitian=True), 2, CUT_OFF) <= 1


@pytest.mark.parametrize("shape", [(9,), (9, 0), (3, 1, 9, 2)], ids=str)
@pytest.mark.parametrize("svd_route", ["hand-off"], indirect=True)
def test_the_hand_off_takes_every_shape_of_b(device, svd_route, shape):
    a, b = np.stack([2 * np.eye(9, 10), 4 * np.eye(9, 10)]), normal(np, shape, "float32")
    x, residuals, rank, s = map(get, cholsolve.lstsq(put(device, a), put(device, b, "strided")))
    assert_allclose(x, np.linalg.pinv(a) @ b, atol=1e-14, strict=True)
    assert residuals.shape == (*rank.shape, shape[-1] if len(shape) > 1 else 1)
    assert (rank == 9).all()
    assert_allclose(s / [[2], [4]], 1, rtol=1e-14)


def test_empty_matrices_and_vectors_are_as_in_numpy():
    for shape in (0, 3), (3, 0):
        a, b = np.ones(shape), np.ones((shape[0], 2))
        x, residuals, rank, _ = cholsolve.lstsq(a, b)
        assert_allclose(x, np.linalg.lstsq(a, b)[0], strict=True)
        assert (residuals.tolist(), rank, cholsolve.matrix_rank(a)) == ([shape[0]] * 2, 0, 0)
    assert [cholsolve.matrix_rank(x) for x in ([0, 1e-320], [0, 0])] == [1, 0]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("pinv", {"rcond": 0.1, "rtol": 0.1}, ValueError, "give rcond or rtol, not both"),
        ("matrix_rank", {"tol": 0.1, "rtol": 0.1}, ValueError, "give tol or rtol, not both"),
        ("pinv", {"rtol": np.nan}, ValueError, "rtol must not be NaN"),
        ("matrix_rank", {"tol": 1j}, TypeError, "tol must be a real number"),
        ("matrix_rank", {"tol": [1j]}, TypeError, "tol has dtype complex128, but must be real"),
        ("pinv", {"rtol": ["1"]}, TypeError, "rtol has dtype"),
    ],
)
def test_bad_cut_offs_are_named(name, options, error, message):
    with pytest.raises(error, match=message):
        getattr(cholsolve, name)(np.eye(2), **options)


def test_the_gate_can_fail():
    a, b = of_rank(5, 3, 2, "float64"), np.ones((5, 1))
    x, null = np.linalg.lstsq(a, b)[0], np.linalg.svd(a).Vh[2:].T
    assert gates.lstsq(a, b, x, 2, CUT_OFF) <= 1
    assert gates.lstsq(a, b, x * (1 + 1e-10), 2, CUT_OFF) > 1
    assert gates.lstsq(a, b, x + 1e-10 * null, 2, CUT_OFF) > 1
