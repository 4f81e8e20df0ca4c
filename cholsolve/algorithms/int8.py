"""Double-precision products on INT8 tensor cores, in pieces whose digits fit a bounded scratch."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cholsolve.launches.arguments import INDEX
from cholsolve.launches.gemm import sum_parts
from cholsolve.launches.int8 import STEP_DEPTH, TILE_LINES, Digits, gemm_int8, slice_int8, tile_side
from cholsolve.runtime import Argument, Plan, View, ceil_div
from cholsolve.tuning.gemm import GemmInt8

# Bytes of digits for each stream. An operand is then sliced again for every 8,192 lines of the
# other, which moves a tenth of the memory that their product does.
ROOM = 2**27


def int8_product(
    plan: Plan,
    config: GemmInt8,
    d: View,
    a: View,
    b: View,
    c: View | None,
    *scalars: Argument,
    splits: int = 1,
    lower: bool = False,
    guarded: bool = True,
) -> None:
    """D = alpha A B + beta C, for a K that is not 0. Up to `splits` blocks share a tile.

    With `lower`, the upper triangle of D is left undefined. Only Cholesky can do without `guarded`.
    """
    if 0 in d.shape:
        return
    depth = min(config.depth, STEP_DEPTH * ceil_div(a.cols, splits * STEP_DEPTH))
    if splits > 1:
        steps = _tiles_that_fit(d, splits * STEP_DEPTH) // (_whole_tiles(d) + _whole_tiles(d.T))
        depth = min(depth, STEP_DEPTH * max(1, steps))
    parts = min(splits, ceil_div(a.cols, depth))

    def add_runs(new: View, old: View | None, alpha: Argument, beta: Argument) -> None:
        for rows, cols in _bands(d, parts * depth, lower):
            target, source, weight = new[rows, cols], old and old[rows, cols], beta
            launch = partial(gemm_int8, lower=lower and rows == cols, guarded=guarded)
            for k in range(0, a.cols, parts * depth):
                run = slice(k, k + parts * depth)
                for left, right in _sliced(plan, a[rows, run], b[run, cols].T, parts, depth):
                    launch(plan.main, config, target, left, right, source, alpha, weight)
                source, weight = target, d.dtype.type(1)

    if parts == 1:
        add_runs(d, c, *scalars)
        return
    sums = plan.scratch_view("partial sums", (d.count * parts, d.rows, d.cols), d.dtype)
    add_runs(sums, None, d.dtype.type(1), d.dtype.type(0))
    sum_parts(plan.main, d, sums, c, *scalars)


def _whole_tiles(a: View) -> int:
    return ceil_div(a.rows, tile_side(a.dtype))


def _tiles_that_fit(like: View, depth: int) -> int:
    return ROOM // (tile_side(like.dtype) * depth * like.dtype.itemsize)


def _bands(d: View, depth: int, lower: bool) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of the pieces of D. The digits of one matrix's piece fit the room."""
    tiles = _tiles_that_fit(d, depth)
    if _whole_tiles(d) + _whole_tiles(d.T) <= tiles:
        yield slice(None), slice(None)
        return
    band = tile_side(d.dtype) * max(1, tiles // 2)
    for top, left in itertools.product(range(0, d.rows, band), range(0, d.cols, band)):
        if left <= top or not lower:
            yield slice(top, top + band), slice(left, left + band)


def _sliced(
    plan: Plan, a: View, b: View, parts: int, depth: int
) -> Iterator[tuple[Digits, Digits]]:
    """Cut the rows of both into digits, for as many matrices at a time as the room holds."""
    # In Cholesky's updates, the rows of `b` are the first of `a`.
    shared = replace(b, conjugated=a.conjugated) == a[: b.rows, :]
    side, above = tile_side(a.dtype), 0 if shared else _whole_tiles(a)
    tiles = max(_whole_tiles(a), above + _whole_tiles(b))
    group = max(1, _tiles_that_fit(a, parts * depth) // tiles)
    for first in range(0, a.count, group):
        slabs = min(group, a.count - first) * parts
        room = plan.scratch_view("digits", (slabs, tiles * side, depth), a.dtype)
        scales = plan.scratch_view("scales of digits", (slabs, 1, tiles * TILE_LINES), INDEX)
        left = Digits(a, room[: _whole_tiles(a) * side, :], scales, first, parts)
        right = Digits(b, room[above * side :, :], scales[:, above * TILE_LINES :], first, parts)
        for digits in (left,) if shared else (left, right):
            slice_int8(plan.main, digits)
        yield left, right
