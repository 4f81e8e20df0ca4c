"""The gradient of `polar`, in the bases of A = W S V^H. It has quotients by sums of singular
values, but none by their differences."""

import cholsolve
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import adjoint, plus_adjoint, transpose
from cholsolve.grad.backend import Backend, anywhere, is_complex, nan_unless, without_derivative
from cholsolve.grad.eigensolvers import has_a_tie
from cholsolve.grad.rules import Step, rule
from cholsolve.grad.svd import background_of

_NOISE = 4  # A singular value within this many eps of its background may as well be zero.


@rule(cholsolve.polar, inputs=1, results=True, needs_entries=True)
def polar(backend: Backend, step: Step, gu: Array | None, gp: Array | None) -> list[Array]:
    a = backend.cast(step.inputs[0], step.results[0].dtype)
    w, s, vh = backend.linalg.svd(a, full_matrices=False, check=False)
    transposed, parts = (transpose(vh), s, transpose(w)), []
    if gu is not None and a.shape[-2] >= a.shape[-1]:
        parts.append(_through_u(backend, w, s, vh, gu))
    elif gu is not None:
        parts.append(transpose(_through_u(backend, *transposed, transpose(gu))))
    if gp is not None and step.options["side"] == "right":
        parts.append(_through_p(backend, w, s, vh, gp))
    elif gp is not None:
        parts.append(transpose(_through_p(backend, *transposed, transpose(gp))))
    ga = sum(parts[1:], parts[0])
    if backend.differentiated:  # The vectors have no derivative at a repeated value.
        ga = without_derivative(backend, ga, s[..., None], has_a_tie(backend, s))
    return [ga]


def _through_u(backend: Backend, w: Array, s: Array, vh: Array, gu: Array) -> Array:
    """W ((K - K^H) / (s[i] + s[j])) V^H with K = W^H Gu V, and what Gu V has outside the span of
    W, over S. A is not wide."""
    xp, gemm, row = backend.xp, backend.linalg.gemm, s[..., None, :]
    turned = gemm(gu, vh, trans_b="C")
    k = gemm(w, turned, trans_a="C")
    noise = _NOISE * xp.finfo(s.dtype).eps * background_of(backend, w, s, adjoint(vh))
    sums = row + transpose(row)
    vanishing = sums <= noise + transpose(noise)
    factor = gemm(w, (k - adjoint(k)) / xp.where(vanishing, 1, sums))
    if w.shape[-2] > w.shape[-1]:
        factor = factor + (turned - gemm(w, k)) / xp.where(row <= noise, 1, row)
    elif not is_complex(w):  # One zero leaves only a sign open, and U is smooth with either.
        vanishing = vanishing & (backend.eye(k) == 0)
    return nan_unless(xp, ~(anywhere(vanishing) & anywhere(gu != 0)), gemm(factor, vh))


def _through_p(backend: Backend, w: Array, s: Array, vh: Array, gp: Array) -> Array:
    """W (s[i] / (s[i] + s[j]) M) V^H with M = V^H G V and G = Gp + Gp^H, for P = V S V^H. The
    values that a wide A lacks are zeros. Where both are zero, s[i] has half of the sum."""
    xp, gemm, column = backend.xp, backend.linalg.gemm, s[..., None]
    turned = gemm(vh, plus_adjoint(gp))
    m, sums = gemm(turned, vh, trans_b="C"), column + transpose(column)
    shares = xp.where(sums == 0, 0.5, column / xp.where(sums == 0, 1, sums))
    if vh.shape[-2] == vh.shape[-1]:
        return gemm(w, gemm(shares * m, vh))
    return gemm(w, turned + gemm((shares - 1) * m, vh))
