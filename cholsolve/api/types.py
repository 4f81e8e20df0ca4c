"""What a type checker sees of the arrays that the functions take and return."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray
from typing_extensions import TypeVar


class CupyArray(Protocol):
    """As far as it differs from NumPy's, PyTorch's and Dask's."""

    def get(self) -> Any: ...


# The kind of array that comes back: CuPy's for CuPy's, and NumPy's for NumPy's and for lists.
A = TypeVar("A", bound=CupyArray | NDArray[Any], default=NDArray[Any])
_Converted = TypeVar("_Converted", covariant=True)


class Foreign(Protocol[_Converted]):
    """Another library's. A tensor gives `Any`, since its device decides."""

    def __array__(self) -> _Converted: ...


Operand: TypeAlias = A | Foreign[A] | NDArray[Any] | Sequence[Any]
