"""The polar decomposition, against the vendor's SVDs and then CuPy's products."""

from collections.abc import Iterator
from typing import Any

from cholsolve.measure import errors, gates
from cholsolve.measure.case import describes, form
from cholsolve.measure.errors import sampled
from cholsolve.measure.families.svd import Decomposed
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route


@form(side="left")
@describes("polar")
class Polar(Decomposed):
    def answer(self, *results: Any) -> Any:
        return results

    def gate(self, u: Any, p: Any) -> float:
        return gates.polar(self.a, u, p, self.options["side"])

    def residual(self, answer: Any) -> Any:
        """The backward error, and the loss of orthogonality for each column."""
        a, u, p = map(sampled, (self.a, *answer))
        backward, loss = errors.polar(a, u, p, self.options["side"])
        return self.xp.stack([backward, loss / min(a.shape[1:]) ** 0.5])

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def factors(u: Any, s: Any, vh: Any) -> Any:
            vectors = u if self.options["side"] == "left" else adjoint(vh)
            return u @ vh, (vectors * s[:, None]) @ adjoint(vectors)

        return self.vendor_svds(machine, factors)
