"""Which calls go to INT8 on which cards, and the scratch that they take."""

import numpy as np
import pytest

import cholsolve
from cholsolve.algorithms.int8 import ROOM
from cholsolve.emulator.device import Emulator
from cholsolve.measure.config_gate import gate
from cholsolve.measure.request import Request
from cholsolve.measure.tuner import decides, requests_for
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.fit import require_fit
from cholsolve.tuning.table import Row
from cholsolve.tuning.trsm import Int8Columns
from tests.support.devices import alias, put
from tests.support.paths import scratch_bytes

pytestmark = pytest.mark.emulator

LARGE = [
    ("cholesky", [(1024, 1024)], {}),
    ("cholesky", [(64, 256, 256)], {}),
    ("gemm", [(512, 512), (512, 512)], {}),
    ("gemm", [(2**20, 128), (2**20, 128)], {"trans_a": "T"}),
    ("lu_factor", [(1024, 1024)], {}),
    ("solve_triangular", [(1024, 1024), (1024, 1024)], {"upper": True}),
    ("inv_triangular", [(1024, 1024)], {"upper": False}),
    ("cho_inverse", [(1024, 1024)], {}),
    ("qr", [(1024, 1024)], {}),
]
SMALL = [
    ("cholesky", [(512, 512)], {}),
    ("gemm", [(1000, 64, 64), (1000, 64, 64)], {}),
    ("gemm", [(4096, 32), (32, 4096)], {}),
    ("gemm", [(4096, 4096), (4096, 32)], {}),
    ("solve_triangular", [(4096, 4096), (4096, 64)], {"upper": False}),
]


def planned(sm, dtype, function, shapes, given):
    return Request(function, tuple(shapes), dtype, given).plan(Emulator(sm))


def uses_int8(*call):
    return any("int8" in kernel.name for kernel in planned(*call).kernels())


def has_int8(config, dtype):
    return any("int8" in kernel.name for kernel in config.instantiations(np.dtype(dtype)))


def int8_rows(sm):
    return [row for row in estimated_rows(sm) if has_int8(row.config, row.dtype)]


@pytest.mark.parametrize("sm", [86, 89, 120])
def test_large_calls_use_it_and_small_ones_do_not(sm, dtype):
    assert [call for call in LARGE if not uses_int8(sm, dtype, *call)] == []
    assert [call for call in SMALL if uses_int8(sm, dtype, *call)] == []


def test_no_other_card_or_dtype_has_it_even_as_a_candidate():
    found = {
        (sm, row.dtype)
        for sm in (75, 80, 86, 89, 90, 100, 103, 120)
        for row in estimated_rows(sm)
        if any(has_int8(config, row.dtype) for config in row.candidates())
    }
    assert found == {(sm, t) for sm in (86, 89, 120) for t in ("float64", "complex128")}


def test_tuning_can_leave_it(dtype):
    rows = [
        Row(row.dtype, next(c for c in row.candidates() if not has_int8(c, row.dtype)), row.limits)
        for row in int8_rows(89)
    ]
    for row in rows:
        require_fit(row, 89)
    with preferring(89, default_table(89).replacing(rows).rows):
        assert [call for call in LARGE if uses_int8(89, dtype, *call)] == []


def test_each_row_is_tuned_on_a_call_that_it_decides():
    device, table = Emulator(89), default_table(89)
    for row in int8_rows(89):
        assert row in requests_for(row)[0].plan(device).rows()
    row = next(row for row in table.rows if isinstance(row.config, Int8Columns))
    assert all(decides(device, table, row, call) for call in requests_for(row))


@pytest.mark.slow
def test_an_rtx_passes_the_trials_of_its_rows():
    for row in {(row.dtype, row.config.narrowed()): row for row in int8_rows(89)}.values():
        for trial in row.trials(row.config):
            assert gate(Emulator(89, check=True), row, row.config, trial) <= 1, row


def test_an_update_of_cholesky_slices_its_panel_once():
    launches = planned(89, "float64", "cholesky", [(2048, 2048)], {}).launches()
    names = [launch.kernel.name for launch in launches]
    assert names.count("slice_int8") == names.count("gemm_int8") > 0


def test_the_emulator_counts_its_work():
    a = put(Emulator(89), np.zeros(1))
    a = alias(a, (16_000, 16_000), a.dtype, 0, (0, 0))
    with pytest.raises(ValueError, match="hours"):
        cholsolve.gemm(a, a)


def scratch(dtype, function, *shapes):
    (only,) = planned(89, dtype, function, shapes, {}).plans
    return sum(scratch_bytes(only.plan).values())


@pytest.mark.parametrize("n", [513, 1024, 1025, 4097, 20_000])
def test_cholesky_takes_no_copy(dtype, n):
    size = n * n * np.dtype(dtype).itemsize
    assert scratch(dtype, "cholesky", (n, n)) < min(size / 2.5, 2.02 * ROOM)


@pytest.mark.parametrize(
    "shapes",
    [
        [(20_000, 20_000), (20_000, 20_000)],
        [(5000, 100, 2000), (2000, 100)],
        [(64, 2**20), (2**20, 64)],
        [(10**6, 100), (100, 100)],
    ],
)
def test_the_scratch_of_a_product_is_bounded(dtype, shapes):
    assert scratch(dtype, "gemm", *shapes) <= 1.02 * ROOM + 9 * 2**20
