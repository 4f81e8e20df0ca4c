"""The rules for dtypes, shapes and failures that every public function shares."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.errors import LinAlgError, NotPositiveDefiniteError
from cholsolve.launches.arguments import MAX_EXTENT

Shape = tuple[int, ...]


@functools.lru_cache(maxsize=256)
def common_dtype(names: tuple[str, ...], *dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which operands of these dtypes are computed."""
    for name, dtype in zip(names, dtypes, strict=True):
        if dtype.kind not in "biu" and dtype.char not in "fdFD":
            small = dtype.itemsize < 4
            cast = "complex128" if dtype.kind == "c" else "float32" if small else "float64"
            raise TypeError(
                f"{name} has dtype {dtype}, which is not supported: cast it with "
                f"{name}.astype('{cast}')"
            )
    promoted = np.result_type(*dtypes)
    return np.dtype(promoted.char if promoted.kind in "fc" else np.float64)


def require_matrices(name: str, shape: Shape, *, or_vector: bool = False) -> None:
    if len(shape) < 2 - or_vector:
        wanted = "one dimension" if or_vector else "two dimensions"
        raise LinAlgError(f"{name} has shape {shape}, but must have at least {wanted}")
    if max(shape[-2:]) > MAX_EXTENT:
        raise ValueError(f"{name} has shape {shape}; rows and columns are limited to {MAX_EXTENT}")


def require_square(name: str, shape: Shape) -> int:
    require_matrices(name, shape)
    if shape[-2] != shape[-1]:
        raise LinAlgError(f"{name} has shape {shape}, but its last two dimensions must be square")
    return shape[-1]


def require_trans(name: str, trans: str) -> None:
    if not isinstance(trans, str) or trans not in ("N", "T", "C"):
        raise ValueError(f"{name} must be 'N', 'T' or 'C', not {trans!r}")


def common_batch(a: Shape, b: Shape) -> Shape:
    if a[:-2] == b[:-2]:
        return a[:-2]
    try:
        return np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"the batch axes of shapes {a} and {b} do not broadcast") from None


def solution_shape(
    a_name: str, a: Shape, b: Shape, *, left: bool = True, b_name: str = "b"
) -> tuple[Shape, Shape]:
    """The batch shape, and the shape of X, in A X = B or else X A = B."""
    n = require_square(a_name, a)
    require_matrices(b_name, b, or_vector=True)
    vector = len(b) == 1
    if b[-2 if left and not vector else -1] != n:
        hint = f"; a batch of vectors is {b_name}[..., None]" if left and b[-1] == n else ""
        raise ValueError(
            f"{a_name} has shape {a} and {b_name} has shape {b}, but {b_name} needs {n} "
            f"{'entries' if vector else 'rows' if left else 'columns'}{hint}"
        )
    batch = common_batch(a, b)
    return batch, batch + b[-2:]


def assumes_positive(assume_a: str) -> bool:
    if not isinstance(assume_a, str) or assume_a not in ("gen", "pos"):
        raise ValueError(f"assume_a must be 'gen' or 'pos', not {assume_a!r}")
    return assume_a == "pos"


def reads_upper(uplo: str) -> bool:
    if not isinstance(uplo, str) or uplo.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {uplo!r}")
    return uplo.upper() == "U"


def require_qr_mode(mode: str) -> None:
    if not isinstance(mode, str) or mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"mode must be one of 'reduced', 'complete', 'r' and 'raw', not {mode!r}")


def batch_with_vectors(a_name: str, a: Shape, v_name: str, v: Shape) -> Shape:
    """The batch shape of matrices that each come with a vector."""
    try:
        return np.broadcast_shapes(a[:-2], v[:-1])
    except ValueError:
        raise ValueError(
            f"the batch axes of {a_name}, shape {a}, and {v_name}, shape {v}, do not broadcast"
        ) from None


def refuse_scipy_pair(our_call: str, factor: object) -> None:
    if isinstance(factor, tuple) and len(factor) == 2 and isinstance(factor[1], int | np.bool_):
        raise TypeError(f"pass the factor itself, not SciPy's (c, lower) pair: {our_call}")


def raise_if_not_positive(info: NDArray[np.int32] | None, when: str = "") -> None:
    problem = f"is not positive definite{when}: pivot {{pivot}} is zero, negative, NaN or infinite"
    _raise_on_failure(info, NotPositiveDefiniteError, problem)


def raise_if_singular(info: NDArray[np.int32] | None) -> None:
    _raise_on_failure(info, LinAlgError, "is singular: pivot {pivot} is zero")


def raiser_for(assume_a: str) -> Callable[[NDArray[np.int32] | None], None]:
    return raise_if_not_positive if assumes_positive(assume_a) else raise_if_singular


def raise_if_not_converged(info: NDArray[np.int32] | None) -> None:
    _raise_on_failure(info, LinAlgError, "holds NaN or Inf, or its eigenvalues did not converge")


def _raise_on_failure(
    info: NDArray[np.int32] | None, kind: type[LinAlgError], problem: str
) -> None:
    """Raise if any matrix failed. `problem` completes "the matrix ..." and may have a {pivot}."""
    if info is None or not (failures := np.count_nonzero(info)):
        return
    index = tuple(int(i) for i in np.unravel_index(np.argmax(info != 0), info.shape))
    message = problem.format(pivot=info[index])
    if index:
        where = index[0] if len(index) == 1 else index
        error = kind(
            f"the matrix at batch index {where} {message}; {failures} of {info.size} failed"
        )
    else:
        error = kind(f"the matrix {message}")
    vars(error)["info"] = info  # Pickled with the exception, like any attribute.
    raise error
