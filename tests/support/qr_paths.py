"""Rows that steer a small QR into each way of factoring a panel."""

from dataclasses import replace

from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.qr import QrPanel, QrResident
from cholsolve.tuning.table import Row


def qr_rows(sm, dtype, path):
    """A block holds 64 rows in "tsqr", and a resident one 32 in "resident"."""
    rows = default_table(sm).rows
    small = next(r.config for r in rows if r.dtype == dtype and isinstance(r.config, QrPanel))
    resident = QrResident(32, small.cols, small.lanes, small.warps)
    return {
        "tsqr": [Row(dtype, replace(small, reflectors=32))],
        "resident": [Row(dtype, resident, {"rows": 1024}), Row(dtype, small)],
    }.get(path, [])


def qr_path(device, dtype, path):
    return preferring(device.sm, qr_rows(device.sm, dtype, path))
