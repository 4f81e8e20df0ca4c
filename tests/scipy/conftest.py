import numpy as np
import pytest


@pytest.fixture
def xp():
    """tests/cupy/test_scipy.py runs the same tests with CuPy."""
    return np


@pytest.fixture(params=["float64", "complex64"])
def dtype(request):
    return request.param
