"""Products, against `gemm` and `gemm3m`, which are strided for a batch."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cholsolve.measure import errors, gates, inputs, vendor
from cholsolve.measure.case import Case, NoRouteError, checked, describes, form, timed
from cholsolve.measure.inputs import op
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request
from cholsolve.measure.routes import Bound, Route, cupy_route, torch_routes


def _with_integers(case: Case) -> Sequence[Any]:
    return np.arange(case.a.size, dtype=np.int8).reshape(case.a.shape), *case.operands[1:]


@timed("gemm", [(1, 4096), (32, 128), (1024, 32), (1, 32, 2**20), (1, 128, 2**20)])
@checked((20, 9000), (9000, 9))  # In more parts than one thread adds up.
@checked((5, 7), (7, 3), inputs=_with_integers)
@form(trans_b="C")
@form(trans_a="T")
@describes("gemm")
class Product(Case):
    margin, steady = 4, True

    @classmethod
    def row_call(cls, request: Request, batch: int, n: int, columns: int) -> Request:
        """With `columns`, the deep product A^T B, where K is that long."""
        shape = batch, columns or n, n
        return request._replace(shapes=(shape, shape), given={"trans_a": "T" if columns else "N"})

    @classmethod
    def require_route(cls, request: Request) -> None:
        if request.outputs.results[0][1] != request.dtype:
            raise NoRouteError("cuBLAS has no product of real matrices with a complex scalar")

    def inputs(self) -> Sequence[Any]:
        shape = self.batch, self.sizes["m"], self.sizes.get("n?", 1)
        return self.normal(0), self.normal(1), inputs.normal(self.xp, shape, self.dtype, seed=2)

    def _factors(self, a: Any, b: Any) -> tuple[Any, Any]:
        return op(a, self.options["trans_a"]), op(b, self.options["trans_b"])

    def gate(self, c: Any) -> float:
        a, b = self._factors(self.a.astype(self.dtype), self.operands[1])
        return gates.gemm(self.options["alpha"] * a, b, c, self.options["beta"] * self.operands[2])

    def residual(self, c: Any) -> Any:
        left, right = self._factors(*self.operands[:2])
        a, old, new = map(errors.sampled_rows, (left, self.operands[2], c))
        b = errors.sampled(right, len(a))
        return errors.product(self.options["alpha"] * a, b, new, self.options["beta"] * old)

    def rivals(self, machine: Machine) -> Iterator[Route]:
        alpha, beta, operands = self.options["alpha"], self.options["beta"], tuple(self.operands)
        trans = vendor.TRANS[self.options["trans_a"]], vendor.TRANS[self.options["trans_b"]]

        def cublas(name: str, a: Any, b: Any, c: Any) -> Bound:
            return vendor.gemm(machine, c, a, b, alpha, beta, trans, name), lambda _: c

        def with_operators(a: Any, b: Any, c: Any) -> Any:
            left, right = self._factors(a, b)
            product = left @ right if alpha == 1 else alpha * (left @ right)
            return product + beta * c if beta else product

        yield Route(vendor.strided("gemm", self.batch), partial(cublas, "gemm"), operands)
        if "complex" in self.dtype:
            if (alpha, beta) == (1, 0) and vendor.ADJOINT not in trans:
                bind = partial(_four_real, machine, trans)
                yield Route("four real products", bind, operands, "four_real")
            if self.batch == 1 or self.dtype == "complex64":  # complex128 has no batched one.
                yield Route(
                    vendor.strided("gemm3m", self.batch), partial(cublas, "gemm3m"), operands
                )
        yield cupy_route(with_operators, *operands)
        yield from torch_routes(machine, lambda _, *tensors: with_operators(*tensors), *operands)

    def multiply_adds(self) -> float:
        return self.sizes["m"] * self.sizes.get("n?", 1) * self.sizes["k"]

    def bytes(self) -> float:
        return super().bytes() + int(self.operands[2].nbytes) * bool(self.options["beta"])


def _four_real(machine: Machine, trans: tuple[int, int], a: Any, b: Any, c: Any) -> Bound:
    """Splits the operands, multiplies the parts with cuBLAS, and interleaves the result."""
    (ar, ai), (br, bi), (cr, ci) = (
        machine.xp.empty((2, *x.shape), x.real.dtype) for x in (a, b, c)
    )
    real = partial(vendor.gemm, machine, trans=trans)
    products = vendor.in_turn(
        real(cr, ar, br), real(cr, ai, bi, -1, 1), real(ci, ar, bi), real(ci, ai, br, 1, 1)
    )

    def run() -> None:
        ar[...], ai[...], br[...], bi[...] = a.real, a.imag, b.real, b.imag
        products()
        c.real, c.imag = cr, ci

    return run, lambda _: c
