"""The launches and traffic of LU and QR, for matrices that a thread or a warp takes."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from bench.counts.counters import SMALL_ORDERS, Count, counted, fortran, total, worst
from cholsolve.emulator.device import LaunchCounts
from cholsolve.measure import inputs
from cholsolve.tuning.table import DTYPES


def _small_calls() -> Iterator[tuple[str, str, int, list[LaunchCounts]]]:
    """The family, the case, the bytes of its inputs and results, and its launches."""
    orders = [n for n in SMALL_ORDERS if n <= 32]
    for dtype, n, order in itertools.product(DTYPES, orders, "CF"):
        a = inputs.needs_pivoting(np, 64 if n < 16 else 16, n, dtype)
        a, size, vectors = a if order == "C" else fortran(a), a.nbytes, a.nbytes // n
        rhs = {columns: inputs.normal(np, (len(a), n, columns), dtype) for columns in (1, 3, 16)}
        calls: dict[str, tuple[Callable[..., Any], list[Any], int]] = {
            "lu_factor": (cholsolve.lu_factor, [], 2 * size + 4 * n * len(a)),
            "slogdet": (cholsolve.slogdet, [], size + len(a) * (a.itemsize + a.real.itemsize)),
            "inv": (partial(cholsolve.inv, check=False), [], 2 * size),
            "geqrf": (cholsolve.geqrf, [], 2 * size + vectors),
            "qr": (cholsolve.qr, [], 3 * size),
        }
        for columns, b in rhs.items():
            solve = partial(cholsolve.solve, check=False)
            calls[f"solve, {columns} columns"] = solve, [b], size + 2 * b.nbytes
        for name, (call, more, moved) in calls.items():
            case = f"{name}, {dtype}, n = {n}, {order} order"
            yield "QR" if "qr" in name else "LU", case, moved, counted(call, a, *more)


def small_lu_and_qr() -> Iterator[Count]:
    every = list(_small_calls())
    for family in "LU", "QR":
        runs = [run[1:] for run in every if run[0] == family]
        figures = {case: float(len(counts)) for case, _, counts in runs}
        yield worst(f"Launches per chunk, {family}, n <= 32", figures, at_most=1)
        figures = {case: 32 * total(counts, "sectors") / size for case, size, counts in runs}
        yield worst(f"Global bytes / (inputs + results), {family}, n <= 32", figures, at_most=1.1)
