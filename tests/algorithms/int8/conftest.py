"""Any card from sm_80 on runs the INT8 kernels, so these tests give theirs the rows of an RTX."""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.gemm import GemmInt8
from cholsolve.tuning.table import Row
from cholsolve.tuning.trsm import Int8Columns


@pytest.fixture(params=["float64", "complex128"])
def dtype(request):
    return request.param


@pytest.fixture
def on_int8(device):
    """Holds from the smallest orders that have such a product."""
    if device.sm < 80:
        pytest.skip("this card has no INT8 product of the shape")
    rows, table = [], default_table(device.sm)
    for dtype in "float64", "complex128":
        panel = table.choose("potrf", np.dtype(dtype), n=8192, batch=1)
        rows += [
            *(Row(dtype, row.config, row.limits) for row in narrow_products(table, dtype)),
            Row(dtype, GemmInt8()),
            Row(dtype, Int8Columns(1)),
            Row(dtype, panel.but(width=128, int8_updates=True)),
        ]
    with preferring(device.sm, rows):
        yield


def narrow_products(table, dtype):
    rows = (row for row in table.rows if (row.operation, row.dtype) == ("gemm", dtype))
    return [row for row in rows if row.limits in ({"longest": 16}, {"narrowest": 32})]


@pytest.fixture
def emulator(device):
    """With no race checker, for tests that count instructions or change a kernel."""
    if not isinstance(device, Emulator):
        pytest.skip("needs the emulator")
    return Emulator(device.sm)


@pytest.fixture
def spoiled(emulator, kernel_folder):
    """`spoiled(file, old, new)` is an emulator whose kernels have that change."""

    def spoil(file, old, new):
        path = kernel_folder / "gemm" / file
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
        return Emulator(emulator.sm)

    return spoil
