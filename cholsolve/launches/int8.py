"""The kernels that cut double-precision operands into digits, and multiply those."""

from typing import NamedTuple

from cholsolve.launches.arguments import integers, typed
from cholsolve.runtime import Argument, DType, Grid, Stream, View
from cholsolve.tuning.gemm import GemmInt8

STEP_DEPTH, TILE_LINES = 32, 64  # As in kernels/gemm/digits.cuh.


def tile_side(dtype: DType) -> int:
    return TILE_LINES // 2 if dtype.kind == "c" else TILE_LINES


class Digits(NamedTuple):
    """Those of the rows of `operand`, for each part of K in some matrices from `first` on."""

    operand: View
    room: View  # Whole tiles and steps of entries, whose bytes the digits take.
    scales: View  # A row of int32, with one for each line.
    first: int
    parts: int


def slice_int8(stream: Stream, digits: Digits) -> None:
    a, room, scales, *place = digits
    grid = Grid(room.count, room.rows)
    stream.launch(typed("slice_int8", a.dtype), grid, a, room, scales, *integers(*place))


def gemm_int8(
    stream: Stream,
    config: GemmInt8,
    d: View,
    a: Digits,
    b: Digits,
    c: View | None,
    *scalars: Argument,
    lower: bool,
    guarded: bool,
) -> None:
    """D = alpha A B^T + beta C. With several parts, C and D have a matrix for each."""
    operands, digits = (a.operand, b.operand.T, c, d), (a.room, a.scales, b.room, b.scales)
    kernel, grid = config.instantiate(d.dtype, guarded), Grid(a.room.count, d.rows, d.cols)
    stream.launch(kernel, grid, *operands, *scalars, *digits, *integers(a.first, a.parts, lower))
