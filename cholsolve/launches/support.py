"""The small kernels that serve the others."""

from dataclasses import replace
from typing import Any

import numpy as np

from cholsolve.launches.arguments import INDEX, batch, ceil_div, integers, matrices, pointer
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.plan import Lane, Pointer, Scalar
from cholsolve.runtime.view import View

_WARPS = 8
_THREADS = 32 * _WARPS
_CLEAR = Kernel("clear", (str(_WARPS),))
TRACE_ROWS = Kernel("trace_rows", (str(_WARPS),))
_TYPED = (
    "convert",
    "find_pivot",
    "logdet",
    "identity",
    "mirror",
    "jitter_amount",
    "jitter_gather",
    "jitter_scatter",
    "swap_rows",
    "gather_rows",
    "determinant",
    "expand_reflectors",
    "finish_reflectors",
    "copy",
    "sum_slices",
    "normalize_hermitian",
)
_REAL = ("bisect", "tear")


def typed(name: str, dtype: np.dtype[Any]) -> Kernel:
    return Kernel(name, (dtype.name, str(_WARPS)))


def support_kernels(dtype: np.dtype[Any]) -> list[Kernel]:
    names = _TYPED + _REAL if dtype.kind == "f" else _TYPED
    return [_CLEAR, TRACE_ROWS, typed("convert", INDEX), *(typed(name, dtype) for name in names)]


def for_entries(view: View) -> int:
    return ceil_div(view.count * view.rows * view.cols, _THREADS)


def for_runs(view: View) -> int:
    """The blocks for kernels/core/runs.cuh."""
    return ceil_div(view.count * ceil_div(view.rows, 8) * view.cols, _THREADS)


def for_diagonals(view: View) -> tuple[int, int]:
    """The blocks, and the lanes for each matrix."""
    lanes = min(32, 1 << (view.rows // 4).bit_length())
    return ceil_div(view.count * lanes, _THREADS), lanes


def fresh_board(lane: Lane, chains: int) -> Pointer:
    """A zeroed Board (kernels/core/sync.cuh) for the lane's next launch."""
    words = 1 + chains
    board = Pointer(lane.plan.scratch(f"board {lane.number}", 4 * words), 0)
    lane.launch(_CLEAR, ceil_div(words, _THREADS), board, np.uint32(words))
    return board


def convert(lane: Lane, target: View, source: View) -> None:
    """Copy `source` to `target`, changing the dtype. Either may be misaligned."""
    size = source.dtype.itemsize
    in_words = size >= 4 and source.aligned(4) and target.aligned(4)
    lane.launch(
        typed("convert", target.dtype),
        for_entries(target),
        *matrices(source, in_bytes=True),
        *matrices(target, in_bytes=True),
        batch(target),
        *integers(target.rows, target.cols, ord(source.dtype.kind), size, in_words),
    )


def find_pivot(lane: Lane, info: View, a: View, *, nan: bool = False) -> None:
    """Set `info` to the 1-based index of the first zero, or NaN, on each diagonal; or to 0."""
    blocks, lanes = for_diagonals(a)
    arguments = *matrices(a), pointer(info), batch(a), *integers(a.rows, lanes, nan)
    lane.launch(typed("find_pivot", a.dtype), blocks, *arguments)


def logdet(lane: Lane, result: View, factor: View) -> None:
    blocks, lanes = for_diagonals(factor)
    arguments = *matrices(factor), pointer(result), batch(factor), *integers(factor.rows, lanes)
    lane.launch(typed("logdet", factor.dtype), blocks, *arguments)


def identity(lane: Lane, a: View) -> None:
    a = a if a.row_major else a.T
    lane.launch(
        typed("identity", a.dtype),
        for_entries(a),
        *matrices(a),
        batch(a),
        *integers(a.rows, a.cols),
    )


def mirror(lane: Lane, a: View) -> None:
    """Fill the upper triangle from the lower."""
    lane.launch(typed("mirror", a.dtype), for_entries(a), *matrices(a), batch(a), *integers(a.rows))


def copy(lane: Lane, target: View, source: View, *, upper: bool = False) -> None:
    """Between aligned views of one dtype. With `upper`, zeros replace the rest."""
    sizes = integers(target.rows, target.cols, -upper)
    arguments = *matrices(source), *matrices(target), batch(target), *sizes
    lane.launch(typed("copy", target.dtype), for_runs(target), *arguments)


def sum_slices(lane: Lane, total: View, c: View, parts: View) -> None:
    """`c` plus the terms that lie one under another in `parts`."""
    sizes = integers(total.rows, total.cols, parts.rows // total.rows)
    arguments = *matrices(parts), *matrices(c), *matrices(total), batch(total), *sizes
    lane.launch(typed("sum_slices", total.dtype), for_entries(total), *arguments)


def _first_matrix(view: View) -> View:
    """Picks carry their own offsets, so the batch may have any number of axes."""
    return replace(view, axes=view.axes[-2:])


def gather_with_jitter(
    lane: Lane, work: View, jitter: View, a: View, picks: View, scale: Scalar
) -> None:
    head = *matrices(_first_matrix(a)), pointer(picks), pointer(jitter)
    sizes, (blocks, lanes) = integers(work.count, work.rows), for_diagonals(work)
    lane.launch(typed("jitter_amount", a.dtype), blocks, *head, *sizes, *integers(lanes), scale)
    lane.launch(typed("jitter_gather", a.dtype), for_entries(work), *head, pointer(work), *sizes)


def scatter(lane: Lane, factor: View, work: View, picks: View) -> None:
    arguments = (
        *matrices(_first_matrix(factor)),
        pointer(picks),
        pointer(work),
        *integers(work.count, work.rows),
    )
    lane.launch(typed("jitter_scatter", work.dtype), for_entries(work), *arguments)
