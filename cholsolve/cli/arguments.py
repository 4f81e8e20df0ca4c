"""The arguments that commands share: a CALL, which the functions' records decide, and a card."""

import argparse
import ast
import contextlib
import math
import re
import typing
import warnings
from collections.abc import Iterable, Iterator

import cholsolve
from cholsolve.dispatch import OPERATIONS, Operation, Shape, flag, placement
from cholsolve.dispatch.planner import Planner
from cholsolve.emulator.device import Emulator
from cholsolve.errors import EmulationWarning
from cholsolve.measure.request import Request
from cholsolve.runtime import Device
from cholsolve.runtime.architectures import OLDEST
from cholsolve.runtime.progress import progress
from cholsolve.tuning.table import DTYPES

CALL_HELP = """CALL = FUNCTION SHAPE... [--dtype D] [--option NAME=VALUE]...
  with a SHAPE, such as 4096x32x32, for each array that the function takes"""
_DEFAULT_DTYPE = "float64"
_ADDRESS_BITS = 48  # No card addresses more.
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "no": False}


class UsageError(Exception):
    """The command line is wrong. The message says what is accepted."""


def add_call(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("call", nargs="*", metavar="CALL", help="see below")
    dtypes = f"{', '.join(DTYPES)} (default: {_DEFAULT_DTYPE})"
    parser.add_argument("--dtype", metavar="D", help=dtypes)
    parser.add_argument(
        "--option", action="append", default=[], metavar="NAME=VALUE", help="of the function"
    )


def add_sm(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sm", metavar="N", help="an architecture, such as 90 (default: that of the device in use)"
    )


def device_from(sm: str | None) -> Device:
    """To plan for, and not to run on."""
    if sm is None:
        with warnings.catch_warnings(action="ignore", category=EmulationWarning):
            return placement.host_device()
    if not (number := re.fullmatch(r"(?:sm_)?([0-9]{2,4})", sm)) or int(number[1]) < OLDEST:
        raise UsageError(f"--sm takes an architecture from {OLDEST} up, such as 90, not {sm!r}")
    return Emulator(int(number[1]))


def request_from(arguments: argparse.Namespace, required: bool = False) -> Request | None:
    functions = [name for name in cholsolve.__all__ if name in OPERATIONS]
    if not arguments.call:
        if required or arguments.dtype or arguments.option:
            raise UsageError(
                f"give a function and its shapes, as in 'cholesky 4096x32x32': {_listed(functions)}"
            )
        return None
    name, *shapes = arguments.call
    if name not in functions:
        raise UsageError(f"there is no function {name!r}; use {_listed(functions)}")
    dtype = _DEFAULT_DTYPE if arguments.dtype is None else arguments.dtype
    if dtype not in DTYPES:
        raise UsageError(f"--dtype must be {_listed(DTYPES)}, not {dtype!r}")
    operation = OPERATIONS[name].taking(len(shapes))
    given = dict(_option(operation, text) for text in arguments.option)
    if missing := [key for key in operation.options if key not in operation.defaults | given]:
        values = "true or false" if operation.options[missing[0]] is bool else "VALUE"
        raise UsageError(f"{name} needs --option {missing[0]}={values}")
    request = Request(operation.name, tuple(map(_shape, shapes)), dtype, given)
    with _as_usage():
        cores = request.signature.operands
        if len(shapes) != len(cores):
            forms = (f"{c.name} (...x{'x'.join(c.axes).replace('?', '')})" for c in cores)
            listed = _listed(forms, "and")
            raise UsageError(f"{name} takes a shape for {listed}, but got {len(shapes)}")
        _ = request.outputs
    return request


def planned(request: Request, device: Device) -> Planner:
    with _as_usage(), progress("planning"):
        return request.plan(device)


@contextlib.contextmanager
def _as_usage() -> Iterator[None]:
    """The function's own errors say what it accepts."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(error) from error


def _listed(words: Iterable[str], joint: str = "or") -> str:
    *first, last = words
    return f"{', '.join(first)} {joint} {last}" if first else last


def _shape(text: str) -> Shape:
    if not re.fullmatch(r"[0-9]{1,18}(x[0-9]{1,18})*", text):
        raise UsageError(f"a shape is whole numbers joined by x, such as 4096x32x32, not {text!r}")
    shape = tuple(map(int, text.split("x")))
    if math.prod(filter(None, shape)) > 2**_ADDRESS_BITS:
        raise UsageError(f"an array may have 2^{_ADDRESS_BITS} elements, and {text} has more")
    return shape


def _option(operation: Operation, text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not operation.options:
        raise UsageError(f"{operation.name} takes no options, but got {text!r}")
    if name not in operation.options or not equals:
        raise UsageError(
            f"--option takes NAME=VALUE, where NAME is {_listed(operation.options)} for "
            f"{operation.name}, not {text!r}"
        )
    kind = operation.options[name]
    kinds = typing.get_args(kind) or (kind,)
    if str in kinds:
        return name, value
    if kind is bool:
        with _as_usage():
            return name, _FLAGS[value.lower()] if value.lower() in _FLAGS else flag(name, value)
    if value == "None" and type(None) in kinds:
        return name, None
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if isinstance(number := ast.literal_eval(value), int | float | complex):
            return name, number
    raise UsageError(f"{name} takes a number, not {value!r}")
