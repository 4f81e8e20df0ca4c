"""The record of each function, from which PyTorch, Dask and `vjp` learn all that they need."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import nvtx

from cholsolve.dispatch.options import flag
from cholsolve.dispatch.prepared import with_shortcut
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.runtime.executor import NVTX_DOMAIN

Function = TypeVar("Function", bound=Callable[..., Any])
Options = dict[str, Any]
# Is given every option by keyword, checks them, and returns the signature that they call for.
Describe = Callable[..., Signature]
_REQUIRED = inspect.Parameter.empty


class Operation:
    """A function takes its arrays first, and then options: each has a default, is given by keyword
    or is a float.

    One more array may be optional, and given by keyword. A call with it stands for the operation
    `extended`, which takes it as its last array and has the same options.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature | Describe,
        refuse: Callable[..., None] | None = None,
        extended: Callable[..., Any] | None = None,
    ) -> None:
        self.name, self.function, self._refuse = function.__name__, function, refuse
        self.describe: Describe = signature if callable(signature) else lambda **_: signature
        parameters = inspect.signature(function).parameters
        self._positional = [k for k, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
        required = [parameters[k] for k in self._positional if parameters[k].default is _REQUIRED]
        self.arrays = [p.name for p in required if p.annotation is not float]
        self.has_out = "out" in parameters
        self.extended = None if extended is None else OPERATIONS[extended.__name__]
        arrays: list[str] = (self.extended or self).arrays
        # The type of each option.
        self.options = {k: p.annotation for k, p in parameters.items() if k not in (*arrays, "out")}
        self.defaults = {k: p.default for k, p in parameters.items() if p.default is not _REQUIRED}
        self._flags = {name for name, kind in self.options.items() if kind is bool}
        self._all = set(parameters)
        OPERATIONS[self.name] = self

    def read(self, arguments: Sequence[Any], options: Options) -> Options:
        """The keyword arguments of a call, with a bool for each flag."""
        if self._refuse is not None:
            self._refuse(*arguments, **options)
        for name, value in options.items():
            if type(value) is not bool and name in self._flags:
                options = {**options, name: flag(name, value)}
        return options

    def bind(self, arguments: Sequence[Any], keywords: Options) -> tuple[list[Any], Any, Options]:
        """The operands of a call, its `out`, and every option."""
        given = dict(zip(self._positional, arguments, strict=False))
        values = {**self.defaults, **given, **self.read(arguments, keywords)}
        # `inspect` is slow, and torch.compile cannot trace it.
        if set(values) != self._all or len({**given, **keywords}) < len(arguments) + len(keywords):
            inspect.signature(self.function).bind(*arguments, **keywords)
        operands = [values[name] for name in self.arrays]
        options = {name: values[name] for name in self.options}
        if len(operands) < len(self.describe(**options).operands):  # As lu_solve's (lu, piv).
            operands = [*operands[0], *operands[1:]]
        return operands, values.get("out"), options

    def route(
        self, arguments: Sequence[Any], keywords: Options
    ) -> tuple["Operation", list[Any], Any, Options]:
        """The operation that a call stands for, and then what `bind` gives for that one."""
        operands, out, options = self.bind(arguments, keywords)
        if self.extended is None or (last := keywords.get(self.extended.arrays[-1])) is None:
            return self, operands, out, options
        return self.extended, [*operands, last], out, options

    def taking(self, count: int) -> "Operation":
        """For callers that are given every array by position."""
        return self.extended if self.extended and count == len(self.extended.arrays) else self

    def apply(self, operands: Sequence[Array], options: Options) -> tuple[Array, ...]:
        """The reverse of `bind`: call the function, and return each of its results."""
        if grouped := len(operands) - len(self.arrays):
            operands = tuple(operands[: grouped + 1]), *operands[grouped + 1 :]
        result = self.function(*operands, **options)
        return tuple(result) if isinstance(result, tuple) else (result,)


OPERATIONS: dict[str, Operation] = {}


def operation(
    signature: Signature | Describe,
    refuse: Callable[..., None] | None = None,
    extended: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Makes a public function: records it, reads its flags and gives it a profiler range.

    `refuse` sees the arguments of each call first, to explain a habit from another library.
    """

    def decorate(function: Function) -> Function:
        profiled = nvtx.annotate(function.__name__, domain=NVTX_DOMAIN)

        def in_full(arguments: Sequence[Any], options: Options) -> Any:
            return function(*arguments, **record.read(arguments, options))

        @functools.wraps(function)
        def public(*arguments: Any, **options: Any) -> Any:
            with profiled:
                return with_shortcut(in_full, arguments, options)

        record = Operation(public, signature, refuse, extended)
        return cast(Function, public)

    return decorate


def variant(function: Function, implementation: Callable[..., Any], module: str) -> Function:
    """`implementation` under the name, signature and help of a public function, for `module`."""
    functools.update_wrapper(implementation, function)
    implementation.__module__ = module
    implementation.__doc__ = (
        f"{function.__doc__}\n    This is the version in `{module}`, whose own help lists the "
        "differences."
    )
    # torch.compile limits the recompilations of each code object, so they must not share one.
    implementation.__code__ = implementation.__code__.replace(co_name=function.__name__)
    return cast(Function, implementation)
