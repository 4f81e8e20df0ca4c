"""Reads the habits of LAPACK and SciPy in a call: flags given as letters, and `eigh(a, b)`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from cholsolve.errors import OperandError, TensorError

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Each flag, with LAPACK's words for True and for False. A word's initial means the same.
_FLAGS: dict[str, tuple[str, ...]] = {
    "upper": ("upper", "lower"),
    "unit_diagonal": ("unit", "non-unit"),
    "left": ("left", "right"),
    "check": (),
    "downdate": (),
}

_BY_CHOLESKY = (
    "for a positive definite b and both triangles of a, take l = cholesky(b); "
    "c = solve_triangular(l, a, upper=False); "
    "c = solve_triangular(l, c, upper=False, trans='C', left=False); "
    "w, y = eigh(c); v = solve_triangular(l, y, upper=False, trans='C')"
)
_BY_SOLVE = "for a well-conditioned b, take w, v = eig(solve(b, a))"
_REDUCTIONS = {
    "eigh": _BY_CHOLESKY,
    "eigvalsh": _BY_CHOLESKY,
    "eig": _BY_SOLVE,
    "eigvals": _BY_SOLVE,
}


def reads_habits(function: _Function) -> _Function:
    """Decorates each public function that has a flag, which then never gets one as a string."""
    name = function.__name__
    is_eigensolver = name in _REDUCTIONS

    def reading(*arguments: Any, **options: Any) -> Any:
        if is_eigensolver:
            options = read_habits(name, arguments, options)
        else:
            for value in options.values():  # Most calls have no string, and host time counts.
                if isinstance(value, str):
                    options = read_habits(name, arguments, options)
                    break
        return function(*arguments, **options)

    # torch.compile limits the recompilations of each code object, so they must not share one.
    reading.__code__ = reading.__code__.replace(co_name=name)
    return cast(_Function, functools.wraps(function)(reading))


def read_habits(function: str, arguments: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options of a call, with a bool for each flag that was a string."""
    if function in _REDUCTIONS:
        _refuse_second_matrix(function, arguments[1] if len(arguments) > 1 else options.get("b"))
    for name, value in options.items():
        if name in _FLAGS and isinstance(value, str):
            options = {**options, name: _flag(name, value)}
    return options


def _flag(name: str, value: str) -> bool:
    text, words = value.lower(), _FLAGS[name]
    if text in ("", "true", "yes"):
        return text != ""
    for word in words:
        if text in (word, word[0]):
            return word == words[0]
    others = "".join(f", or {word[0].upper()!r} for {word}" for word in words)
    raise ValueError(f"{name} must be True or False{others}, not {value!r}")


def _refuse_second_matrix(function: str, b: object) -> None:
    if b is None or isinstance(b, str):
        return
    if isinstance(b, list | tuple) or hasattr(b, "shape"):
        raise (TensorError if hasattr(b, "requires_grad") else OperandError)(
            f"{function} takes one matrix: the generalized problem A v = w B v is not supported. "
            f"To reduce it, {_REDUCTIONS[function]}"
        )
