"""Makes the version on Dask arrays of a public function."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import dask.array as da

from cholsolve.dask.batches import map_batches
from cholsolve.dask.operands import as_dask
from cholsolve.dispatch import OPERATIONS
from cholsolve.dispatch.operation import variant

P = ParamSpec("P")
Result = TypeVar("Result")


def on_chunks(
    function: Callable[P, Any],
    returns: Callable[..., Result],
    tiled: Callable[..., da.Array | None] | None = None,
    *,
    tall: Callable[..., list[da.Array] | None] | None = None,
) -> Callable[P, Result]:
    """`tiled` builds the graph for one matrix, or returns None. It is given the operands, the
    result's dtype and the options, with `checked` in place of `check`. `tall` does so for any
    number of results, and is given the call's Outputs, the operands and the options. `returns` is
    for type checkers."""
    operation = OPERATIONS[function.__name__]

    def implementation(*arguments: Any, **keywords: Any) -> Any:
        called, operands, out, options = operation.bind(arguments, keywords)
        if out is not None:
            raise TypeError("out must be None: a Dask array cannot be written to")
        signature = called.describe(**options)
        arrays = as_dask(**dict(zip(signature.names, operands, strict=True)))
        outputs = signature.outputs(*arrays)
        failure = signature.failure if options.get("check") else None
        single = arrays[0].ndim == 2 and arrays[0].size > 0
        if single and tall is not None and (results := tall(outputs, *arrays, **options)):
            return signature.pack(results)
        if single and tiled is not None:
            how = dict(options)
            if how.pop("check", None) is not None:
                how["checked"] = outputs.batch if failure else None
            if (result := tiled(*arrays, outputs.results[0][1], **how)) is not None:
                return result
        return signature.pack(map_batches(called.function, arrays, outputs, failure, options))

    return variant(function, implementation, "cholsolve.dask")
