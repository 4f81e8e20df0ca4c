"""Puts our kernels under CuPy's own functions, and takes them out again."""

import importlib
from collections.abc import Callable
from typing import Any

import cupy

from cholsolve.cupy.redirection import Redirection
from cholsolve.cupy.replacements import REPLACEMENTS, Replacement
from cholsolve.dispatch import switch
from cholsolve.dispatch.switch import DeclinedError, Enabled, Families, Switch
from cholsolve.errors import LinAlgError
from cholsolve.runtime import cuda


def _find(path: str) -> Any:
    """None if this version of CuPy lacks it."""
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name, None)


_FUNCTIONS = {path: function for path in REPLACEMENTS if (function := _find(path))}
_PLACE = "CUDA"
_redirections: list[Redirection] = []


def enable(*, only: Families = None, skip: Families = None) -> Enabled:
    """Run the decompositions and solvers of `cupy.linalg` and `cupyx` on cholsolve's kernels.

    It takes effect at once, in every thread, and under every name by which a function was or will
    be imported. Signatures, dtypes, shapes, cut-offs and `cupyx.errstate` stay CuPy's, and so does
    whatever cholsolve has no kernel for.

    Args:
        only: The families to take, by default all: "cholesky", "trsm", "lu", "qr", "eigh", "eig"
            and "svd".
        skip: Families to leave to CuPy.

    Returns:
        A context manager, which on exit undoes this call and no other. Its `taken` and `left`
        count calls by family, and its `str` is a table that says why calls were left.

    Note:
        Calls can nest and repeat, and the latest decides the families. A process that is started
        with `spawn`, such as a Dask worker, needs its own call.
    """
    return _SWITCH.enable([_PLACE], only, skip)


def disable() -> None:
    """Undo every call of `enable`, and give CuPy its own functions back."""
    _SWITCH.disable()


def _install(families: dict[str, set[str]]) -> None:
    if not families:
        while _redirections:
            _redirections.pop().undo()
    elif not _redirections:
        for path, function in _FUNCTIONS.items():
            _redirections.append(Redirection(function, _router(path, REPLACEMENTS[path])))


_SWITCH = Switch("CuPy", _install)


def _router(path: str, replacement: Replacement) -> Callable[..., Any]:
    (family, function), label = replacement, path.replace(":", ".")

    def route(original: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
        if switch.is_bypassed():
            return original(*arguments, **keywords)
        try:
            if family not in _SWITCH.families.get(_PLACE, ()):
                raise DeclinedError(switch.EXCLUDED)
            if cupy.cuda.get_current_stream().is_capturing():  # The graph needs the temporaries.
                with cuda.keeping_for_graph(cuda.device_at(), None):
                    result = function(*arguments, **keywords)
            else:
                result = function(*arguments, **keywords)
        except DeclinedError as declined:
            why = str(declined)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            why = switch.BAD_ARGUMENTS  # They did not bind. A newer CuPy may know them.
        except LinAlgError:
            _SWITCH.took(family, _PLACE)
            raise
        else:
            if result is NotImplemented:
                return original(*arguments, **keywords)
            _SWITCH.took(family, _PLACE)
            return result
        arrays = (x for x in (*arguments, *keywords.values()) if isinstance(x, cupy.ndarray))
        _SWITCH.left(family, _PLACE, why, label, arrays)
        with switch.bypassed():  # CuPy's `solve` calls its `gesv`, which is not a second call.
            return original(*arguments, **keywords)

    return route
