"""Measures rows in a child process, since a device fault poisons a CUDA context for good."""

import faulthandler
import math
import multiprocessing
import signal
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from cholsolve.measure.families import Problem
from cholsolve.measure.machine import Machine
from cholsolve.measure.measurement import Ceilings, Measurement, measure_problem
from cholsolve.measure.request import Request

_PROCESSES = multiprocessing.get_context("forkserver")


class NotLoadedError(RuntimeError):
    """A row that lacked some of its routes for this reason would flatter us, so none is made."""


def preload(modules: list[str]) -> None:
    """Import these once for all children, and in no operation's time. None may initialise CUDA."""
    _PROCESSES.set_forkserver_preload([__name__, *modules])
    idle = _PROCESSES.Process()
    idle.start()
    idle.join()


def _serve(parent: Connection, find_machine: Callable[[], Machine], ceilings: Ceilings) -> None:
    """Answers each problem with the name of each route as it starts, and then a row or an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this.
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    machine = find_machine()
    while True:
        problem, left_out = parent.recv()
        try:
            parent.send(measure_problem(machine, problem, ceilings, left_out, parent.send))
        except ImportError as error:
            parent.send(NotLoadedError(f"a library cannot be loaded: {error}"))
        except MemoryError as error:
            parent.send(MemoryError(f"out of memory: {error}"))
        except Exception as error:
            traceback.print_exc()
            parent.send(ChildProcessError(f"{type(error).__name__}: {error}"))
        machine.release_memory()


class Worker:
    """Has one child at a time, and starts another when that one is lost."""

    def __init__(self, find_machine: Callable[[], Machine], ceilings: Ceilings) -> None:
        self._arguments = find_machine, ceilings
        self._child: tuple[BaseProcess, Connection] | None = None

    def measure(self, problem: Problem | Request, deadline: float, patience: float) -> Measurement:
        """A route that takes its process down is dropped, and the row measured again without it.

        Raises TimeoutError at `deadline` or after `patience` seconds in one route, MemoryError if
        ours does not fit, NotLoadedError, and ChildProcessError for a fault outside the routes.
        """
        left_out: dict[str, str] = {}
        while True:
            route = None
            try:
                self._connection().send((problem, left_out))
                while isinstance(answer := self._receive(deadline, patience), str):
                    route = answer
                return answer
            except (ChildProcessError, EOFError, ConnectionError) as error:
                status = self._stop(quietly=True)
                why = (
                    str(error) if isinstance(error, ChildProcessError) else f"exit status {status}"
                )
                if route is None:
                    raise ChildProcessError(why) from None
                left_out[route] = f"ended its process, {why}"
            except TimeoutError:
                self._stop(quietly=False)
                raise TimeoutError(f"out of time in {route or 'its preparation'}") from None

    def close(self) -> None:
        if self._child:
            self._stop(quietly=True)

    def _connection(self) -> Connection:
        if self._child is None:
            ours, theirs = _PROCESSES.Pipe()
            process = _PROCESSES.Process(target=_serve, args=(theirs, *self._arguments))
            process.start()
            theirs.close()
            self._child = process, ours
        return self._child[1]

    def _receive(self, deadline: float, patience: float) -> Measurement | str:
        seconds = min(patience, deadline - time.monotonic())
        if not self._connection().poll(None if seconds == math.inf else max(0, seconds)):
            raise TimeoutError
        answer: Measurement | str | Exception = self._connection().recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _stop(self, quietly: bool) -> int | None:
        """Returns only once the child is gone, and with it its work on the device."""
        assert self._child
        (process, connection), self._child = self._child, None
        if not quietly:
            process.terminate()  # It prints where it was.
            process.join(2)
        process.kill()
        process.join()
        connection.close()
        return process.exitcode
