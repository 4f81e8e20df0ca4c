"""Maps a function over chunks of whole matrices."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import List
from numpy.typing import NDArray

from cholsolve.api.call import Array
from cholsolve.api.rules import Shape
from cholsolve.dask.graph import Graph, chunk
from cholsolve.dask.operands import Sizes, starts, whole_matrices
from cholsolve.errors import LinAlgError

Info = NDArray[np.int32]
Report = Callable[[Info], None]  # Raises the function's own error for an `info`.


class Output(NamedTuple):
    shape: Shape  # For one matrix.
    dtype: np.dtype[Any]


def map_batches(
    function: Callable[..., Any],
    operands: Sequence[da.Array],
    outputs: Sequence[Output],
    report: Report | None = None,
    **options: object,
) -> list[da.Array]:
    """The results of `function(*operands, **options)`. With check=True, `report` raises."""
    operands, batch = whole_matrices(operands)
    graph = Graph(function.__name__, operands, options)
    calls = {
        index: graph.add(
            "call", index, _call, function, *(_part(x, index) for x in operands), **options
        )
        for index in np.ndindex(*map(len, batch))
    }
    # An error names the first failure and counts them all, so it waits for every chunk.
    checked = None
    if options.get("check"):
        infos = [graph.add("info", at, operator.getitem, call, -1) for at, call in calls.items()]
        checked = graph.add("check", (), _check, report, batch, List(*infos))

    steps = [f"result{'' if len(outputs) == 1 else at}" for at in range(len(outputs))]
    for at, (step, output) in enumerate(zip(steps, outputs, strict=True)):
        for index, call in calls.items():
            graph.add(step, (*index, *[0] * len(output.shape)), _select, call, at, checked)
    return [
        graph.array(step, [*batch, *((n,) for n in shape)], dtype)
        for step, (shape, dtype) in zip(steps, outputs, strict=True)
    ]


def _part(array: da.Array, index: tuple[int, ...]) -> object:
    """The chunk of `array` that broadcasts to this chunk of the batch."""
    position = (*index, 0, 0)[-array.ndim :]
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


def _check(report: Report, batch: Sequence[Sizes], infos: Sequence[Info | None]) -> None:
    if all(info is None for info in infos):
        return
    whole = np.zeros([sum(sizes) for sizes in batch], np.int32)
    corners = [starts(sizes) for sizes in batch]
    for index, info in zip(np.ndindex(*map(len, batch)), infos, strict=True):
        if info is not None:
            places = zip(corners, index, info.shape, strict=True)
            whole[tuple(slice(start[i], start[i] + n) for start, i, n in places)] = info
    report(whole)


def _select(results: tuple[Array, ...], at: int, _checked: None) -> Array:
    return results[at]
