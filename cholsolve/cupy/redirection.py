"""Changes what a Python function does, under every name that it has.

Setting `cupy.linalg.solve` would miss each `from cupy.linalg import solve` that ran before, in CuPy
or in a program, and could not take back those that ran since. So the function object stays, and
its code is exchanged.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any


def _redirected(*arguments: Any, _route: Callable[..., Any], **keywords: Any) -> Any:
    # This runs with the globals of the other function, so it may use none.
    return _route(arguments, keywords)


class Redirection:
    """Until `undo`, a call of `function` is `route(original, arguments, keywords)`."""

    def __init__(self, function: Callable[..., Any], route: Callable[..., Any]) -> None:
        self._function = own = inspect.unwrap(function)
        self._original = FunctionType(own.__code__, own.__globals__, None, own.__defaults__)
        self._original.__kwdefaults__ = own.__kwdefaults__
        # In this order, and back in the reverse, so that other threads can call it meanwhile.
        own.__wrapped__ = self._original  # For `inspect`, and so for `help`.
        own.__kwdefaults__ = (own.__kwdefaults__ or {}) | {"_route": partial(route, self._original)}
        own.__code__ = _redirected.__code__

    def undo(self) -> None:
        self._function.__code__ = self._original.__code__
        self._function.__kwdefaults__ = self._original.__kwdefaults__
        del self._function.__wrapped__
