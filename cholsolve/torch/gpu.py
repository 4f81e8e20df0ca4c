"""Lends CUDA tensors to CuPy. These are the only lines here that need a GPU."""

from collections.abc import Callable, Sequence

import cupy
import torch

from cholsolve.dispatch.signature import Array
from cholsolve.runtime.cuda import Handle


class _TorchMemory(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """Results and scratch come from PyTorch, whose streams and graphs then know of them, and
    which then has no second pool to compete with."""

    def __init__(self, size: int) -> None:
        self.block = torch.empty(size, dtype=torch.uint8, device="cuda")
        super().__init__(self.block.data_ptr(), size, None, self.block.get_device())


def _tensor(array: Array) -> torch.Tensor:
    memory, dtype = array.data.mem, getattr(torch, array.dtype.name)
    offset = (array.data.ptr - memory.ptr) // array.itemsize
    return memory.block.new_empty(0, dtype=dtype).set_(
        memory.block.untyped_storage(), offset, array.shape
    )


def run(
    work: Callable[..., Sequence[Array]], tensors: Sequence[torch.Tensor], keep_scratch: bool = True
) -> list[torch.Tensor]:
    """`work(cupy, *arrays)` on the tensors' device and PyTorch's current stream.

    A graph holds on to the scratch of a captured call. Without `keep_scratch` that goes back to
    PyTorch, whose own graphs reserve it; Inductor's refuse a call that leaves any allocated.
    """
    lent: list[_TorchMemory] = []

    def allocate(size: int) -> cupy.cuda.MemoryPointer:
        memory = _TorchMemory(size)
        if not keep_scratch:
            lent.append(memory)
        return cupy.cuda.MemoryPointer(memory, 0)

    with (
        torch.cuda.device(tensors[0].device),
        cupy.cuda.Stream.from_external(Handle(torch.cuda.current_stream().__cuda_stream__()[1])),
        cupy.cuda.using_allocator(allocate),
    ):
        results = [_tensor(array) for array in work(cupy, *map(cupy.from_dlpack, tensors))]
    for memory in lent:
        del memory.block
    return results
