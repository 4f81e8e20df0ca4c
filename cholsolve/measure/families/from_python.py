"""Cholesky as a program calls it, by the host's clock: under `enable()` against plain PyTorch, and
with the default check=True against check=False."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

from cholsolve.measure.case import Case, NoRouteError, timed
from cholsolve.measure.families.cholesky import Cholesky
from cholsolve.measure.families.cholesky_backward import CholeskyBackward
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route

_SHAPES = [(1, 16), (1, 128), (1, 512), (4096, 32)]


def _enabled(machine: Machine) -> AbstractContextManager[object]:
    import cholsolve.torch

    return cholsolve.torch.enable(cpu=not machine.torch.cuda.is_available())


class _UnderEnable(Case):
    baseline = "torch"

    def our_route(self, machine: Machine) -> Route:
        """The very same program as PyTorch's."""
        if machine.torch is None:
            raise NoRouteError("timing enable() needs PyTorch's CUDA build")
        plain = next(route for route in self.rivals(machine) if route.kind == "torch")
        return plain._replace(name="ours", kind="ours", setting=partial(_enabled, machine))


@timed("enable", _SHAPES)
class Enabled(_UnderEnable, Cholesky):
    pass


@timed("enable_backward", _SHAPES)
class EnabledBackward(_UnderEnable, CholeskyBackward):
    pass


@timed("check", [(1048576, 4), (4096, 32), (1, 128)], check=True)
class Checked(Cholesky):
    baseline = "unchecked"

    def rivals(self, machine: Machine) -> Iterator[Route]:
        unchecked = Cholesky(self.request._replace(given={}), self.xp, self.operands)
        yield unchecked.our_route(machine)._replace(name="check=False", kind="unchecked")
        yield from super().rivals(machine)
