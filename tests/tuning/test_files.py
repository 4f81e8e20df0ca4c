"""Files of measured rows: those written today, and those of version 1."""

import json

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.tuning import cholesky, eig, eigh, gemm, lu, measured, qr, trsm
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.estimated import CONFIGS, estimated_rows
from cholsolve.tuning.table import Row
from tests.support.devices import get, put

DEFAULTS = {
    "warps_across": 1,
    "stages": 0,
    "blocks": 1,
    "engine": "fma",
    "width": 0,
    "group_tiles": 0,
}
TILE = {"warps_across": 2, "stages": 3, "blocks": 2, "engine": "fp64"}
# Kernel, rows, cols, warps_down and the other fields of version 1; then what they mean, unless the
# kernel is gone.
VERSION_1 = [
    ("potrf_thread", 4, 4, 2, {}, cholesky.PotrfThread(order=4, warps=2)),
    ("potrf_warp", 16, 16, 4, {"blocks": 6}, cholesky.PotrfWarp(order=16, warps=4, blocks=6)),
    ("potrf_block", 64, 64, 2, {"engine": "tf32"}, cholesky.PotrfBlock(64, 2, "tf32")),
    (
        "potrf_panel",
        64,
        64,
        4,
        TILE | {"width": 256, "group_tiles": 128},
        cholesky.PotrfPanel(64, 64, 4, **TILE, width=256, group_tiles=128),
    ),
    ("posv_thread", 8, 4, 2, {}, cholesky.PosvThread(order=8, rhs=4, warps=2)),
    ("posv_warp", 32, 16, 2, {}, cholesky.PosvWarp(order=32, rhs=16, warps=2)),
    ("posv_block", 64, 16, 2, {"engine": "fp64"}, cholesky.PosvBlock(64, 16, 2, "fp64")),
    ("trsm_thread", 8, 8, 2, {}, trsm.TrsmThread(order=8, warps=2)),
    ("trsm_warp", 8, 8, 2, {}, trsm.TrsmWarp(order=8, warps=2)),
    ("trsm_vector", 32, 32, 4, {}, trsm.TrsmVector(rows=32, warps=4)),
    ("trsm_tile", 64, 64, 4, TILE | {"width": 4096}, trsm.TrsmTile(64, 64, 4, **TILE, width=4096)),
    ("gemm_thread", 1, 1, 2, {}, gemm.GemmThread(warps=2)),
    ("gemm", 128, 64, 4, TILE, gemm.Gemm(rows=128, cols=64, warps_down=4, **TILE)),
    ("getrf_thread", 5, 5, 2, {}, lu.GetrfThread(order=5, warps=2)),
    ("getrf_warp", 32, 32, 2, {}, lu.GetrfWarp(order=32, warps=2)),
    ("gesv_thread", 5, 5, 2, {}, lu.GesvThread(order=5, rhs=5, warps=2)),
    ("gesv_warp", 8, 16, 2, {}, lu.GesvWarp(order=8, rhs=16, warps=2)),
    ("lu_block", 4352, 1, 8, {}, None),
    ("lu_tall", 128, 32, 8, {}, lu.LuTall(rows=128, cols=32, warps=8)),
    ("qr_warp", 16, 16, 2, {}, qr.QrWarp(order=16, warps=2)),
    ("qr_block", 4352, 1, 8, {}, None),
    ("qr_tall", 256, 32, 8, {"width": 64}, None),
    ("reflect_block", 4352, 1, 8, {}, None),
    ("syev_warp", 16, 16, 2, {}, eigh.SyevWarp(order=16, warps=2)),
    ("sytrd_block", 128, 1, 16, {}, eigh.SytrdBlock(order=128, warps=16)),
    ("merge_block", 128, 1, 4, {}, eigh.MergeBlock(order=128)),
    ("geev_thread", 8, 2, 4, {}, eig.GeevThread(order=8, warps=4, resident=2)),
    ("geev_warp", 32, 2, 4, {}, eig.GeevWarp(order=32, warps=4, resident=2)),
    ("geev_block", 64, 1, 8, {}, eig.GeevBlock(order=64, warps=8, resident=1)),
]


@pytest.fixture
def version_1(tmp_path):
    configs = [
        {"kernel": kernel, "rows": rows, "cols": cols, "warps_down": warps} | DEFAULTS | others
        for kernel, rows, cols, warps, others, _ in VERSION_1
    ]
    rows = [
        {"dtype": "float32", "config": c, "limits": {"n": c["rows"]}, "measured": True}
        for c in configs
    ]
    (tmp_path / "sm_90.json").write_text(json.dumps({"device": "a card", "rows": rows}))
    return tmp_path / "sm_90.json"


def test_version_1_opens_but_for_the_kernels_that_are_gone(version_1):
    rows = [Row("float32", kept, {"n": n}, measured=True) for _, n, *_, kept in VERSION_1 if kept]
    faults = [f"there is no kernel {name!r} any more" for name, *_, kept in VERSION_1 if not kept]
    assert measured.rows_and_faults(version_1) == (rows, faults)


@pytest.mark.emulator
def test_a_row_of_version_1_replaces_its_estimate_and_runs(version_1, monkeypatch):
    with monkeypatch.context() as patch:  # Undone before the table that all tests share is built.
        patch.setattr(measured, "path_for", lambda sm: version_1)
        with pytest.warns(RuntimeWarning, match="more rows are unusable"):
            rows = default_table.__wrapped__(90).rows
    device = Emulator()
    with preferring(90, rows), device.counting() as counts:
        factor = cholsolve.cholesky(put(device, 4 * np.eye(3, dtype="float32")))
    assert [launch.binary.kernel for launch in counts] == ["potrf_thread<float32, 4, 2>"]
    assert np.array_equal(get(factor), 2 * np.eye(3))


def test_a_row_of_version_1_takes_the_default_of_a_newer_field(tmp_path):
    config = {"kernel": "potrf_panel", "rows": 64, "cols": 64, "warps_down": 2, **TILE}
    config |= {"engine": "tf32", "width": 1024, "group_tiles": 512}
    stored = {"dtype": "float32", "config": config, "limits": {}, "measured": True}
    (path := tmp_path / "rows.json").write_text(json.dumps({"rows": [stored]}))
    (row,) = measured.read_rows(path, 90)
    assert (row.config.width, row.config.fp16_updates) == (1024, False)


def test_every_row_is_read_as_it_was_written(tmp_path):
    rows = [*estimated_rows(90), *estimated_rows(89)]
    assert {row.config.name for row in rows} == CONFIGS.keys()
    measured.write_rows(tmp_path / "rows.json", "a card", rows)
    assert measured.read_rows(tmp_path / "rows.json") == rows
