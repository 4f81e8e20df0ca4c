"""One call of a public function: its operands, its cached plan and its results."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.api import placement
from cholsolve.api.overlap import overlaps, overlaps_itself, same_view
from cholsolve.api.rules import Shape, common_dtype
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import Executable
from cholsolve.runtime.lifetime import keep_until_done
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import PACK_BYTES, Axis, View
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import Table

# A CuPy array, any other CUDA array that offers DLPack, a NumPy array or a nested list.
Array = Any
# Called with a Plan, a Table, the inputs, the results and `info` as views, the scalars, and then
# the options. `info` is None if it is not wanted.
Builder = Callable[..., None]

# Moving an element costs the emulator about as much as this many multiply-adds.
ELEMENT_WORK = 50

_INFO, _INDEX = np.dtype(np.int32), np.dtype(np.int64)
_Layout = tuple[Shape, Shape, np.dtype[Any], int]  # Shape, strides, dtype, address mod PACK_BYTES.


@functools.lru_cache(maxsize=512)
def _executable(
    device: Device,
    table: Table,
    build: Builder,
    layouts: tuple[_Layout | None, ...],
    scalars: tuple[np.dtype[Any], ...],
    options: tuple[Hashable, ...],
) -> Executable:
    views = [
        layout and View(slot, layout[3], layout[2], tuple(map(Axis, layout[0], layout[1])))
        for slot, layout in enumerate(layouts)
    ]
    numbers = [Scalar(slot, dtype) for slot, dtype in enumerate(scalars, len(views))]
    plan = Plan(len(views) + len(numbers))
    build(plan, table, *views, *numbers, *options)
    return Executable(plan, device)


def require_within_limit(device: Device, work: int) -> None:
    if work > device.work_limit:
        raise ValueError(
            f"this call needs about {work:.1e} operations, which would take the emulator "
            f"hours; its limit is {device.work_limit:.0e}. Use a GPU"
        )


class Call:
    """Brings the named inputs and `out` to one device and one dtype.

    The last `indices` of the inputs are integers, which take no part in that dtype.
    """

    def __init__(self, out: Array | None, indices: int = 0, /, **inputs: Array) -> None:
        self._names, self._numbers = tuple(inputs), len(inputs) - indices
        devices, self.inputs = zip(*map(placement.locate, inputs.values(), inputs), strict=True)
        self._device: Device | None = devices[0]
        self._given_out = self._out = out
        if out is not None:
            device, self._out = placement.locate(out, "out", writing=True)
            devices += (device,)
            if device is None and not isinstance(out, np.ndarray):
                raise TypeError(f"out must be a NumPy or CUDA array, not {type(out).__name__}")
        if devices.count(self._device) != len(devices):
            places = zip((*inputs, "out"), devices, strict=False)
            where = ", ".join(f"{name} on {d or 'the host'}" for name, d in places)
            raise ValueError(f"the arrays must be on one device, but there is {where}")
        # Whether DLPack lent any of them: only then is a device array not the one that was given.
        self._borrowed = self._device is not None and any(
            map(operator.is_not, (*self.inputs, self._out), (*inputs.values(), out))
        )
        numbers = self.inputs[: self._numbers]
        self.dtype = common_dtype(self._names[: self._numbers], *[a.dtype for a in numbers])

    @property
    def on_host(self) -> bool:
        return self._device is None

    def device_for(self, work: int) -> Device:
        """`work` is roughly the number of multiply-adds, with ELEMENT_WORK for each element."""
        device = self._device or placement.host_device()
        require_within_limit(device, work)
        return device

    def run(
        self,
        build: Builder,
        options: tuple[Hashable, ...],
        *,
        shape: Shape,
        work: int,
        dtype: np.dtype[Any] | None = None,
        more: Sequence[tuple[Shape, np.dtype[Any]] | None] = (),
        info_shape: Shape | None = None,
        check: bool = False,
        scalars: Sequence[np.generic] = (),
        out_may_be: str | None = None,
        reads_out: bool = False,
    ) -> tuple[Array, ...]:
        """Return the result of `shape`, those of `more`, and `info`, on the host if `check`."""
        out = self._out
        if out is not None:
            self._check_out(shape, out_may_be)
        on_host, device = self.on_host, self.device_for(work)
        with device.activated():
            if check and device.current_stream().is_capturing():
                raise ValueError("check=True waits, which graph capture forbids: pass check=False")
            inputs = self.inputs
            if on_host:
                inputs = tuple(
                    device.upload(_compact(array, self.dtype if at < self._numbers else _INDEX))
                    for at, array in enumerate(inputs)
                )
                result = device.upload(_dense(out, self.dtype)) if reads_out else None
            else:
                result = out
            if result is None:
                result = device.empty(shape, self.dtype if dtype is None else dtype)
            others = [wanted and device.empty(*wanted) for wanted in more]
            info = None if info_shape is None else device.empty(info_shape, _INFO)

            layouts: list[_Layout | None] = []
            values: list[Any] = []
            for array in (*inputs, result, *others, info):
                at = 0 if array is None else array.data.ptr
                values.append(at)
                layouts.append(
                    None
                    if array is None
                    else (array.shape, array.strides, array.dtype, at % PACK_BYTES)
                )
            kinds = tuple([scalar.dtype for scalar in scalars])
            table = active_table(device.sm)
            _executable(device, table, build, tuple(layouts), kinds, options).run(
                [*values, *scalars]
            )

            if info is not None and (check or on_host):
                info = device.download(info)
            if on_host:
                result = device.download(result)
                others = [None if array is None else device.download(array) for array in others]
                if out is not None:
                    out[...] = result
                    result = self._given_out
            elif self._borrowed:
                keep_until_done(device, (inputs, out))
        return result, *others, info

    def _check_out(self, shape: Shape, may_be: str | None) -> None:
        out = self._out
        assert out is not None
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if out.dtype != self.dtype:
            raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {self.dtype}")
        if self._device is None and not out.flags.writeable:
            raise ValueError("out is read-only")
        if overlaps_itself(out):
            raise ValueError(f"out overlaps itself: its strides are {out.strides}")
        for name, array in zip(self._names, self.inputs, strict=True):
            if not (name == may_be and same_view(array, out)) and overlaps(array, out):
                allowed = f"; it may only be exactly {may_be}" if may_be else ""
                raise ValueError(f"out overlaps {name}{allowed}")


def _dense(array: Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(array, dtype, order="C")


def _compact(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A dense copy in which each broadcast batch axis has length 1."""
    distinct = tuple(slice(None if stride else 1) for stride in array.strides[:-2])
    return _dense(array[distinct], dtype)
