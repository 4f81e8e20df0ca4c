"""What a measurement needs from the machine: arrays, vendor libraries and a clock."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from cholsolve.runtime.device import Device

Work = Callable[[], None]


class Machine(Protocol):
    name: str  # Of its result file.
    device: Device
    xp: Any  # CuPy.
    saturating_order: int  # Of a product that reaches its ceiling.
    most_calls: int  # In one sample of a route's time.
    most_samples: int

    @property
    def scipy_linalg(self) -> Any:
        """For the arrays of `xp`."""

    @property
    def torch(self) -> Any:
        """None if it is not installed."""

    def ours(self, array: Any) -> Any:
        """`array`, as cholsolve takes it without a copy."""

    def theirs(self, array: Any) -> Any:
        """The reverse of `ours`."""

    def vendor(self, library: str, name: str) -> Callable[..., Any]:
        """A function of "cusolver" or "cublas" as CuPy wraps it, with the handle filled in.

        Raises ImportError if the library cannot be loaded, and AttributeError if it lacks `name`.
        """

    def handle_owners(self) -> Sequence["Machine"]:
        """This machine, and those that `on_streams` builds on."""

    def options(self, kind: str) -> int:
        """cuSOLVER's default "Params", "SyevjInfo" or "GesvdjInfo"."""

    def on_streams(self, builders: Sequence[Callable[["Machine"], Work]]) -> Work:
        """Deal out what each builds to several streams, which then rejoin the current one."""

    def evict_cache(self) -> None:
        """Enqueue work that pushes everything out of L2, in about 100 microseconds."""

    def elapsed(self, work: Callable[[], object]) -> float:
        """Seconds between two events on the device, recorded before and after `work`."""

    def synchronize(self) -> None: ...

    def free_memory(self) -> int:
        """The bytes that `xp` could still allocate on the card."""

    def release_memory(self) -> None: ...

    def mark_profiled(self, active: bool) -> None: ...
