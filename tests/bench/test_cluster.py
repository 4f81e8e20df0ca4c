"""The benchmark against Dask's own Cholesky, rehearsed without a GPU."""

import pytest

from cholsolve.dispatch import placement

pytest.importorskip("distributed", reason="Dask is not installed")

from bench import cluster

pytestmark = pytest.mark.emulator


def test_task_counts():
    row = cluster.count(4 * 4096, 4096)
    # 16 tiles of the factor, and an update for each of the 10 products of two tiles.
    assert (row["ours_tasks"], row["ours_chunks_read"]) == (16 + 10, 10)
    assert row["dask_tasks"] >= row["ours_tasks"]


def test_times_need_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(placement, "why_no_gpu", lambda: "no driver")
    with pytest.raises(SystemExit, match="no GPU to measure: no driver"):
        cluster.main(["--time", f"--results={tmp_path}"])


@pytest.mark.parametrize("scale", [1, 1 + 1e-5])
def test_a_rehearsal_reports_no_time_and_finds_a_wrong_factor(monkeypatch, tmp_path, capsys, scale):
    ours = cluster.ROUTES["ours"]
    monkeypatch.setitem(cluster.ROUTES, "ours", lambda a: scale * ours(a))
    status = cluster.main(["--rehearse", f"--results={tmp_path}"])
    printed = capsys.readouterr().out
    assert (status, printed.count("WRONG")) == ((0, 0) if scale == 1 else (1, 2))
    assert printed.count("residual") == 4
    assert (" s;" in printed, "ratio" in printed, list(tmp_path.iterdir())) == (False, False, [])


def test_the_ratio_is_dasks_time_over_ours():
    row = {"dtype": "float32", "n": 8, "tile": 4}
    for name, seconds in ("ours", 2), ("dask", 3):
        row |= {f"{name}_residual": 0, f"{name}_right": True, f"{name}_seconds": seconds}
    assert "ratio 1.50" in cluster.describe(row)
