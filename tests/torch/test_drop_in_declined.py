"""Under `cholsolve.torch.enable`: failed matrices, and the calls that are left to PyTorch."""

import warnings

import pytest

from tests.support.drop_in import (
    CALLS,
    OLDER_SPELLINGS,
    assert_near,
    assert_same,
    both,
    listed,
    older,
    operands,
    pivots,
)
from tests.support.tensors import DEVICE, torch

pytestmark = OLDER_SPELLINGS
linalg = torch.linalg


def failing():
    a = operands()[0]
    a[1, 1], a[1, :, 1] = 0, 0
    return a


@pytest.mark.parametrize("name", ["cholesky_ex", "inv_ex", "lu_factor_ex", "solve_ex"])
def test_a_failed_matrix_has_pytorchs_info_and_spares_the_rest(name):
    arguments = [failing()] * (1 + (name == "solve_ex"))
    found, expected, plans = both(lambda: getattr(linalg, name)(*arguments))
    assert plans > 0
    assert found.info.tolist() == expected.info.tolist() == [0, 2]
    assert_near(found[0][0], expected[0][0])
    if name == "lu_factor_ex":
        assert_near(found, expected)
    elif name != "cholesky_ex":  # Whose failed factor is finite, as PyTorch's is.
        assert found[0][1].isnan().any()


def outcome(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = [x.tolist() for x in listed(call(*arguments))]
        except (RuntimeError, IndexError, TypeError) as error:
            result = type(error), str(error).splitlines()[0]
    # PyTorch gives some others only once.
    return str(result), [str(w.message) for w in caught if "was resized" in str(w.message)]


@pytest.mark.parametrize(
    "call",
    [
        linalg.cholesky,
        *older("cholesky"),
        linalg.inv,
        linalg.lu_factor,
        lambda a: linalg.solve(a, a),
        lambda a: linalg.cholesky_ex(a, check_errors=True),
        lambda a: linalg.inv_ex(a, check_errors=True),
        lambda a: linalg.lu_factor_ex(a, check_errors=True),
        lambda a: linalg.eig(a * torch.nan),
    ],
)
def test_a_failed_matrix_raises_pytorchs_error(call):
    found, expected, plans = both(lambda: outcome(call, failing()))
    assert plans > 0
    assert found == expected
    assert "Error" in found[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda a: linalg.eigh(a * torch.nan),
        lambda a: linalg.svd(a * torch.nan),
        lambda a: linalg.svdvals(a * torch.nan),
        lambda a: linalg.lstsq(a * torch.nan, a, driver="gels"),
        lambda a: linalg.lstsq(a, a, driver="gels"),
        lambda a: linalg.lstsq(a[:, :2], a[:, :2], driver="gels"),
    ],
)
def test_whether_other_failures_raise_is_up_to_pytorch(call):
    found, expected, plans = both(lambda: outcome(call, failing()))
    assert (found, plans) == (expected, 1)


LEFT_TO_PYTORCH = {
    "LU of a rectangle": lambda a: linalg.lu_factor(a[:, :2]),
    "LU with no pivots": lambda a: linalg.lu_factor(a, pivot=False),
    "a product": lambda a: a @ a,
    "no reflectors": lambda a: linalg.householder_product(a, a[:, 0, :0]),
    "no columns": lambda a: linalg.solve_triangular(a, a[..., :0], upper=True),
    "too few rows": lambda a: linalg.solve_triangular(a, a[:, :2], upper=True),
    "too few columns": lambda a: linalg.solve_triangular(a, a[..., :2], upper=True, left=False),
    "a vector": lambda a: torch.triangular_solve(a[0, 0], a),
    "batches that differ": lambda a: torch.triangular_solve(a.repeat(2, 1, 1), a),
    "two dtypes": lambda a: torch.cholesky_solve(a, a.to(torch.complex64)),
    "two devices": lambda a: linalg.solve_triangular(a, a.cpu().real, upper=True),
    "long pivots": lambda a: linalg.lu_solve(a, pivots(a, dtype=torch.int64), a),
    "too few pivots": lambda a: linalg.lu_solve(a, pivots(a)[0], a),
    "a wide h": lambda a: linalg.householder_product(a[:, :2], a[:, 0, :2]),
    "a long tau": lambda a: linalg.householder_product(a[..., :2], a[:, 0]),
    "one tau for a batch": lambda a: linalg.householder_product(a, a[0, 0]),
    "a mode": lambda a: linalg.qr(a, "raw"),
    "a triangle": lambda a: linalg.eigh(a, "lower"),
    "a driver of the SVD": lambda a: linalg.svd(a, driver="gesvd"),
    "a driver of lstsq": lambda a: linalg.lstsq(a, a, driver="qr"),
    "a cut-off of 0": lambda a: linalg.lstsq(a, a, 0, driver="gelsd"),
    "one rank for a batch": lambda a: linalg.lstsq(a[:1], a, driver="gelsd"),
    "too few observations": lambda a: linalg.lstsq(a, a[:, :2]),
    "one vector for a batch": lambda a: linalg.lstsq(a, a[0, 0]),
    "designs that differ": lambda a: linalg.lstsq(a, a.repeat(2, 1, 1), driver="gels"),
}
if DEVICE == "cpu":  # On a GPU PyTorch does not look at these.
    LEFT_TO_PYTORCH["a pivot too low"] = lambda a: linalg.lu_solve(a, pivots(a, 0), a)
    LEFT_TO_PYTORCH["a pivot too high"] = lambda a: linalg.lu_solve(a, pivots(a, 4), a)
    LEFT_TO_PYTORCH["a singular factor"] = lambda a: torch.cholesky_inverse(0 * a)


@pytest.mark.parametrize("name", LEFT_TO_PYTORCH)
def test_what_is_left_to_pytorch(name):
    found, expected, plans = both(lambda: outcome(LEFT_TO_PYTORCH[name], operands()[0]))
    assert (found, plans) == (expected, 0)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a.real.half(),
        lambda a: a.real.bfloat16(),
        lambda a: a.real.int(),
        lambda a: a[:0],
        lambda a: a[:, :0, :0],
        lambda a: a[0, 0],
        lambda a: a[0, 0, 0],
        lambda a: a[:, :2],
    ],
    ids=["half", "bfloat16", "int", "no matrices", "order 0", "vector", "number", "rectangle"],
)
def test_other_dtypes_and_shapes_are_left_to_pytorch(spoil):
    a = spoil(operands()[0])
    calls = [
        *(linalg.cholesky, *older("cholesky"), torch.cholesky_inverse, linalg.inv, linalg.det),
        *(linalg.lu_factor, linalg.eigh, linalg.eigvalsh, linalg.eig, linalg.eigvals),
        *(lambda a, f=f: f(a, a) for f in (torch.cholesky_solve, torch.triangular_solve)),
        lambda a: linalg.solve_triangular(a, a, upper=True),
        lambda a: linalg.lu_solve(a, pivots(a), a),
        lambda a: linalg.householder_product(a, a.sum(-1)),
        *(linalg.qr, torch.geqrf, linalg.svd, lambda a: linalg.lstsq(a, a))
        * (a.shape != (2, 2, 3)),
    ]
    found, expected, plans = both(lambda: [outcome(call, a) for call in calls])
    assert found == expected
    assert plans == 0


@pytest.mark.parametrize("family", ["eigh", "eig"])
def test_an_order_that_we_would_hand_off_is_left_to_pytorch(family, monkeypatch, hand_off_above):
    a = operands()[0]
    for largest in 3, 2:
        hand_off_above(largest, family)
        monkeypatch.setattr("cholsolve.vendor.hand_off.hand_off", None)
        found, expected, plans = both(lambda: getattr(linalg, family)(a))
        assert_same(family, found, expected)
        assert plans == (largest == 3)


@pytest.mark.parametrize("name", ["linalg.svd", "pinv", "lstsq of least norm", "lstsq"])
def test_an_svd_that_we_would_hand_off_is_left_to_pytorch(name, hand_off_above):
    """The QR of `gels`, which is the only driver on a GPU, is ours at any size."""
    by_qr = name == "lstsq" or ("lstsq" in name and DEVICE == "cuda")
    for largest in 2, 1:
        hand_off_above(largest, "svd")
        found, expected, plans = both(lambda: CALLS[name](*operands()))
        assert_same(name, found, expected)
        assert plans == (largest == 2 or by_qr)


@pytest.mark.parametrize("name", ["linalg.svd", "pinv", "lstsq of least norm"])
@pytest.mark.parametrize("svd_route", ["qdwh"], indirect=True)
def test_an_svd_past_jacobis_orders_is_ours(name, svd_route):
    found, expected, plans = both(lambda: CALLS[name](*operands(torch.float64)))
    assert_same(name, found, expected)
    assert plans == 1


@pytest.mark.skipif("polar" not in CALLS, reason="needs PyTorch 2.14")
def test_a_wide_polar_and_the_root_of_an_indefinite_matrix_are_left_to_pytorch():
    a, b = operands()
    found, expected, _ = both(lambda: linalg.matrix_sqrth(a - 12 * torch.eye(3).to(a)))
    assert torch.equal(found, expected)
    for bad in b[:, :2], b * torch.nan:
        found, expected, _ = both(lambda: outcome(linalg.polar, bad))  # noqa: B023
        assert found == expected


@pytest.mark.parametrize(
    "out",
    [
        lambda a: a.new_zeros(5),
        lambda a: a.new_zeros(a.shape, dtype=torch.complex64),
        lambda a: a.new_zeros(a.shape, dtype=torch.int32),
        lambda a: a.new_zeros(1).expand(a.shape),
    ],
    ids=["shape", "precision", "kind", "overlap"],
)
@pytest.mark.parametrize("function", [linalg.inv, torch.cholesky_inverse])
def test_an_out_that_does_not_fit_gets_pytorchs_warning_or_error(function, out):
    a = torch.eye(3, dtype=torch.complex128, device=DEVICE).expand(2, 3, 3)
    found, expected, _ = both(lambda: outcome(lambda: function(a, out=out(a)).abs()))
    assert found == expected
