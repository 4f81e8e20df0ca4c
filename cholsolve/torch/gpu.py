"""Runs an operation on CUDA tensors. These are the only lines here that need a GPU.

Results and scratch come from PyTorch, whose streams and graphs then know of them, and which then
has no second pool to compete with.
"""

import functools
from collections.abc import Sequence

import cupy
import torch
from torch import Tensor

from cholsolve.dispatch import Array, Operation, Options, Shape
from cholsolve.dispatch.plans import Layout
from cholsolve.dispatch.prepared import Direct, Steered
from cholsolve.runtime.cuda import Handle, device_at
from cholsolve.runtime.device import Scratch, Stream
from cholsolve.runtime.executor import RANGES
from cholsolve.runtime.view import PACK_BYTES
from cholsolve.torch.dtypes import NUMPY_DTYPES, TORCH_DTYPES


def run(
    operation: Operation, tensors: Sequence[Tensor], options: Options, keep_scratch: bool
) -> list[Tensor]:
    """On the tensors' device and PyTorch's current stream.

    A graph holds on to the scratch of a captured call. Without `keep_scratch` that goes back to
    PyTorch, whose own graphs reserve it; Inductor's refuse a call that leaves any allocated.
    """
    like, addresses, layouts = tensors[0], [], []
    device = device_at(index := like.get_device())
    # These two are what Inductor's own code calls. Their public forms go through Python.
    if torch._C._cuda_getDevice() != index:
        with torch.cuda.device(index):
            return run(operation, tensors, options, keep_scratch)
    stream = _stream(index, torch._C._cuda_getCurrentRawStream(index))
    for x in tensors:
        addresses.append(address := x.data_ptr())
        layouts.append((x.shape, x.stride(), x.dtype, address % PACK_BYTES))

    RANGES.push_range(message=operation.name)
    try:
        prepared = operation.prepare(device, tuple(layouts), options, _layout)
        if not isinstance(prepared, Direct):
            return _lend(prepared, tensors, stream)
        results = []
        for shape, dtype in prepared.results:
            results.append(result := like.new_empty(shape, dtype=TORCH_DTYPES[dtype]))
            addresses.append(result.data_ptr())
        failed = prepared.launch(addresses, stream, functools.partial(_scratch, like), keep_scratch)
        if prepared.failure:
            info = results.pop()
            if failed:
                prepared.failure.raise_for(info.numpy(force=True))
        return results
    finally:
        RANGES.pop_range()


@functools.lru_cache(maxsize=256)
def _stream(device: int, handle: int) -> Stream:
    return cupy.cuda.Stream.from_external(Handle(handle))


def _layout(of_tensor: tuple[Shape, Shape, torch.dtype, int]) -> Layout:
    shape, strides, dtype, residue = of_tensor
    in_bytes = tuple(stride * dtype.itemsize for stride in strides)
    return Layout(tuple(shape), in_bytes, NUMPY_DTYPES[dtype], residue)


def _scratch(like: Tensor, scratch: Scratch) -> tuple[list[int], object]:
    block = like.new_empty(scratch.total, dtype=torch.uint8)
    return [*map(block.data_ptr().__add__, scratch.offsets)], block


class _TorchMemory(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    def __init__(self, block: Tensor) -> None:
        self.block = block
        super().__init__(block.data_ptr(), len(block), None, block.get_device())


def _lend(prepared: Steered, tensors: Sequence[Tensor], stream: Stream) -> list[Tensor]:
    """Steps that the host steers may use CuPy's own functions, and so need its arrays."""

    def allocate(size: int) -> cupy.cuda.MemoryPointer:
        memory = _TorchMemory(tensors[0].new_empty(size, dtype=torch.uint8))
        return cupy.cuda.MemoryPointer(memory, 0)

    def tensor(array: Array) -> Tensor:
        array = cupy.asarray(array, order="C")
        block, offset = array.data.mem.block, array.data.ptr - array.data.mem.ptr
        empty = block.new_empty(0, dtype=TORCH_DTYPES[array.dtype])
        return empty.set_(block.untyped_storage(), offset // array.itemsize, array.shape)

    with stream, cupy.cuda.using_allocator(allocate):
        found = prepared.run([cupy.from_dlpack(x.detach()) for x in tensors])
        return [*map(tensor, found if isinstance(found, tuple) else [found])]
