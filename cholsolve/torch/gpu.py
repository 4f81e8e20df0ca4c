"""Lends CUDA tensors to CuPy. These are the only lines here that need a GPU."""

from collections.abc import Callable, Sequence

import cupy
import torch

from cholsolve.api.signature import Array


class _TorchMemory(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """Results and scratch come from PyTorch, whose streams and graphs then know of them, and
    which then has no second pool to compete with."""

    def __init__(self, size: int) -> None:
        self.block = torch.empty(size, dtype=torch.uint8, device="cuda")
        super().__init__(self.block.data_ptr(), size, None, self.block.get_device())


def _allocate(size: int) -> cupy.cuda.MemoryPointer:
    return cupy.cuda.MemoryPointer(_TorchMemory(size), 0)


def _tensor(array: Array) -> torch.Tensor:
    memory, dtype = array.data.mem, getattr(torch, array.dtype.name)
    offset = (array.data.ptr - memory.ptr) // array.itemsize
    return memory.block.new_empty(0, dtype=dtype).set_(
        memory.block.untyped_storage(), offset, array.shape
    )


def run(
    work: Callable[..., Sequence[Array]], tensors: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """`work(cupy, *arrays)` on the tensors' device and PyTorch's current stream."""
    with (
        torch.cuda.device(tensors[0].device),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream()),
        cupy.cuda.using_allocator(_allocate),
    ):
        return [_tensor(array) for array in work(cupy, *map(cupy.from_dlpack, tensors))]
