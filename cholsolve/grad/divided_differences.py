"""The divided differences of the matrix functions, between the eigenvalues in `row`.

f[x, y] is (f(x) - f(y)) / (x - y), or at a tie the slope of f, and f[x, y, z] is that of f[., y]
between x and z. No branch holds NaN unless the result does, so that each can be differentiated.
"""

from typing import Any

from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import diagonal, transpose


def first_differences(xp: Any, function: str, p: float, row: Array) -> Array:
    """f[w[i], w[j]], in forms that do not cancel."""
    column = transpose(row)
    if function == "exp":
        high, low = xp.maximum(row, column), xp.minimum(row, column)
        return xp.exp(high) * _relative(xp, xp.expm1, low - high)
    if function == "sqrt":
        return 1 / (xp.sqrt(row) + xp.sqrt(column))
    if function == "power" and p in (0, 1):
        return p + 0 * (row + column)
    if p != round(p):
        row, column = (xp.where(x > 0, x, 0) for x in (row, column))

    is_smaller = abs(row) <= abs(column)
    small, large = xp.where(is_smaller, row, column), xp.where(is_smaller, column, row)
    # Pairs of one sign, whose ratio is in range. With b = a (1 + r), log b - log a = log1p(r).
    related = (xp.sign(small) == xp.sign(large)) & (abs(small) > abs(large) * 2.0**-100)
    base = xp.where(related, small, 1)
    r = xp.where(related, (large - small) / base, 0)
    slope = _relative(xp, xp.log1p, r) / base
    if function == "log":
        near, values = related, xp.log(row)
    else:
        growth = p * xp.log1p(r)
        near, values = related & (abs(growth) < 1), row**p
        # In this order, no factor leaves the range before the result does.
        slope = (
            p
            * _relative(xp, xp.expm1, xp.where(near, growth, 0))
            * (slope * base)
            * base ** (p - 1)
        )
    widths = xp.where(near | (row == column), 1, row - column)
    far = (values - transpose(values)) / widths
    if function == "power":  # At a pair of zeros.
        far = xp.where(row == column, p * row ** (p - 1), far)
    return xp.where(near, slope, far)


def second_differences(
    xp: Any, function: str, p: float, row: Array, first: Array
) -> tuple[Array, Array]:
    """f[w[i], w[i], w[j]], and the pairs that are too close to divide by their gap.

    A quotient errs by eps over the gap, and a value from between the two by the square of the gap.
    The errors meet at a gap of eps^(1/3), on the scale over which f changes.
    """
    if p != round(p):
        row = xp.where(row > 0, row, 0)
    column, scale = transpose(row), 1
    if function != "exp":
        # A high power hides its small eigenvalues behind the rounding errors of its large ones.
        share = 1 if p > 1 and p == round(p) else min(max(p - 1, 0), 3) / 3
        pair, largest = xp.maximum(abs(row), abs(column)), xp.amax(abs(row), axis=-1, keepdims=True)
        scale = pair ** (1 - share) * largest**share / max(abs(p), 1)
    close = abs(column - row) <= 2 * xp.finfo(row.dtype).eps ** (1 / 3) * scale
    between = column + xp.where(close, row - column, 0) / 3
    if function == "exp":
        curvature = xp.exp(between)
    elif function == "log":
        curvature = -1 / between / between
    else:
        curvature = 0 * between if p in (0, 1) else p * (p - 1) * between ** (p - 2)
    quotient = (diagonal(first)[..., None] - first) / xp.where(close, 1, column - row)
    return xp.where(close, curvature / 2, quotient), close


def _relative(xp: Any, function: Any, x: Array) -> Array:
    """function(x) / x, for a function whose slope at 0 is 1."""
    safe = xp.where(x == 0, 1, x)
    return xp.where(x == 0, 1, function(safe) / safe)
