"""The measures of error, for one matrix or a batch, in NumPy or CuPy.

The gates take them of every matrix on the host. The benchmark takes them of a sample on the card.
"""

from typing import Any

import numpy as np

from cholsolve.measure.inputs import adjoint


def wide(a: Any) -> Any:
    return a.astype(np.result_type(a.dtype, np.float64))


def unit_lower(packed: Any) -> Any:
    """What is below the diagonal, with ones on it."""
    lower, index = np.tril(packed, -1), np.arange(min(packed.shape[-2:]))
    lower[..., index, index] = 1
    return lower


def spread(extent: int, count: int) -> Any:
    """Evenly spread indices, the first and last among them."""
    return np.unique(np.linspace(0, extent - 1, count).round().astype(int))


def sampled(batch: Any, count: int = 8) -> Any:
    """A copy of a few items in double precision."""
    return wide(batch[spread(len(batch), count)])


def sampled_rows(matrices: Any) -> Any:
    """Some rows of some matrices, with a row from every tile up to order 32,768."""
    batch, n = matrices.shape[:2]
    return wide(matrices[spread(batch, max(2, 2**14 // n))[:, None], spread(n, 512)])


def frobenius(a: Any) -> Any:
    """Without squaring anything out of range."""
    sizes = abs(a.astype(np.result_type(a.dtype, np.float64), copy=False))
    unit = np.maximum(sizes.max(axis=(-2, -1)), 1e-300) if a.size else np.ones(())
    return unit * ((sizes / unit[..., None, None]) ** 2).sum(axis=(-2, -1)) ** 0.5


def relative(residual: Any, a: Any) -> Any:
    """Of a zero matrix, any residual but zero is too much."""
    return frobenius(residual) / np.maximum(frobenius(a), 1e-300)


def orthogonality(q: Any) -> Any:
    product, index = adjoint(wide(q)) @ wide(q), np.arange(q.shape[-1])
    product[..., index, index] -= 1
    return frobenius(product)


def solution(a: Any, b: Any, x: Any) -> Any:
    """The backward error of A X = B."""
    return frobenius(b - a @ x) / (frobenius(a) * frobenius(x))


def least_squares(a: Any, b: Any, x: Any) -> Any:
    """The backward error of the normal equations."""
    size = frobenius(a) * (frobenius(a) * frobenius(x) + frobenius(b))
    return frobenius(adjoint(a) @ (b - a @ x)) / size


def product(a: Any, b: Any, c: Any, plus: Any = 0) -> Any:
    """Of C = A B + `plus`: entry by entry, relative to |A| |B| + |`plus`|."""
    size = np.maximum(abs(a) @ abs(b) + abs(plus), np.finfo(np.float64).tiny)
    return abs(c - (a @ b + plus)) / size


def row_order(pivots: Any, rows: int) -> Any:
    """In which one matrix's swaps leave its rows."""
    order = list(range(rows))
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other] = order[other], order[row]
    return np.array(order, int)


def lu(a: Any, packed: Any, u: Any, pivots: Any) -> Any:
    """||P A - L U|| / ||A|| of one matrix, where L is below the diagonal of `packed`."""
    return relative(a[row_order(pivots, len(a))] - unit_lower(packed) @ u, a)


def eigenpairs(a: Any, w: Any, v: Any, b: Any = None) -> Any:
    """||A V - B V diag(w)|| / ||A||."""
    return relative(a @ v - (v if b is None else b @ v) * w[..., None, :], a)


def svd(a: Any, u: Any, s: Any, vh: Any) -> tuple[Any, Any, Any]:
    """||A - U S V^H|| / ||A||, ||I - U^H U|| and ||I - V^H V||, full or reduced."""
    k = s.shape[-1]
    residual = a - (u[..., :k] * s[..., None, :]) @ vh[..., :k, :]
    return relative(residual, a), orthogonality(u), orthogonality(adjoint(vh))


def polar(a: Any, u: Any, p: Any, side: str) -> tuple[Any, Any]:
    """||A - U P|| / ||A||, or with P U; and the loss of orthogonality along U's shorter side."""
    backward = relative(a - (p @ u if side == "left" else u @ p), a)
    return backward, orthogonality(u if u.shape[-2] >= u.shape[-1] else adjoint(u))
