"""cholsolve.scipy on CuPy arrays."""

import pytest

import cholsolve.scipy
from tests.scipy.test_against_scipy import (  # noqa: F401
    pytestmark,
    test_cholesky_and_triangular_solves,
    test_det_is_double_and_past_the_range_of_single,
    test_eig_has_real_vectors_only_for_a_real_spectrum,
    test_eigh,
    test_lu,
    test_qr,
    test_solve_and_inv_use_the_entries_that_the_structure_names,
    test_svd_and_least_squares,
    test_the_same_warnings,
)


@pytest.fixture
def xp(cupy):
    return cupy


@pytest.fixture
def dtype():
    return "complex64"


def test_a_gpu_array_of_another_library_is_refused(cupy):
    class Foreign:
        array = cupy.eye(2)
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    with pytest.raises(TypeError, match="a must be a NumPy or CuPy array"):
        cholsolve.scipy.cholesky(Foreign())
