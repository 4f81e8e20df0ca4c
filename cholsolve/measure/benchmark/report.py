"""Summaries and the speed-up chart of a result file."""

import importlib.util
import json
import statistics
from pathlib import Path
from typing import Any

from cholsolve.measure.measurement import Measurement


def ratio(row: Measurement, against: str = "vendor") -> float | None:
    """Their time over ours, if both were measured."""
    ours, theirs = row["ours_us"], row.get(f"{against}_us")
    return theirs / ours if ours and theirs else None


def main_ratio(row: Measurement) -> float | None:
    """The vendor's, or for a row that has another baseline, that one's by the host's clock."""
    if "baseline" not in row:
        return ratio(row)
    ours, theirs = (row.get(f"{kind}_python_us") for kind in ("ours", row["baseline"]))
    return theirs / ours if ours and theirs else None


def describe(row: Measurement) -> str:
    parts = ["HANDED OFF to cuSOLVER"] if row["handed_off"] else []
    if "baseline" in row and (speed_up := main_ratio(row)) is not None:
        parts.append(f"{speed_up:.2f}x {row['baseline']} from Python")
    if (speed_up := ratio(row)) is not None:
        parts.append(
            f"{speed_up:.2f}x {row['vendor_route']}; ours {row['ours_us']:.1f} us "
            f"+-{50 * row['ours_spread']:.0f}%, {row['ours_python_us']:.1f} from Python, "
            f"{row['share_of_ceiling']:.0%} of the ceiling"
        )
    for other in "native", "emulated", "four_real", "cupy", "torch":
        if (speed_up := ratio(row, other)) is not None:
            parts.append(f"{speed_up:.2f}x {other}")
    parts += [f"DROPPED {name}: {why}" for name, why in row["dropped"].items()]
    return "; ".join(parts) or "right, and not timed"


def _by(rows: list[Measurement], key: str) -> dict[str, list[Measurement]]:
    return {
        value: [r for r in rows if r[key] == value] for value in dict.fromkeys(r[key] for r in rows)
    }


def _shape(row: Measurement) -> str:
    shape: str = (
        f"{row['batch']}x{row['n']}"
        + (f", {row['columns']}" if row["columns"] else "")
        + " (handed off)" * row["handed_off"]
    )
    return shape


def summary(rows: list[Measurement]) -> list[str]:
    """A line for each operation: by dtype, the geometric mean of the ratios and their number.
    The rows from Python share one line.

    Rows that are handed off say nothing of our kernels, and are left out of the means.
    """
    on_device = _by([row for row in rows if "baseline" not in row], "op")
    lines = [_line(op, of_op, "dtype") for op, of_op in on_device.items()]
    if from_python := [row for row in rows if "baseline" in row]:
        lines.append(_line("from Python", from_python, "op"))
    return lines


def _line(title: str, rows: list[Measurement], key: str) -> str:
    means = [
        f"{name} {statistics.geometric_mean(ratios):.2f}x ({len(ratios)})"
        for name, group in _by([row for row in rows if not row["handed_off"]], key).items()
        if (ratios := [value for value in map(main_ratio, group) if value is not None])
    ]
    wrong = sum("ours" in row["dropped"] for row in rows)
    partial = sum(bool(row["dropped"].keys() - {"ours"}) for row in rows)
    return (
        f"{title}: {', '.join(means) or 'no ratios'}; ours failed in {wrong} of {len(rows)} rows"
        + f", and {partial} dropped another route" * bool(partial)
    )


def chart(results: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure

    groups = _by(results["rows"], "op")
    figure = Figure(figsize=(13, 3.6 * len(groups)), layout="constrained")
    figure.suptitle(f"{results['device']}: time of the fastest vendor route / ours")
    for place, (op, rows) in enumerate(groups.items(), 1):
        against = f", from Python against {rows[0]['baseline']}" if "baseline" in rows[0] else ""
        axes = figure.add_subplot(len(groups), 1, place, title=op + against)
        shapes = list(dict.fromkeys(map(_shape, sorted(rows, key=lambda r: (r["n"], r["batch"])))))
        for (dtype, group), marker in zip(_by(rows, "dtype").items(), "os^v", strict=False):
            timed = [(shapes.index(_shape(r)), y) for r in group if (y := main_ratio(r))]
            axes.plot([x for x, _ in timed], [y for _, y in timed], marker, label=dtype)
        axes.axhline(1, color="gray")
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.set_xticks(range(len(shapes)), shapes, rotation=45, ha="right")
        axes.grid(alpha=0.3)
        axes.legend(ncols=4)
    return figure


def finish(path: Path) -> list[str]:
    """Draw the chart beside the result file if matplotlib is there, and return the summary."""
    results = json.loads(path.read_text())
    if importlib.util.find_spec("matplotlib"):
        chart(results).savefig(path.with_suffix(".png"), dpi=110)
    return summary(results["rows"])
