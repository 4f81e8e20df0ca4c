"""Least squares, pseudo-inverses and ranks, against the vendor's SVDs and then CuPy's arithmetic.
Least squares by QR is against `gelsBatched`, and `geqrf` with `trsm`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cholsolve.measure import errors, gates, inputs, vendor, vendor_svd
from cholsolve.measure.case import Case, checked, describes
from cholsolve.measure.errors import frobenius, sampled, wide
from cholsolve.measure.families.svd import Decomposed
from cholsolve.measure.inputs import adjoint, transpose
from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route, linalg_routes, torch_routes

_CLEAR = 1e-5  # A cut-off at which the rank of every input here is clear.


@describes("matrix_rank")
class Rank(Decomposed):
    vectors = False

    def inputs(self) -> Sequence[Any]:
        (a,), shape = super().inputs(), self.shapes[0][1:]
        return [a + 8 * max(shape) ** 0.5 * self.xp.eye(*shape, dtype=a.dtype)]

    def gate(self, rank: Any) -> float:
        return np.inf if self.residual(rank).any() else 0

    def residual(self, rank: Any) -> Any:
        return abs(rank - min(self.a.shape[1:]))

    def rivals(self, machine: Machine) -> Iterator[Route]:
        cut_off = max(self.a.shape[1:]) * np.finfo(self.dtype).eps
        yield from self.vendor_svds(machine, lambda _, s, __: (s > cut_off * s[:, :1]).sum(axis=1))
        yield from linalg_routes(machine, "matrix_rank", self.a)


@describes("pinv")
class PseudoInverse(Decomposed):
    def gate(self, x: Any) -> float:
        m, n = self.shapes[0][1:]
        return gates.lstsq(self.a, np.eye(m, dtype=self.dtype), x, min(m, n), _CLEAR)

    def residual(self, inverse: Any) -> Any:
        a, x = sampled(self.a), sampled(inverse)
        product = a @ (x @ a) if a.shape[1] > a.shape[2] else (a @ x) @ a
        return frobenius(product - a) / (frobenius(a) ** 2 * frobenius(x))

    def rivals(self, machine: Machine) -> Iterator[Route]:
        yield from self.vendor_svds(machine, lambda u, s, vh: adjoint(vh) / s[:, None] @ adjoint(u))
        yield from linalg_routes(machine, "pinv", self.a)


def _of_low_rank(case: Case) -> Sequence[Any]:
    """Exactly so, and with columns in different units."""
    m, n, rank = *case.shapes[0][1:], case.sizes["minmn"] - 2
    left, right = (inputs.normal(np, sides, case.dtype, m) for sides in ((m, rank), (rank, n)))
    a = np.round(4 * left) @ np.round(4 * right) * 2.0 ** (np.arange(n) % 4)
    return a[None].astype(case.dtype), case.operands[1]


@checked((2100, 5), (2100, 2))  # So tall that several warps share each reduction.
@checked((40, 36), (40, 2), inputs=_of_low_rank)  # A warp finds the least norm.
@checked((5, 260), (5, 2), inputs=_of_low_rank)  # Several warps share the columns.
@describes("lstsq")
class LeastSquares(Decomposed):
    def gate(self, x: Any, _residuals: Any, found: Any, _values: Any) -> float:
        (a, b), rank = self.operands, int(np.linalg.matrix_rank(wide(self.a[0])))
        return gates.lstsq(a, b, x, rank, _CLEAR) if all(found == rank) else np.inf

    def residual(self, x: Any) -> Any:
        return errors.least_squares(*map(sampled, (*self.operands, x)))

    def rivals(self, machine: Machine) -> Iterator[Route]:
        def solve(u: Any, s: Any, vh: Any, b: Any) -> Any:
            return adjoint(vh) @ ((adjoint(u) @ b) / s[..., None])

        return self.vendor_svds(machine, solve)


@checked((2100, 5), (2100, 2))
@describes("lstsq", method="qr")
class LeastSquaresByQr(LeastSquares):
    def rivals(self, machine: Machine) -> Iterator[Route]:
        n, joined = self.n, transpose(self.xp.concatenate(self.operands, axis=2))
        gels = partial(vendor_svd.gels, n=n)
        for way in vendor.qr_ways(self.batch, self.sizes["m"]):
            name = "gels{}" if way.batched else "geqrf, trsm"
            yield way.route(machine, name, gels, [joined], lambda x: transpose(x[:, n:, :n]))
        yield from torch_routes(
            machine, lambda torch, a, b: torch.linalg.lstsq(a, b).solution, *self.operands
        )

    def multiply_adds(self) -> float:
        m, n, k = *self.shapes[0][1:], self.shapes[1][2]
        return m * n * n - n**3 / 3 + 2 * m * n * k
