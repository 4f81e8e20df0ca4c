"""Picks the command, and turns what goes wrong into one line."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from cholsolve import __version__
from cholsolve.cli import bench, check, explain, factor, run, tune, warm
from cholsolve.cli.arguments import CALL_HELP, UsageError

_PROGRAM = "python -m cholsolve"
# Each has a docstring, USAGE, EXAMPLE, `add_arguments` and `run`.
COMMANDS: dict[str, ModuleType] = {
    "check": check,
    "bench": bench,
    "tune": tune,
    "warm": warm,
    "explain": explain,
    "run": run,
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **texts: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **texts)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; {' '.join(self.format_usage().split())}")


def _parser(name: str) -> _Parser:
    command = COMMANDS[name]
    call_help = f"{CALL_HELP}\n\n" * ("CALL" in command.USAGE)
    parser = _Parser(
        usage=f"{_PROGRAM} {name} {command.USAGE}".rstrip(),
        description=command.__doc__,
        epilog=f"{call_help}example:\n  {_PROGRAM} {name} {command.EXAMPLE}".rstrip(),
    )
    command.add_arguments(parser)
    return parser


def _command(name: str, arguments: list[str]) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain(message)
        status: int = COMMANDS[name].run(_parser(name).parse_intermixed_args(arguments))
    sys.stdout.flush()
    return status


def _file(arguments: list[str]) -> int:
    listed = "".join(
        f"  {name:<9}{str(command.__doc__).splitlines()[0]}\n"
        f"{'':13}{f'{_PROGRAM} {name} {command.EXAMPLE}'.rstrip()}\n"
        for name, command in COMMANDS.items()
    )
    parser = _Parser(
        usage=f"{_PROGRAM} [FILE | {' | '.join(COMMANDS)}] ...",
        description="With no command, compute a Cholesky factorization, and check it.",
        epilog=f"commands, each with an example and its own --help:\n{listed}",
    )
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a .npy, .npz or Matrix Market file (default: a Gaussian-process kernel matrix)",
    )
    parser.add_argument("--version", action="version", version=f"cholsolve {__version__}")
    path = parser.parse_args(arguments).file
    if path and not os.path.exists(path) and str(path).isalpha():
        commands = ", ".join(COMMANDS)
        raise OSError(f"cannot read {path}: No such file or directory; the commands are {commands}")
    return factor.run(path)


def _complain(message: object) -> None:
    print(f"cholsolve: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    name, *rest = arguments or [""]
    try:
        if name == "run":  # The script's warnings and errors are its own.
            return run.run(_parser(name).parse_args(rest))
        return _in_one_line(lambda: _command(name, rest) if name in COMMANDS else _file(arguments))
    except UsageError as error:
        _complain(error)
        return 2


def _in_one_line(work: Callable[[], int]) -> int:
    try:
        return work()
    except BrokenPipeError:  # As after `| head`. Python flushes once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, ValueError, MemoryError, RuntimeError) as error:
        _complain(str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
