"""What a worker does to tiles, NumPy's or CuPy's. No task writes to an argument."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import cholsolve
from cholsolve.dispatch import Array, Shape
from cholsolve.dispatch.failures import NOT_POSITIVE, SINGULAR
from cholsolve.dispatch.lookalikes import refuse_lookalike

_STRIPS = 4  # Of a diagonal tile, whose update then costs 5/8 of a full product.
_ALIGNMENT = 16  # Elements, so that every strip keeps the kernels' wide loads.


def joined(tiles: Sequence[Array], axis: int) -> Array:
    for tile in tiles:  # Joining would drop a mask.
        refuse_lookalike("a chunk", tile)
    return tiles[0] if len(tiles) == 1 else np.concatenate(tiles, axis=axis)


def subtract_product(
    tile: Array,
    lefts: Sequence[Array],
    rights: Sequence[Array],
    trans_a: str,
    trans_b: str,
    dtype: np.dtype[Any],
) -> Array:
    """tile - sum op(left) op(right), as one product, whose kernel keeps a long sum accurate."""
    a = joined(lefts, -1 if trans_a == "N" else -2)
    b = joined(rights, -2 if trans_b == "N" else -1)
    rest = tile.astype(dtype, order="C")
    return cholsolve.gemm(a, b, alpha=-1, beta=1, trans_a=trans_a, trans_b=trans_b, out=rest)


def subtract_gram(tile: Array, panels: Sequence[Array], upper: bool, dtype: np.dtype[Any]) -> Array:
    """One triangle of tile - sum P P^H, or with `upper` of tile - sum P^H P."""
    rest, n = tile.astype(dtype, order="C"), len(tile)
    lower, p = (rest.T, joined(panels, 0).T) if upper else (rest, joined(panels, 1))
    height = -(-n // (_STRIPS * _ALIGNMENT)) * _ALIGNMENT
    for top in range(0, n, height):
        strip, before = slice(top, top + height), slice(top + height)
        cholsolve.gemm(p[strip], p[before], alpha=-1, beta=1, trans_b="C", out=lower[strip, before])
    return rest


def factor(
    tile: Array, dtype: np.dtype[Any], upper: bool, first: int, checked: Shape | None
) -> Array:
    """Factor a diagonal tile that starts at row `first`."""
    result, info = cholsolve.cholesky_ex(tile.astype(dtype, copy=False), upper=upper)
    if checked is not None and (pivot := int(info)):
        NOT_POSITIVE.raise_for(np.full(checked, first + pivot, np.int32))
    return result


def solve(diagonal: Array, tile: Array, _checked: None = None, **options: Any) -> Array:
    return cholsolve.solve_triangular(diagonal, tile, check=False, **options)


def zeros(like: Array, shape: Shape) -> Array:
    """A tile of the other triangle, which takes the memory of one element."""
    return np.broadcast_to(np.zeros_like(like, shape=1), shape)


def first_zero(tile: Array) -> int:
    """The 1-based index of the first zero on the diagonal, or 0: a solve for no columns."""
    try:
        cholsolve.solve_triangular(tile, tile[:, :0], upper=False)
    except cholsolve.LinAlgError as error:
        return int(vars(error)["info"])
    return 0


def check_pivots(pivots: Sequence[int], starts: Sequence[int], checked: Shape) -> None:
    for pivot, first in zip(pivots, starts, strict=True):
        if pivot:
            SINGULAR.raise_for(np.full(checked, first + pivot, np.int32))


def diagonal(tile: Array) -> Array:
    return tile.diagonal().copy()


def logdet(diagonals: Sequence[Array], real: np.dtype[Any]) -> Array:
    """In double precision throughout, as the tiles' shares may cancel."""
    entries = joined(diagonals, 0)
    wide = entries.astype(np.result_type(entries.dtype, np.float64))
    logs = cholsolve.cho_logdet(wide[:, None, None])
    return cholsolve.gemm(logs[None], np.ones_like(logs)).astype(real).reshape(())
