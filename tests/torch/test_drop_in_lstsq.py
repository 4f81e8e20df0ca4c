"""Least squares under `cholsolve.torch.enable`."""

import numpy as np
import pytest

from cholsolve.measure.inputs import normal
from tests.support.designs import YEARS
from tests.support.drop_in import assert_near, both, enabled
from tests.support.tensors import DEVICE, cholsolve, tensor, torch

linalg = torch.linalg


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("small", [1e-6, 1e-20])
def test_wide_gels_loses_no_digits_to_a_small_row(dtype, small):
    a, b = normal(np, (3, 3, 6), dtype), normal(np, (3, 3, 2), dtype, seed=1)
    scales = np.where(np.eye(3), small, 1).astype("float32")[..., None]
    found, expected, plans = both(
        lambda: linalg.lstsq(tensor(a * scales), tensor(b * scales), driver="gels")
    )
    assert plans > 0
    assert_near(found.solution, tensor(np.linalg.pinv(a) @ b), 2e-6)
    assert_near(found, expected, 2e-6)


def test_wide_gels_of_rows_whose_norms_overflow():
    a, b = tensor(np.full((1, 4), 3e38, "float32")), tensor(np.float32([[3e38]]))
    with enabled():
        assert_near(linalg.lstsq(a, b, driver="gels").solution, torch.full_like(a.mT, 0.25), 1e-6)


def test_pytorchs_cut_offs_stay_where_ours_ignore_units():
    a, b = tensor(np.float32([YEARS**0, YEARS]).T), tensor(np.float32(3 * YEARS - 5990))
    found, expected, _ = both(lambda: linalg.pinv(a))
    assert_near(found, expected, 1e-6)
    if DEVICE == "cpu":
        found, expected, _ = both(lambda: linalg.lstsq(a, b, driver="gelsd"))
        assert found.rank == expected.rank == 1
    line = tensor(np.float32([-5990, 3]))
    for x in a, a.clone().requires_grad_():
        torch.testing.assert_close(cholsolve.torch.lstsq(x, b).x, line, rtol=1e-4, atol=0)
        torch.testing.assert_close(cholsolve.torch.pinv(x) @ b, line, rtol=1e-4, atol=0)
