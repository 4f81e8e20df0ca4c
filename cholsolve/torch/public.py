"""Makes the version on tensors of a public function."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from torch import SymFloat, SymInt

from cholsolve.dispatch import OPERATIONS
from cholsolve.dispatch.operation import variant
from cholsolve.torch.autograd import LINALG, call, call_into

P = ParamSpec("P")
Result = TypeVar("Result")


def on_tensors(function: Callable[P, Any], returns: Callable[..., Result]) -> Callable[P, Result]:
    """`returns` is for type checkers."""
    operation = OPERATIONS[function.__name__]

    def implementation(*arguments: Any, **keywords: Any) -> Any:
        called, tensors, out, options = operation.bind(arguments, keywords)
        for key in operation.numbers:
            if options[key] is not operation.defaults.get(key, ...):
                options[key] = _number(key, options[key])
        if out is None:
            results = call(called.name, *tensors, **options)
        else:
            results = out, *call_into(called.name, out, *tensors, **options)
        return called.describe(**options).pack(results)

    public = vars(LINALG)[operation.name] = variant(function, implementation, "cholsolve.torch")
    return public


def _number(name: str, value: Any) -> complex:
    """The dispatcher would take a tensor for a number too, and drop its gradient."""
    if not isinstance(value, int | float | complex | np.number | SymInt | SymFloat):
        raise TypeError(f"{name} must be a number on the host, not {type(value).__name__}")
    number: complex = value.item() if isinstance(value, np.number) else value
    return number
