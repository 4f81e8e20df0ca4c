"""XLA's C interface for custom calls, through which a compiled program reaches Python.

JAX's own Python callbacks would keep a program out of the persistent cache, and gather a sharded
batch. They also have no allocator, and a shard's scratch is not known before it runs.
"""

import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

import cffi
import jax
import numpy as np

from cholsolve.dispatch import DType, Shape
from cholsolve.runtime.device import Scratch
from cholsolve.runtime.view import PACK_BYTES

# The layouts of xla/ffi/api/c_api.h, as far as we read them. Its names start with XLA_FFI_.
_START = "size_t struct_size; void* extension_start;"
C: Any = cffi.FFI()
C.cdef(f"""
typedef struct {{ {_START} int major_version, minor_version; }} Api_Version;
typedef struct {{ size_t struct_size; Api_Version api_version; uint32_t traits; }} Metadata;
typedef struct {{
  struct {{ size_t struct_size; int type; void* next; }} extension_base; Metadata* metadata;
}} Metadata_Extension;

typedef struct {{ {_START} const char* message; int errc; }} Error_Create_Args;
typedef struct {{ {_START} void* ctx; size_t stream; }} Stream_Get_Args;
typedef struct {{ {_START} void* ctx; int32_t device_ordinal; }} DeviceOrdinal_Get_Args;
typedef struct {{ {_START} void* ctx; size_t size, alignment, data; }} DeviceMemory_Allocate_Args;
typedef struct {{ {_START} void* ctx; size_t size, data; }} DeviceMemory_Free_Args;
typedef struct {{
  {_START} Api_Version api_version; void* internal_api;
  void* (*XLA_FFI_Error_Create)(Error_Create_Args*);
  void* unused1[3];
  void* (*XLA_FFI_Stream_Get)(Stream_Get_Args*);
  void* unused2[4];
  void* (*XLA_FFI_DeviceMemory_Allocate)(DeviceMemory_Allocate_Args*);
  void* (*XLA_FFI_DeviceMemory_Free)(DeviceMemory_Free_Args*);
  void* unused3[6];
  void* (*XLA_FFI_DeviceOrdinal_Get)(DeviceOrdinal_Get_Args*);
}} Api;

typedef struct {{ const char* ptr; size_t len; }} ByteSpan;
typedef struct {{ {_START} int dtype; size_t data; int64_t rank; int64_t* dims; }} Buffer;
typedef struct {{ {_START} int64_t size; int* types; Buffer** args; }} Args;
typedef struct {{ {_START} int64_t size; int* types; Buffer** rets; }} Rets;
typedef struct {{ {_START} int64_t size; int* types; ByteSpan** names; ByteSpan** attrs; }} Attrs;
typedef struct {{
  size_t struct_size; Metadata_Extension* extension_start;
  Api* api; void* ctx; int stage; Args args; Rets rets; Attrs attrs;
}} CallFrame;
""")
_CODES = {4: "int32", 11: "float32", 12: "float64", 15: "complex64", 18: "complex128"}
_DTYPES = {code: np.dtype(name) for code, name in _CODES.items()}
_METADATA = 1  # The extension by which XLA asks what a handler supports.
_INTERNAL = 13  # An error code.
_ALIGNMENT = 16  # The most that XLA's allocator may be asked for.

Frame = Any  # Points to a CallFrame.
Buffer = tuple[Shape, DType, int]  # In C order. The last is the address modulo PACK_BYTES.
# Gets a call's frame, its one attribute, and the addresses and buffers of its operands and results.
Handler = Callable[[Frame, bytes, list[int], list[Buffer]], None]

_callbacks: list[object] = []  # XLA never lets go of one.


class _XlaError(Exception):
    """Holds an error that XLA has made, and must get back."""


def register(target: str, platform: str, handler: Handler) -> None:
    """Make `handler` run the custom calls named `target`. What it raises fails the program."""
    api: Any = None

    def call(frame: Frame) -> Any:
        nonlocal api
        api = frame.api
        if (extension := frame.extension_start) and extension.extension_base.type == _METADATA:
            # With no trait set, XLA leaves the call out of its CUDA graphs.
            extension.metadata.api_version = api.api_version
            return C.NULL
        args, rets, text = frame.args, frame.rets, frame.attrs.attrs[0]
        addresses, buffers = [], []
        for x in (*args.args[0 : args.size], *rets.rets[0 : rets.size]):
            addresses.append(x.data)
            shape = tuple(x.dims[0 : x.rank]) if x.rank else ()
            buffers.append((shape, _DTYPES[x.dtype], x.data % PACK_BYTES))
        handler(frame, C.unpack(text.ptr, text.len), addresses, buffers)
        return C.NULL

    def fail(kind: type, error: BaseException, where: TracebackType | None) -> Any:
        if kind is _XlaError:
            return error.args[0]
        message = C.new("char[]", "".join(traceback.format_exception(kind, error, where)).encode())
        arguments = [C.sizeof("Error_Create_Args"), C.NULL, message, _INTERNAL]
        return api.XLA_FFI_Error_Create(C.new("Error_Create_Args*", arguments))

    # Ctrl-C is raised on entry to `call`, before any `try`. ctypes would hide that from XLA.
    _callbacks.append(callback := C.callback("void*(CallFrame*)", call, onerror=fail))
    capsule = jax.ffi.pycapsule(int(C.cast("size_t", callback)))
    jax.ffi.register_ffi_target(target, capsule, platform)


def _asking(function: str) -> Callable[..., Any]:
    """That function of XLA, given a frame and its further arguments. It returns them all."""
    name, kind = f"XLA_FFI_{function}", C.typeof(f"{function}_Args*")
    size = C.sizeof(kind.item)

    def ask(frame: Frame, *values: int) -> Any:
        arguments = C.new(kind, (size, C.NULL, frame.ctx, *values))
        if error := getattr(frame.api, name)(arguments):
            raise _XlaError(error)
        return arguments

    return ask


get_stream, get_device = _asking("Stream_Get"), _asking("DeviceOrdinal_Get")
_allocate, free = _asking("DeviceMemory_Allocate"), _asking("DeviceMemory_Free")


def allocate(
    frame: Frame, blocks: list[tuple[int, int]], scratch: Scratch
) -> tuple[list[int], None]:
    """Adds the arguments for `free` to `blocks`."""
    block = _allocate(frame, scratch.total, _ALIGNMENT)
    blocks.append((block.size, block.data))
    return [*map(block.data.__add__, scratch.offsets)], None
