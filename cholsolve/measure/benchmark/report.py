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


def describe(row: Measurement) -> str:
    parts = ["HANDED OFF to cuSOLVER"] if row["handed_off"] else []
    if (speed_up := ratio(row)) is not None:
        parts.append(
            f"{speed_up:.2f}x {row['vendor_route']}; ours {row['ours_us']:.1f} us "
            f"+-{50 * row['ours_spread']:.0f}%, {row['ours_python_us']:.1f} from Python, "
            f"{row['share_of_ceiling']:.0%} of the ceiling"
        )
    for other in "native", "four_real", "cupy", "torch":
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

    Rows that are handed off say nothing of our kernels, and are left out of the means.
    """
    lines = []
    for op, of_op in _by(rows, "op").items():
        means = [
            f"{dtype} {statistics.geometric_mean(ratios):.2f}x ({len(ratios)})"
            for dtype, group in _by([r for r in of_op if not r["handed_off"]], "dtype").items()
            if (ratios := [value for value in map(ratio, group) if value is not None])
        ]
        wrong = sum("ours" in row["dropped"] for row in of_op)
        partial = sum(bool(row["dropped"].keys() - {"ours"}) for row in of_op)
        lines.append(
            f"{op}: {', '.join(means) or 'no ratios'}; ours failed in {wrong} of {len(of_op)} rows"
            + f", and {partial} dropped another route" * bool(partial)
        )
    return lines


def chart(results: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure

    groups = _by(results["rows"], "op")
    figure = Figure(figsize=(13, 3.6 * len(groups)), layout="constrained")
    figure.suptitle(f"{results['device']}: time of the fastest vendor route / ours")
    for place, (op, rows) in enumerate(groups.items(), 1):
        axes = figure.add_subplot(len(groups), 1, place, title=op)
        shapes = list(dict.fromkeys(map(_shape, sorted(rows, key=lambda r: (r["n"], r["batch"])))))
        for (dtype, group), marker in zip(_by(rows, "dtype").items(), "os^v", strict=False):
            timed = [(shapes.index(_shape(r)), y) for r in group if (y := ratio(r)) is not None]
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
