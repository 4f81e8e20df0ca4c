"""Eigenvalues and right eigenvectors, against `Xgeev`, which takes one matrix a call."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cholsolve.measure import gates, vendor_eigen
from cholsolve.measure.case import describes, timed
from cholsolve.measure.errors import wide
from cholsolve.measure.families.eigh import Eigenproblem
from cholsolve.measure.inputs import transpose
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, torch_routes


@timed("eig", [(512, 3), (1024, 32), (36, 128), (1, 256)], slow=True)
@describes("eig", "eigvals")
class Eig(Eigenproblem):
    def gate(self, w: Any, *v: Any) -> float:
        if v:
            return gates.eig(self.a, w, *v)
        exact = np.linalg.eigvals(wide(self.a))
        nearest = abs(w[:, None] - exact[..., None]).argmin(axis=2)
        return gates.distance(np.take_along_axis(w, nearest, 1), exact, self.n)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        xp, name = self.xp, self.request.function

        def geev(a: Any) -> Bound:
            w, columns = xp.empty(a.shape[:2], a.dtype.char.upper()), xp.empty_like(a)
            work = vendor_eigen.xgeev(machine, a, w, columns, int(self.vectors))

            def answer(_: None) -> Any:
                v = transpose(columns)
                if self.vectors and a.dtype.kind == "f":  # A pair is its real and imaginary parts.
                    side, before, after = w.imag[:, None], xp.roll(v, 1, -1), xp.roll(v, -1, -1)
                    v = xp.where(side > 0, v + 1j * after, xp.where(side < 0, before - 1j * v, v))
                return self.answer(w, v)

            return work, answer

        yield Route("Xgeev", geev, (transpose(self.a),))
        yield from torch_routes(machine, lambda torch, a: getattr(torch.linalg, name)(a), self.a)

    def multiply_adds(self) -> float:
        return self.n**3 * (12 if self.vectors else 5)
