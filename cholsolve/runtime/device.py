"""What the executor needs from a device. It sits as low as CuPy's own calls, so that everything
above it is the same code on a GPU and in the emulator."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cholsolve.runtime.compiler import Binary

# `shape`, `strides`, `dtype` and `data.ptr`, as on `cupy.ndarray`.
DeviceArray = Any
# `is_capturing()`, as on `cupy.cuda.Stream`.
Stream = Any
# `done`, as on `cupy.cuda.Event`.
Event = Any
# `max_dynamic_shared_size_bytes` and `kernel(grid, block, args, shared, stream,
# enable_cooperative_groups=False)`, as on `cupy.RawKernel`.
Function = Any


class Device(Protocol):
    name: str
    sm: int
    # The most blocks in a cooperative launch. It is one for each multiprocessor, which is within
    # the occupancy of any kernel, so a plan can be made without compiling.
    resident_limit: int
    work_limit: float  # Multiply-adds in one call.

    def __hash__(self) -> int: ...

    def __str__(self) -> str:
        """For messages. Unlike `name`, it tells two cards of one model apart."""

    def activated(self) -> AbstractContextManager[object]:
        """The context in which every other method is called."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        """Allocate a C-ordered array for use on the current stream."""

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        """Copy a C-ordered host array to the device."""

    def download(self, array: DeviceArray) -> NDArray[Any]:
        """Wait for the current stream, and copy a C-ordered array to the host."""

    def load(self, binary: Binary) -> Function: ...

    def current_stream(self) -> Stream: ...

    def new_stream(self, urgent: bool = False) -> Stream: ...

    def record(self, stream: Stream) -> Event:
        """Mark the work so far of `stream`."""

    def wait(self, stream: Stream, other: Stream) -> Event:
        """Order the later work of `stream` after the work so far of `other`."""

    def keep_for_graph(self, resources: object) -> None:
        """Hold them until the graph that the current stream is capturing is gone, with its
        executables and their work."""

    def library(self) -> AbstractContextManager[Any]:
        """The device's array library, whose `linalg` raises LinAlgError within this context."""

    def lend(self, array: DeviceArray) -> Any:
        """A C-ordered array as one of that library."""

    def reclaim(self, array: Any) -> DeviceArray:
        """The reverse of `lend`."""
