"""Brings operands to Dask arrays, and cuts them into the chunks that a graph needs."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.utils import parse_bytes, typename

from cholsolve.dispatch import Shape
from cholsolve.dispatch.lookalikes import host_array, is_sparse, refuse_lookalike
from cholsolve.errors import OperandError

Sizes = tuple[int, ...]  # The lengths of the chunks along one axis.


def as_dask(**operands: Any) -> list[da.Array]:
    for name, operand in operands.items():
        refuse_lookalike(name, operand)
    arrays = {name: da.asarray(operand) for name, operand in operands.items()}
    for name, array in arrays.items():
        if math.isnan(array.size):
            raise ValueError(
                f"{name} has chunks of unknown size: call {name}.compute_chunk_sizes() first"
            )
    metas = {name: meta_from_array(array) for name, array in arrays.items()}
    for name, meta in metas.items():
        if is_sparse(type(meta)):
            raise OperandError(
                f"{name} has sparse chunks, but they must be dense: pass "
                f"{name}.map_blocks(lambda chunk: chunk.toarray())"
            )
        if isinstance(meta, np.ma.MaskedArray):  # Before any task can drop a mask.
            checked = functools.partial(host_array, name)
            arrays[name] = arrays[name].map_blocks(checked, meta=np.asarray(meta))
    if len({isinstance(meta, np.ndarray) for meta in metas.values()}) > 1:
        kinds = ", ".join(f"{name} has {typename(type(meta))}" for name, meta in metas.items())
        raise ValueError(f"the chunks must all be on the host or all on GPUs, but {kinds}")
    return list(arrays.values())


def starts(sizes: Sizes) -> list[int]:
    return [0, *itertools.accumulate(sizes[:-1])]


def runs(order: Sequence[int], sizes: Sizes, depth: int) -> Iterator[Sequence[int]]:
    """Cut `order` into runs of chunks that are together no deeper than `depth`, or single."""
    first = total = 0
    for at, k in enumerate(order):
        if total and total + sizes[k] > depth:
            yield order[first:at]
            first, total = at, 0
        total += sizes[k]
    if total:
        yield order[first:]


def common_cuts(axes: Iterable[Sizes]) -> Sizes:
    """Chunks that end wherever one of `axes` has an end. None is empty, unless the axis is."""
    ends = sorted({0}.union(*map(itertools.accumulate, axes)))
    return tuple(end - start for start, end in itertools.pairwise(ends)) or (0,)


def rechunked(array: da.Array, fixed: Mapping[int, Sizes]) -> da.Array:
    """Give some axes these chunks, and cut the others finer if chunks would grow too large."""
    fixed = {axis % array.ndim: sizes for axis, sizes in fixed.items()}
    chunks: list[Any] = [fixed.get(axis, sizes) for axis, sizes in enumerate(array.chunks)]
    preferred = parse_bytes(dask.config.get("array.chunk-size"))
    limit = max(preferred, math.prod(array.chunksize) * array.itemsize)
    if math.prod(map(max, chunks)) * array.itemsize > limit:
        chunks = [fixed.get(axis, "auto") for axis in range(array.ndim)]
    # A peer-to-peer shuffle would compute chunks that nothing reads.
    result: da.Array = array.rechunk(tuple(chunks), block_size_limit=limit, method="tasks")
    return result


def square_tiles(a: da.Array) -> da.Array:
    """One matrix with its rows and columns cut alike, as the axis with the smaller chunks is."""
    sizes = common_cuts([min(a.chunks, key=max)])
    return rechunked(a, {0: sizes, 1: sizes})


def whole_matrices(
    arrays: Sequence[da.Array], ranks: Sequence[int], batch: Shape
) -> tuple[list[da.Array], list[Sizes]]:
    """Operands whose chunks line up and are whole in their last `ranks` axes, and the chunks of
    their batch."""
    # The batch's axes count from the end, where they broadcast.
    plans = [
        rechunked(x, {axis: (x.shape[axis],) for axis in range(-rank, 0)}).chunks[:-rank]
        for x, rank in zip(arrays, ranks, strict=True)
    ]
    cuts = [
        common_cuts(p[axis] for p in plans if len(p) >= -axis and sum(p[axis]) == extent)
        for axis, extent in enumerate(batch, -len(batch))
    ]

    def aligned(x: da.Array, rank: int) -> da.Array:
        axes = enumerate(x.shape, rank - x.ndim)
        return rechunked(x, {at - rank: cuts[at] if at < 0 and n > 1 else (n,) for at, n in axes})

    return [*map(aligned, arrays, ranks)], cuts
