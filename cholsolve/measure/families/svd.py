"""The SVD, against `gesvdj`, `gesvdaStridedBatched`, `gesvd` and `Xgesvdp`. The vendor works in
place on a column-major copy, takes a wide matrix as its transpose, and has no Hermitian form."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from cholsolve.measure import errors, gates, vendor, vendor_svd
from cholsolve.measure.case import Case, NoRouteError, describes, timed
from cholsolve.measure.errors import frobenius, sampled
from cholsolve.measure.inputs import adjoint, transpose
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.request import Request
from cholsolve.measure.routes import Bound, Route, cupy_route, linalg_routes, torch_routes
from cholsolve.tuning.svd import LARGEST_ORDER


class Decomposed(Case):
    """What comes from the SVD of a matrix of full rank."""

    family, vectors = "svd", True

    @classmethod
    def require_route(cls, request: Request) -> None:
        for name in "rcond", "rtol", "tol":
            if (value := request.options.get(name)) is not None:
                raise NoRouteError(f"there is no vendor route for {name}={value}")

    def inputs(self) -> Sequence[Any]:
        a, *others = super().inputs()
        return a + adjoint(a) if self.options.get("hermitian") else a, *others

    def tall_columns(self) -> Any:
        """What the vendor reads as A, or as its transpose if A is wide."""
        return self.a if self.a.shape[1] < self.a.shape[2] else transpose(self.a)

    def vendor_svds(self, machine: Machine, then: Callable[..., Any] | None) -> Iterator[Route]:
        """Their answer is (U, S, V^H), or what `then` makes of those and of the other operands
        within the timed call."""
        xp, batch, (n, m) = self.xp, self.batch, sorted(self.a.shape[1:])
        width = m if self.vectors and self.options.get("full_matrices") else n

        def bind(way: vendor.Way, build: Callable[..., Work], a: Any, *others: Any) -> Bound:
            square = way.batched and build is vendor_svd.gesvdj
            u = xp.empty((batch, m if square else width, m), a.dtype)
            s, v = xp.empty((batch, n), a.real.dtype), xp.empty((batch, n, n), a.dtype)
            work = way.work(machine, partial(build, vectors=int(self.vectors)), a, u, s, v)

            def factors() -> tuple[Any, Any, Any]:
                if not self.vectors:
                    return None, s, None
                ut, vh = u[:, :width], transpose(v) if build is vendor_svd.gesvd else v.conj()
                return (transpose(vh), s, ut) if self.a.shape[1] < m else (transpose(ut), s, vh)

            if then is None:
                return work, lambda _: factors()
            return lambda: (work(), then(*factors(), *others)), lambda results: results[1]

        batched = vendor.Way(batched=True)
        loops = vendor.ways(batch, m, vendor.LONGEST_SLOW_LOOP, 0)
        tried: list[tuple[str, vendor.Way, Callable[..., Work]]] = []
        if m <= vendor_svd.LARGEST_BATCHED:
            tried.append(("gesvdj{}", batched, vendor_svd.gesvdj))
        if width == n:
            tried.append(("gesvdaStrided{}", batched, vendor_svd.gesvda))
        for way in loops or [vendor.Way()] * (not tried):
            tried.append(("gesvdj", way, vendor_svd.gesvdj))
            # These wait for the device in each call, though not for all of a large matrix's work.
            if not way.streams or n > LARGEST_ORDER:
                tried += ("gesvd", way, vendor_svd.gesvd), ("Xgesvdp", way, vendor_svd.xgesvdp)
        operands = self.tall_columns(), *self.operands[1:]
        for name, way, routine in tried:
            yield Route(way.label(name), partial(bind, way, routine), operands)

    def multiply_adds(self) -> float:
        n, m = sorted(self.shapes[0][1:])
        return 3 * m * n * n + 10 * n**3 if self.vectors else m * n * n + n**3


_SHAPES = [(1048576, 3), (16384, 8), (4096, 32), (256, 128), (256, 1024, 32)]
_SHAPES += [(64, 512), (1, 1024), (1, 4096)]


@timed("svd", _SHAPES, slow=True, full_matrices=False)
@describes("svd")
class Svd(Decomposed):
    def answer(self, *results: Any) -> Any:
        return results

    def gate(self, *results: Any) -> float:
        return gates.svd(self.a, *results)

    def residual(self, answer: Any) -> Any:
        """The backward error, and the losses of orthogonality for each column."""
        a, u, s, vh = map(sampled, (self.a, *answer))
        backward, left, right = errors.svd(a, u, s, vh)
        return self.xp.stack([backward, left / u.shape[2] ** 0.5, right / vh.shape[1] ** 0.5])

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self.vendor_svds(machine, None)
        yield from linalg_routes(machine, "svd", self.a, self.options["full_matrices"])


@describes("svdvals")
class SingularValues(Decomposed):
    vectors = False

    def gate(self, s: Any) -> float:
        return gates.svdvals(self.a, s)

    def residual(self, s: Any) -> Any:
        """By the traces of A^H A and of its square."""
        x, squares = sampled(self.tall_columns()), sampled(s) ** 2
        second = squares.sum(axis=1) / frobenius(x) ** 2
        fourth = (squares**2).sum(axis=1) / frobenius(x @ adjoint(x)) ** 2
        return abs(second - 1) / 2 + abs(fourth - 1) / 4

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self.vendor_svds(machine, lambda _, s, __: s)
        yield cupy_route(partial(self.xp.linalg.svd, compute_uv=False), self.a)
        yield from torch_routes(machine, lambda torch, a: torch.linalg.svdvals(a), self.a)


@describes("svd", compute_uv=False)
class SvdWithoutVectors(SingularValues):
    pass
