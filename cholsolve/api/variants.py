"""For type checkers: the two functions whose options choose their result, in another library."""

from typing import Any, Literal, Protocol, TypeVar, overload

from cholsolve.api.results import QRResult, SVDResult

T = TypeVar("T")


class Qr(Protocol[T]):
    @overload
    def __call__(self, a: T, mode: Literal["reduced", "complete"] = ...) -> QRResult[T]: ...
    @overload
    def __call__(self, a: T, mode: Literal["r"]) -> T: ...
    @overload
    def __call__(self, a: Any, mode: str = ...) -> Any: ...


class Svd(Protocol[T]):
    @overload
    def __call__(self, a: T, full_matrices: bool = ..., *, check: bool = ...) -> SVDResult[T]: ...
    @overload
    def __call__(self, a: Any, *flags: bool, **options: bool) -> Any: ...
