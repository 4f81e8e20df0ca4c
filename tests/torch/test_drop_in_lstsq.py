"""Least squares under `cholsolve.torch.enable`."""

import numpy as np
import pytest

from cholsolve.measure.inputs import normal
from tests.support.drop_in import assert_near, both, enabled
from tests.support.tensors import tensor, torch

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
