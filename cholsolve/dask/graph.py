"""The tasks of one call, and the Dask arrays that they make."""

from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from cholsolve.dask.operands import Sizes


def chunk(array: da.Array, *index: int) -> TaskRef:
    return TaskRef((array.name, *index))


class Graph:
    """Tasks are named after their step, `inputs` and `options`, so equal calls share them."""

    def __init__(self, operation: str, inputs: Sequence[da.Array], *options: object) -> None:
        self._operation = operation
        self._inputs: Sequence[Any] = inputs
        self._token = tokenize(operation, [array.name for array in inputs], options)
        self._tasks: dict[Any, Task] = {}

    def add(
        self,
        step: str,
        index: Sequence[int],
        function: Callable[..., Any],
        /,
        *args: Any,
        **kw: Any,
    ) -> TaskRef:
        key: Any = (self._name(step), *index)
        self._tasks[key] = Task(key, function, *args, **kw)
        return TaskRef(key)

    def array(self, step: str, chunks: Sequence[Sizes], dtype: np.dtype[Any]) -> da.Array:
        """The array whose chunks are the results of `step`, of the first input's array type."""
        name, inputs = self._name(step), self._inputs
        meta = np.empty_like(meta_from_array(inputs[0]), dtype, shape=(0,) * len(chunks))
        graph = HighLevelGraph.from_collections(name, self._tasks, dependencies=inputs)
        return da.Array(graph, name, tuple(chunks), meta=meta)

    def _name(self, step: str) -> str:
        return f"{self._operation}-{step}-{self._token}"
