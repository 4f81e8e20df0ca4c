"""The polar decomposition, against `Xpolar`, and the vendor's SVDs with CuPy's products."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from cholsolve.measure import errors, gates, vendor, vendor_svd
from cholsolve.measure.case import describes, form, timed
from cholsolve.measure.errors import sampled
from cholsolve.measure.families.svd import Decomposed
from cholsolve.measure.inputs import adjoint, transpose
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Bound, Route, torch_routes


@timed("polar", [(16384, 8), (256, 128), (64, 512), (1, 1024), (1, 4096)], slow=True)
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
        (m, n), left = self.a.shape[1:], self.options["side"] == "left"

        def factors(u: Any, s: Any, vh: Any) -> Any:
            vectors = u if left else adjoint(vh)
            return u @ vh, (vectors * s[:, None]) @ adjoint(vectors)

        def by_torch(torch: Any, a: Any) -> Any:
            if hasattr(torch.linalg, "polar") and not left and m >= n:
                return (*torch.linalg.polar(a),)
            return factors(*torch.linalg.svd(a, full_matrices=False))

        yield from self.vendor_svds(machine, factors)
        yield from torch_routes(machine, by_torch, self.a)
        # Its P has the order of the shorter side.
        if (m < n) == left and vendor.is_installed(machine, "cusolver", "Xpolar"):
            for way in vendor.ways(self.batch, m, vendor.LONGEST_SLOW_LOOP, 0):
                bind = partial(self._xpolar, machine, way)
                yield Route(way.label("Xpolar"), bind, (self.tall_columns(),))

    def _xpolar(self, machine: Machine, way: vendor.Way, a: Any) -> Bound:
        batch, n, _ = a.shape
        h, figures = self.xp.empty((batch, n, n), a.dtype), self.xp.empty((batch, 3), "float64")
        work = way.work(machine, vendor_svd.xpolar, a, h, figures)
        turned = self.options["side"] == "right"
        return (
            vendor.in_turn(partial(figures.fill, 0), work),
            lambda _: (transpose(a), transpose(h)) if turned else (a, h),
        )
