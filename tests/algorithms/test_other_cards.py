"""The tiles that only cards with little shared memory, or with slow FP64, get."""

import itertools

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from cholsolve.tuning.active import default_table
from tests.algorithms.test_cholesky import lower_factor
from tests.algorithms.test_trsm import check, factors
from tests.support import families
from tests.support.devices import get, put
from tests.support.paths import forcing

pytestmark = [pytest.mark.emulator, pytest.mark.slow]

# In float32 on sm_86 a task's own tile lies over its stages. The others have small tiles.
CASES = pytest.mark.parametrize(
    ("sm", "dtype"), [(86, "float32"), (86, "float64"), (86, "complex128"), (75, "float32")]
)


def panel_of(sm, dtype, batch=64):
    return default_table(sm).choose("potrf", np.dtype(dtype), n=512, batch=batch)


@CASES
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky(sm, dtype, upper):
    device, config = Emulator(sm, check=True), panel_of(sm, dtype)
    with forcing(device, dtype, config):
        a = families.mixed(3 * config.rows + (5 if upper else 12), dtype)
        assert gates.cholesky(a, lower_factor(device, a, upper)) <= 1


def test_few_matrices_get_smaller_tiles_where_fp64_is_slow():
    device, a = Emulator(86, check=True), families.mixed(133, "float64")[:4]
    with device.counting() as launches:
        assert gates.cholesky(a, lower_factor(device, a)) <= 1
    assert any("Tiling<16, 16" in launch.binary.kernel for launch in launches)


@CASES
def test_a_failing_matrix(sm, dtype):
    device, config = Emulator(sm, check=True), panel_of(sm, dtype)
    a, bad = families.easy((3,), 3 * config.rows, dtype), 2 * config.rows + 1
    a[1, bad, bad] = -1
    with forcing(device, dtype, config), pytest.raises(cholsolve.LinAlgError) as error:
        cholsolve.cholesky(put(device, a))
    assert error.value.info.tolist() == [0, bad + 1, 0]


@CASES
def test_triangular_solve(sm, dtype):
    device, lower = Emulator(sm, check=True), factors(132, dtype)
    for columns, upper in itertools.product((20, 68), (False, True)):
        check(device, lower, columns, upper)


@CASES
def test_product(sm, dtype):
    device, a = Emulator(sm, check=True), normal(np, (2, 76, 100), dtype)
    b = a.swapaxes(-1, -2)
    assert gates.gemm(a, b, get(cholsolve.gemm(put(device, a), put(device, b)))) <= 1
