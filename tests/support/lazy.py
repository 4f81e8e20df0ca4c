"""Dask arrays for tests, and a scheduler that holds their tasks to account."""

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.local import get_sync
from dask.task_spec import Task


def _arrays(value):
    if isinstance(value, tuple):
        return [array for member in value for array in _arrays(member)]
    return [value] if isinstance(value, np.ndarray) else []


def _frozen(function, *args, **kwargs):
    result = function(*args, **kwargs)
    for array in _arrays(result):
        array.flags.writeable = False
    return result


def compute(*arrays):
    """Compute with every task's result read-only, and check each chunk against its metadata."""
    graph = {key: task for array in arrays for key, task in array.dask.items()}
    for key, task in graph.items():
        if type(task) is Task:
            graph[key] = Task(key, _frozen, task.func, *task.args, **task.kwargs)
        else:
            for array in _arrays(getattr(task, "value", task)):
                array.flags.writeable = False

    results = []
    keys = [list(flatten(array.__dask_keys__())) for array in arrays]
    for array, names, chunks in zip(arrays, keys, get_sync(graph, keys), strict=True):
        whole = np.empty(array.shape, array.dtype)
        for (_, *index), chunk in zip(names, chunks, strict=True):
            place = [
                slice(sum(sizes[:i]), sum(sizes[: i + 1]))
                for sizes, i in zip(array.chunks, index, strict=True)
            ]
            assert (chunk.shape, chunk.dtype) == (whole[(*place, ...)].shape, array.dtype)
            whole[(*place, ...)] = chunk
        results.append(whole)
    return results[0] if len(results) == 1 else results


def one_triangle(a, chunks, upper):
    """A matrix whose chunks raise if they lie wholly in the other triangle."""

    def guard(chunk, block_info):
        (top, bottom), (left, right) = block_info[0]["array-location"]
        assert not chunk.size or (top < right if upper else left < bottom), "the other triangle"
        return chunk

    return da.from_array(a, chunks).map_blocks(guard, meta=a[:0, :0])


def never_computed(shape, chunks=2, dtype="float64", meta=None):
    def fail(_):
        raise AssertionError("a chunk was computed")

    meta = np.empty((0,) * len(shape), dtype) if meta is None else meta
    lazy = da.empty(shape, chunks=chunks, dtype=dtype).map_blocks(fail, dtype=dtype, meta=meta)
    return da.Array(lazy.dask, lazy.name, lazy.chunks, meta=meta)


def failure(error):
    """All that an exception tells."""
    info = getattr(error, "info", None)
    return type(error), str(error), info is not None and (info.dtype, info.shape, info.tolist())
