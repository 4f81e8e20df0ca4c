"""Calls that have gradients, and a loss for each, on NumPy arrays or PyTorch tensors alike."""

import itertools
from typing import NamedTuple

import numpy as np

from cholsolve.measure.inputs import adjoint, normal

N = 3


class Case(NamedTuple):
    function: str
    matrix: str  # "hermitian", "triangular" or "general".
    shapes: tuple
    options: dict

    def __str__(self):
        shapes = ["x".join(map(str, shape)) for shape in self.shapes]
        return "-".join([self.function, *shapes, *map(str, self.options.values())])

    @property
    def upper(self):
        return self.options.get("upper") or self.options.get("UPLO") == "U"

    def inputs(self, *dtypes):
        """Well conditioned, with distinct eigenvalues, and with every entry filled in."""
        a, *others = (
            normal(np, shape, dtype, seed)
            for seed, (shape, dtype) in enumerate(zip(self.shapes, itertools.cycle(dtypes)))
        )
        if self.matrix == "hermitian":
            a = (a + adjoint(a)) / 2
        a += np.eye(*a.shape[-2:]) * (4 + 2 * np.arange(a.shape[-1]))
        # Rows out of order make LU pivot.
        return [np.roll(a, 1, axis=-2) if self.matrix == "general" else a, *others]


def _cases():
    one, two, sides = (N, N), (2, N, N), (2, N, 2)
    # The matrix alone, the right-hand side alone and both are broadcast.
    pairs = [(two, sides), (one, sides), (two, (N,)), ((2, 1, N, N), sides)]
    for upper, pair in zip(itertools.cycle([False, True]), pairs + pairs[1:]):
        yield "cho_solve", "triangular", pair, {"upper": upper}
        yield "solve", "hermitian", pair, {"assume_a": "pos", "upper": upper}
    for pair in pairs:
        yield "solve", "general", pair, {}
    for upper in False, True:
        yield "cholesky", "hermitian", (two,), {"upper": upper}
        yield "cho_inverse", "triangular", (two,), {"upper": upper}
        yield "inv", "hermitian", (two,), {"assume_a": "pos", "upper": upper}
        for unit in False, True:
            yield "inv_triangular", "triangular", (two,), {"upper": upper, "unit_diagonal": unit}
    variants = itertools.product([False, True], [True, False], "NTC")
    for turn, (upper, left, trans) in enumerate(variants):
        a, b = pairs[turn % 4]
        options = {"upper": upper, "left": left, "trans": trans, "unit_diagonal": turn % 5 == 0}
        yield (
            "solve_triangular",
            "triangular",
            (a, b if left or len(b) == 1 else (2, 2, N)),
            options,
        )
    for turn, (trans_a, trans_b) in enumerate(itertools.product("NTC", repeat=2)):
        a, b = (2, N) if trans_a == "N" else (N, 2), (N, 4) if trans_b == "N" else (4, N)
        shapes = [((2, *a), b), ((2, *a), (N,)), (a, (2, *b)), ((2, 1, *a), (2, *b))][turn % 4]
        alpha = (-2, 0.5, 1 - 2j)[(turn + turn // 3) % 3]
        yield "gemm", "general", shapes, {"trans_a": trans_a, "trans_b": trans_b, "alpha": alpha}
    yield "gemm", "general", (two, (N,)), {"trans_a": "N", "trans_b": "T", "alpha": 1}
    yield "cholesky_ex", "hermitian", (one,), {}
    yield "solve_refined", "general", (two, sides), {}
    yield "solve_refined", "hermitian", (one, (N,)), {"assume_a": "pos", "upper": True}
    for function in "sqrtmh", "logmh", "expmh":
        yield function, "hermitian", (two,), {}
    yield "powmh", "hermitian", (one,), {"p": -0.25, "UPLO": "U"}
    yield "cho_logdet", "triangular", (two,), {}
    yield "solve_ex", "general", (two, sides), {}
    yield "solve_ex", "hermitian", (one, (N,)), {"assume_a": "pos"}
    for function in "inv", "slogdet", "det", "eig", "eigvals":
        yield function, "general", (two,), {}
    for function in "slogdet", "det":
        yield function, "general", (one,), {}
    for shape in two, (4, 2), (2, 4):
        yield "qr", "general", (shape,), {}
    yield "qr", "general", ((4, 2),), {"mode": "r"}
    yield "qr", "general", ((2, 4),), {"mode": "complete"}
    tall, wide = (4, N), (2, N, 4)
    for shape in two, tall, wide:
        yield "svd", "general", (shape,), {"full_matrices": False}
        yield "pinv", "general", (shape,), {}
        for side in "right", "left":
            yield "polar", "general", (shape,), {"side": side}
    for shape in (5, N), wide:
        yield "svd", "general", (shape,), {"full_matrices": True}
        yield "svdvals", "general", (shape,), {}
    yield "svd", "hermitian", (two,), {"compute_uv": False, "hermitian": True}
    yield "pinv", "hermitian", (two,), {"hermitian": True}
    for pair in (tall, (2, 4, 2)), (wide, (N,)):
        yield "lstsq", "general", pair, {}
    yield "lstsq", "general", ((2, *tall), (4,)), {"method": "qr"}
    for function, uplo in itertools.product(["eigh", "eigvalsh"], "LU"):
        yield function, "hermitian", (two,), {"UPLO": uplo}


CASES = [Case(*case) for case in _cases()]
# These are run in single precision too, which solve_refined refuses. It has the rule of solve_ex.
ONE_OF_EACH = list(
    {(c.function, c.matrix): c for c in CASES[::-1] if c.function != "solve_refined"}.values()
)


def members(result):
    return list(result) if isinstance(result, tuple) else [result]


def has_singular_vectors(case):
    return case.function == "svd" and case.options.get("compute_uv", True)


def without_phases(u, s, vh):
    """What an SVD determines."""
    u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
    return (u * u.conj()).real, s, (vh * vh.conj()).real, u @ vh


def _places(eigenvalues):
    """The rank of each eigenvalue in an order that every solver agrees on."""
    values = np.array(eigenvalues.tolist())
    return np.argsort(np.argsort(values.real + 0.3 * values.imag))


def weights_for(case, result):
    """Random, for `loss`: an array like each member, or a Hermitian matrix for each eigenvector."""
    found = []
    if has_singular_vectors(case):
        result = without_phases(*result)
    for place, member in enumerate(members(result)):
        dtype, shape = str(member.dtype).removeprefix("torch."), tuple(member.shape)
        if dtype == "int32":
            found.append(None)
            continue
        dtype = np.result_type(dtype, "float64").name  # The same weights in both precisions.
        if not case.function.startswith("eig"):
            found.append(normal(np, shape, dtype, 10 + place))
        elif place == 0:
            found.append(normal(np, (N,), dtype, 10)[_places(member)])
        else:
            forms = normal(np, (N, N, N), dtype, 11)
            found.append((forms + adjoint(forms))[_places(members(result)[0])])
    return found


def _halved_slopes(vectors, forms):
    """C_j v_j in each column j."""
    return (forms * vectors.mT[..., None, :]).sum(-1).mT


def loss(case, result, convert=np.asarray):
    """Real and linear in the result, but v^H C v in an eigenvector, whose phase is arbitrary."""
    total, parts = 0, without_phases(*result) if has_singular_vectors(case) else members(result)
    for member, weight in zip(parts, weights_for(case, result), strict=True):
        if weight is not None:
            weight = convert(weight)
            weight = _halved_slopes(member, weight) if weight.ndim > member.ndim else weight
            total = total + (weight.conj() * member).real.sum()
    return total


def cotangent(case, result):
    """That of `loss`."""
    if has_singular_vectors(case):
        (u, s, vh), (on_u, gs, on_vh, on_both) = result, weights_for(case, result)
        gu, gvh, k = np.zeros_like(u), np.zeros_like(vh), s.shape[-1]
        gu[..., :k] = 2 * on_u * u[..., :k] + on_both @ adjoint(vh[..., :k, :])
        gvh[..., :k, :] = 2 * on_vh * vh[..., :k, :] + adjoint(u[..., :k]) @ on_both
        return gu, gs, gvh
    found = [
        2 * _halved_slopes(member, w) if w is not None and w.ndim > member.ndim else w
        for member, w in zip(members(result), weights_for(case, result), strict=True)
    ]
    return tuple(found) if isinstance(result, tuple) else found[0]
