"""Maps a function over chunks of whole matrices."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List
from numpy.typing import NDArray

from cholsolve.dask.graph import Graph, chunk
from cholsolve.dask.operands import Sizes, starts, whole_matrices
from cholsolve.dispatch import Array, Failure, Options, Outputs
from cholsolve.errors import LinAlgError

Info = NDArray[np.int32]


def map_batches(
    function: Callable[..., Any],
    operands: Sequence[da.Array],
    outputs: Outputs,
    failure: Failure | None,
    options: Options,
) -> list[da.Array]:
    """The results of `function(*operands, **options)`. Computing them raises `failure`."""
    ranks = outputs.ranks[: len(operands)]
    operands, batch = whole_matrices(operands, ranks, outputs.batch)
    graph = Graph(function.__name__, operands, options)
    calls = {}
    for index in np.ndindex(*map(len, batch)):
        parts = [_part(x, rank, index) for x, rank in zip(operands, ranks, strict=True)]
        calls[index] = graph.add("call", index, _call, function, *parts, **options)
    # An error names the first failure and counts them all, so it waits for every chunk.
    checked = None
    if failure is not None:
        infos = [graph.add("info", at, operator.getitem, call, -1) for at, call in calls.items()]
        checked = graph.add("check", (), _check, failure, batch, List(*infos))

    results = []
    for at, (shape, dtype) in enumerate(outputs.results):
        step, core = f"result{'' if len(outputs.results) == 1 else at}", shape[len(batch) :]
        for index, call in calls.items():
            graph.add(step, (*index, *[0] * len(core)), _select, call, at, checked)
        results.append(graph.array(step, [*batch, *((n,) for n in core)], dtype))
    return results


def _part(array: da.Array, rank: int, index: tuple[int, ...]) -> object:
    """The chunk of `array` that broadcasts to this chunk of the batch."""
    position = (*index, *[0] * rank)[-array.ndim :]
    return chunk(
        array, *(i if n > 1 else 0 for i, n in zip(position, array.numblocks, strict=True))
    )


def _call(function: Callable[..., Any], /, *operands: Array, **options: object) -> tuple[Any, ...]:
    """The results and then None, or only `info` if a matrix failed."""
    try:
        results = function(*operands, **options)
    except LinAlgError as error:
        if not hasattr(error, "info"):
            raise
        return (error.info,)
    return (*results, None) if isinstance(results, tuple) else (results, None)


def _check(failure: Failure, batch: Sequence[Sizes], infos: Sequence[Info | None]) -> None:
    if all(info is None for info in infos):
        return
    whole = np.zeros([sum(sizes) for sizes in batch], np.int32)
    corners = [starts(sizes) for sizes in batch]
    for index, info in zip(np.ndindex(*map(len, batch)), infos, strict=True):
        if info is not None:
            places = zip(corners, index, info.shape, strict=True)
            whole[tuple(slice(start[i], start[i] + n) for start, i, n in places)] = info
    failure.raise_for(whole)


def _select(results: tuple[Array, ...], at: int, _checked: None) -> Array:
    return results[at]
