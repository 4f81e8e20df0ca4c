"""What the gradients of spectral decompositions share: the division by gaps that may be rounding.

In the basis of the vectors, such a gradient has the values' cotangents `gw` on its diagonal, and a
quotient by w[j] - w[i] elsewhere. The errors of the quotients are estimated, and weighed against
the whole: one poor quotient among thousands costs no digit.
"""

from functools import reduce
from typing import Any, NamedTuple

from cholsolve.api.signature import Array
from cholsolve.grad.backend import (
    MATRIX_AXES,
    Backend,
    diagonal,
    has_a_digit,
    is_complex,
    nan_unless,
    norm,
    transpose,
)

_REPEATED = 4  # A gap within this many of its rounding errors is unresolved.
_CLOSE = 512  # Past this many of the matrix's, a quotient is as good as its numerator.
_SMOOTH = 16  # The quotients of a matrix function are within this factor of `gw`.
_TIED = 4  # The weight of a quotient that is missing, against one that is only inaccurate.


class Gaps(NamedTuple):
    """Each has shape (..., k, k), for the pairs among k values."""

    widths: Array  # w[j] - w[i].
    spacing: Array  # Of the floating-point numbers there.
    error: Array  # What rounding typically does to the width.
    usual: Array  # What it would do if no value were smaller than the matrix's entries.
    counted: Array  # The pairs that have a quotient.

    @property
    def tied(self) -> Array:
        return self.counted & (self.widths == 0)

    @property
    def repeated(self) -> Array:
        return self.counted & (abs(self.widths) <= _REPEATED * self.error)

    @property
    def close(self) -> Array:
        return self.counted & (abs(self.widths) <= _CLOSE * (self.error + self.usual))


class Quotients(NamedTuple):
    gaps: Gaps
    numerators: Array
    terms: Array  # The typical size of what a numerator sums, or 0 if its vectors are unused.
    slopes: Array  # The size of the quotient, if the loss is of a matrix function V f(w) V^H.

    def without(self, xp: Any, pairs: Array) -> "Quotients":
        numerators, terms = (xp.where(pairs, 0, x) for x in (self.numerators, self.terms))
        return self._replace(numerators=numerators, terms=terms)


def larger(xp: Any, row: Array) -> Array:
    """Of each pair."""
    return xp.maximum(row, transpose(row))


def root_mean_square(xp: Any, w: Array) -> Array:
    return norm(xp, w[..., None, :]) / w.shape[-1] ** 0.5


def gaps_between(backend: Backend, w: Array, background: Array) -> Gaps:
    """Each value is uncertain by eps times its own size and its `background`, a row."""
    xp, eps, row = backend.xp, backend.xp.finfo(w.dtype).eps, w[..., None, :]
    widths, spacing = row - transpose(row), eps * larger(xp, abs(row))
    error, usual = spacing + eps * larger(xp, background), eps * root_mean_square(xp, w)
    return Gaps(widths, spacing, error, usual, backend.eye(widths) == 0)


def ties(backend: Backend, w: Array) -> Array:
    return gaps_between(backend, w, w[..., None, :]).tied


def without_second_derivative(backend: Backend, gw: Array, w: Array, repeated: Array) -> Array:
    """`gw`, with a derivative of NaN where values repeat. Differentiating the formulas there
    would drop the terms that couple the equal values."""
    if not backend.differentiated:
        return gw
    xp, simple = backend.xp, ~repeated.any(axis=MATRIX_AXES, keepdims=True)
    # The branch that is never taken gets a cotangent of 0, and 0 times NaN is NaN.
    return xp.where(xp.ones_like(simple[..., 0]), gw, nan_unless(xp, simple, w[..., None])[..., 0])


def divided(xp: Any, x: Array, gaps: Array) -> Array:
    """0 where the gap is 0, with no division by it to spoil a second derivative."""
    return xp.where(gaps == 0, 0, x / xp.where(gaps == 0, 1, gaps))


def term_sizes(xp: Any, gv: Array) -> Array:
    """The typical entry in each column of V^H Gv, as a row."""
    return norm(xp, gv, -2) / gv.shape[-2] ** 0.5


def quotients(xp: Any, gaps: Gaps, numerators: Array, terms: Array, gw: Array) -> Quotients:
    """`terms` is a row, from `term_sizes`."""
    row, terms = gw[..., None, :], larger(xp, terms)
    # Where f is 0, as the logarithm is at 1, the vectors look unused and only `gw` shows it.
    used = terms != 0
    suspect = used | (gaps.repeated & used.any(axis=MATRIX_AXES, keepdims=True))
    slopes = xp.where(suspect, larger(xp, abs(row)), abs(row - transpose(row)))
    return Quotients(gaps, numerators, terms, slopes)


def cancelling(xp: Any, parts: Quotients, overlap: Array, gw: Array | None) -> Array:
    """The close pairs whose quotient is 0 but for rounding, as for a loss on their whole subspace.
    `overlap` has the sizes of the entries of V^H Gv."""
    noise = 8 * xp.finfo(parts.terms.dtype).eps * parts.terms
    cancel = parts.gaps.close & (abs(parts.numerators) <= noise) & (overlap > 2 * noise)
    if gw is None:
        return cancel
    # The cotangents of a matrix function cancel too, but its quotient is 0 only if f' is. `gw`
    # shows that, unless the diagonal of the function's own cotangent is 0.
    shown = larger(xp, diagonal(overlap)[..., None, :]) > 2 * noise
    return cancel & shown & (larger(xp, abs(gw)[..., None, :]) == 0)


def resolved(xp: Any, gw: Array, between: Quotients, *others: Quotients) -> Array:
    """Whether rounding leaves a digit of a gradient with these parts. Of shape (..., 1, 1)."""
    errors, sizes = zip(*(_error_and_size(xp, x) for x in (between, *others)), strict=True)
    # A loss on the vectors alone has a scale even at its minimum, where the gradient is 0.
    largest = xp.finfo(gw.dtype).eps * xp.amax(between.terms, axis=MATRIX_AXES, keepdims=True)
    whole = norm(xp, gw[..., None])
    whole = reduce(
        xp.hypot, sizes, xp.where(whole == 0, _ratio(xp, largest, between.gaps.usual), whole)
    )
    exists = has_a_digit(reduce(xp.hypot, errors), whole)
    if gw.shape[-1] == 1:
        return exists
    # At a multiple of I where f is 0, as for log(I), no cotangent may show the function.
    shown = (between.gaps.widths != 0) | (between.terms != 0)
    return exists & shown.any(axis=MATRIX_AXES, keepdims=True)


def _error_and_size(xp: Any, parts: Quotients) -> tuple[Array, Array]:
    gaps, numerators, terms, slopes = parts
    widths = xp.where(gaps.tied, gaps.spacing / _TIED, abs(gaps.widths))
    sizes = _ratio(xp, abs(numerators), widths)
    # The numerator of a matrix function shrinks with the gap, so that the gap's error cancels. Any
    # other quotient inherits it.
    smooth = sizes <= _SMOOTH * xp.amax(slopes, axis=-1, keepdims=True)
    smooth = (smooth & (slopes != 0)) | (sizes == 0)
    inherited = xp.where(smooth, 0, sizes * _ratio(xp, gaps.error, widths))
    rounded = _ratio(xp, xp.finfo(terms.dtype).eps * terms, widths) / 2
    # f may round two values to one, which leaves their quotient out.
    missing = xp.where(gaps.tied, _TIED, _ratio(xp, gaps.spacing, widths))
    missing = xp.where(gaps.tied | (_SMOOTH**2 * sizes < slopes), slopes * missing, 0)
    error = norm(xp, xp.where(gaps.close, inherited + rounded + missing, 0))
    return error, norm(xp, xp.where(gaps.counted & ~gaps.tied, sizes, 0))


def _ratio(xp: Any, x: Array, y: Array) -> Array:
    """0 / 0 is 0."""
    return xp.where(x == 0, 0, x / y)


def blind_to_phases(xp: Any, w: Array, gw: Array, size: Array, overlap: Array) -> Array:
    """Whether the loss is the same for any phases of the vectors. `overlap` is V^H Gv, and `size`
    the norm of Gv."""
    if not is_complex(overlap):
        return True
    eps, turning = xp.finfo(overlap.dtype).eps, norm(xp, diagonal(overlap).imag[..., None])
    # Gv of V f(w) V^-1 is a difference, and keeps the rounding errors of terms as large as gw w.
    return turning <= eps**0.5 * size + 64 * eps * norm(xp, (gw * w)[..., None])
