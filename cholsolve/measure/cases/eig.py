"""Eigenvalues and right eigenvectors. The vendor takes one column-major matrix a call."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor_eigen
from cholsolve.measure.case import Case, Problem, Route, our_route, torch_routes
from cholsolve.measure.cases.eigh import joined, residual
from cholsolve.measure.machine import Machine
from cholsolve.tuning.eig import LARGEST_ORDER


def eig(machine: Machine, problem: Problem) -> Case:
    xp, n, join = machine.xp, problem.n, partial(joined, machine)
    a = inputs.normal(xp, (problem.batch, n, n), problem.dtype)

    def geev(_: Any, work: Any) -> Any:
        call, w, columns = vendor_eigen.xgeev(machine, work)

        def result(_: None) -> Any:
            v = columns.swapaxes(-1, -2)
            if a.dtype.kind == "f":  # A pair comes as its real part and then its imaginary part.
                side, before, after = w.imag[:, None], xp.roll(v, 1, -1), xp.roll(v, -1, -1)
                v = xp.where(side > 0, v + 1j * after, xp.where(side < 0, before - 1j * v, v))
            return join(w, v)

        return call, result

    routes = [
        our_route(machine, partial(cholsolve.eig, check=False), join),
        Route("vendor", "Xgeev", geev),
        *torch_routes(machine, lambda torch, m, _: torch.linalg.eig(m), join),
    ]
    operands, judge = (a, inputs.column_major(a)), partial(residual, machine, a)
    flops = problem.flops(12 * n**3)
    return Case(operands, routes, judge, flops, 2 * a.nbytes, handed_off=n > LARGEST_ORDER)


CASES = {"eig": eig}
