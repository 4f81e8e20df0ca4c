"""The structures of a matrix that `solve` and `inv` are told of, or find."""

from cholsolve.dispatch import Array, Core, choose, flag
from cholsolve.dispatch.arrays import library_of, transpose, triangle
from cholsolve.dispatch.signature import require_core

_STRUCTURES = {
    **dict.fromkeys(("general", "gen", "banded"), "gen"),
    **dict.fromkeys(("positive definite", "pos"), "pos"),
    **dict.fromkeys(("symmetric", "sym"), "sym"),
    **dict.fromkeys(("hermitian", "her"), "her"),
    **{name: name for name in ("diagonal", "tridiagonal", "upper triangular", "lower triangular")},
}
# The structures that need no factoring, and whether each is solved as an upper triangle.
IS_UPPER = {"diagonal": True, "upper triangular": True, "lower triangular": False}


def structured(a: Array, assume_a: str | None, lower: bool) -> tuple[Array, str]:
    """The whole matrices that `a` stands for, and the structure of them all.

    It is "mixed" for a batch that has lower triangular matrices among others.
    """
    require_core(Core("a", ("n", "n"), ""), a.shape)
    upper = not flag("lower", lower)
    if assume_a is None:
        return a, _found(a)
    structure = choose("assume_a", assume_a, _STRUCTURES)
    return _assumed(a, structure, upper), structure


def is_triangular(a: Array, *, upper: bool) -> Array:
    """For each matrix. By the bits but the sign, since CuPy compares a subnormal equal to zero."""
    others = triangle(library_of(a), a, not upper, strict=True)
    parts = (others.real, others.imag) if a.dtype.kind == "c" else (others,)
    return sum((part.view(f"u{part.itemsize}") << 1).any(axis=(-2, -1)) for part in parts) == 0


def _found(a: Array) -> str:
    # The two diagonals beside the main one rule out most matrices, without a pass over the rest.
    above, below = (a.diagonal(offset, -2, -1).any(axis=-1) for offset in (1, -1))
    if (above & below).all():
        return "gen"
    if is_triangular(a, upper=True).all():
        return "upper triangular"
    lower = is_triangular(a, upper=False)
    return "lower triangular" if lower.all() else "mixed" if lower.any() else "gen"


def _assumed(a: Array, structure: str, upper: bool) -> Array:
    xp = library_of(a)
    if structure == "gen":
        return a
    if structure.endswith("triangular"):
        return triangle(xp, a, IS_UPPER[structure])
    if structure.endswith("diagonal"):
        reach = int(structure == "tridiagonal")
        return xp.triu(xp.tril(a, reach), -reach)
    strict = triangle(xp, a, upper, strict=True)
    if structure == "sym":
        return triangle(xp, a, upper) + transpose(strict)
    return strict + transpose(strict).conj() + xp.triu(xp.tril(a.real))
