"""Ways to steer a small LU into the kernels and the loops of a large one."""

from cholsolve.tuning.active import preferring
from cholsolve.tuning.lu import TALLEST_RESIDENT, LuPanel, LuResident, LuTall
from cholsolve.tuning.table import Row

# An order that reaches each path. No row of those past a warp is aligned, but in complex128.
LU_PATHS = {
    "thread": 4,
    "warp": 13,
    "block": 33,
    "blocked": 63,
    "resident": 69,
    "look-ahead": 67,
    "tall": 41,
}


def lu_rows(dtype, path):
    tall = Row(dtype, LuTall(32, 32, 8))
    return {
        "blocked": [Row(dtype, LuPanel(64, 1, cols=32))],
        "resident": [Row(dtype, LuResident(32, 1), {"longest": TALLEST_RESIDENT}), tall],
        "look-ahead": [
            Row(dtype, LuResident(32, 1, width=32), {"longest": TALLEST_RESIDENT}),
            tall,
        ],
        "tall": [tall],
    }.get(path, [])


def lu_path(device, dtype, path):
    return preferring(device.sm, lu_rows(dtype, path))
