"""Makes the version on tensors of a public function."""

from typing import Any

import numpy as np
from torch import SymFloat, SymInt

from cholsolve.dispatch.operation import OPERATIONS, Function, variant
from cholsolve.torch.autograd import LINALG, call, call_into

_NUMBERS = complex, float, float | None


def on_tensors(function: Function) -> Function:
    operation = OPERATIONS[function.__name__]
    name = operation.name
    numbers = [key for key, kind in operation.options.items() if kind in _NUMBERS]

    def implementation(*arguments: Any, **keywords: Any) -> Any:
        called, tensors, out, options = operation.route(arguments, keywords)
        for key in numbers:
            if options[key] is not operation.defaults.get(key, ...):
                options[key] = _number(key, options[key])
        if out is None:
            results = call(called.name, *tensors, **options)
        else:
            results = out, *call_into(called.name, out, *tensors, **options)
        return called.describe(**options).pack(results)

    public = vars(LINALG)[name] = variant(function, implementation, "cholsolve.torch")
    return public


def __getattr__(name: str) -> Any:
    """Pickles of the first release look for the functions here."""
    return getattr(LINALG, name)


def _number(name: str, value: Any) -> complex:
    """The dispatcher would take a tensor for a number too, and drop its gradient."""
    if not isinstance(value, int | float | complex | np.number | SymInt | SymFloat):
        raise TypeError(f"{name} must be a number on the host, not {type(value).__name__}")
    number: complex = value.item() if isinstance(value, np.number) else value
    return number
