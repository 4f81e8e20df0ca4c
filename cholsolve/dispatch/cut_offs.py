"""The size up to which a singular value counts as zero: its defaults and its checks."""

import numbers
from typing import Any

import numpy as np

from cholsolve.dispatch.signature import DType, Shape

# Past this many a cut-off in single precision stops growing, or it would drop real columns.
SINGLE_ROWS = 100


def rank_cut_off(shape: Shape, dtype: DType) -> float:
    """NumPy's, as a multiple of the largest singular value. A vector has none."""
    return max(shape[-2:]) * float(np.finfo(dtype).eps) if len(shape) > 1 else 0.0


def cut_off(shape: Shape, dtype: DType) -> float:
    """That of `lstsq` and `pinv`."""
    most = SINGLE_ROWS * float(np.finfo(dtype).eps) if dtype.char in "fF" else np.inf
    return min(rank_cut_off(shape, dtype), most)


def ignores_units(given: object, dtype: DType) -> bool:
    """Whether `lstsq` and `pinv` scale the columns to one length before they apply the cut-off."""
    return given is None and dtype.char in "fF"


def as_in_lapack(rcond: float, eps: float) -> float:
    """One that is not between 0 and 1 stands for the rounding unit."""
    return rcond if 0 < rcond < 1 else eps / 2


def of_lstsq(rcond: Any, shape: Shape, dtype: DType) -> float:
    wanted = cut_off(shape, dtype) if rcond is None else number("rcond", rcond)
    return as_in_lapack(wanted, float(np.finfo(dtype).eps))


def is_array(value: object) -> bool:
    """Even one number is, if it lies on a device."""
    if isinstance(value, int | float):  # torch.compile cannot ask a changing number for its shape.
        return False
    if isinstance(value, (np.ndarray, np.generic)):  # Nor trace the union of these.
        return value.ndim > 0
    return isinstance(value, list | tuple) or hasattr(value, "shape")


def one_of(**cut_offs: Any) -> tuple[str, Any]:
    """The name and value of the one that is given, or of the last."""
    given = [(name, value) for name, value in cut_offs.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"give {' or '.join(cut_offs)}, not both")
    return given[0] if given else (list(cut_offs)[-1], None)


def given(**cut_offs: Any) -> float | None:
    """If each matrix has its own, the cut-off is 1 times that."""
    name, value = one_of(**cut_offs)
    return None if value is None else 1.0 if is_array(value) else number(name, value)


def require_numbers(**cut_offs: Any) -> None:
    """Where a call is described: only the plain functions take a cut-off for each matrix."""
    name, value = one_of(**cut_offs)
    if is_array(value):
        raise TypeError(f"{name} must be one number here, for the whole batch, and not an array")


def plain(value: Any) -> Any:
    """The number in a host array without axes. Anything else stays as it is."""
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value


def number(name: str, value: Any) -> float:
    if not isinstance(value := plain(value), numbers.Real):
        raise TypeError(f"{name} must be a real number on the host, not {type(value).__name__}")
    if value != value:
        raise ValueError(f"{name} must not be NaN")
    return max(float(value), 0)
