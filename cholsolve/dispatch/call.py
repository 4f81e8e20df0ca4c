"""One call of a public function: its operands on one device, and its results."""

import math
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms.chunks import chunks
from cholsolve.dispatch import placement
from cholsolve.dispatch.overlap import overlaps_itself
from cholsolve.dispatch.plans import Builder, enqueue
from cholsolve.dispatch.prepared import PreparedCall, recording
from cholsolve.dispatch.signature import Array, DType, Signature
from cholsolve.launches.util import convert
from cholsolve.runtime.device import Device
from cholsolve.runtime.lifetime import keep_until_done
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import Table

# Moving an element costs the emulator about as much as this many multiply-adds.
ELEMENT_WORK = 50

# Narrowing could bring a bad pivot into range.
_HOST_KINDS: dict[str, DType] = {"pivots": np.dtype(np.int64), "float64": np.dtype(np.float64)}


def require_within_limit(device: Device, work: int) -> None:
    if work > device.work_limit:
        raise ValueError(
            f"this call needs about {work:.1e} operations, which would take the emulator "
            f"hours; its limit is {device.work_limit:.0e}. Use a GPU"
        )


class Call:
    """Finds the device of the operands and `out`, and checks them against the signature."""

    def __init__(self, signature: Signature, *operands: Array, out: Array | None = None) -> None:
        self.signature, names = signature, signature.names
        devices, self.inputs = zip(*map(placement.locate, operands, names), strict=True)
        self._device: Device | None = devices[0]
        self._given_out = self._out = out
        if out is not None:
            device, self._out = placement.locate(out, "out", writing=True)
            devices += (device,)
            if device is None and not isinstance(out, np.ndarray):
                raise TypeError(f"out must be a NumPy or CUDA array, not {type(out).__name__}")
        if devices.count(self._device) != len(devices):
            places = zip((*names, "out"), devices, strict=False)
            where = ", ".join(f"{name} on {d or 'the host'}" for name, d in places)
            raise ValueError(f"the arrays must be on one device, but there is {where}")
        self.on_host = self._device is None
        # Whether DLPack lent any of them: only then is a device array not the one that was given.
        self._borrowed = not self.on_host and any(
            map(operator.is_not, (*self.inputs, self._out), (*operands, out))
        )
        self._outputs = signature.outputs(*self.inputs)
        self.dtype, self.batch, self.sizes, self.results, _ = self._outputs

    def work(self, multiply_adds: int, elements: int | None = None) -> int:
        """With this many for each element, by default those of the first result."""
        elements = math.prod(self.results[0][0]) if elements is None else elements
        return elements * (multiply_adds + ELEMENT_WORK)

    def is_handed_off(self, family: str) -> bool:
        shape, device = self.inputs[0].shape, self.device_for(0)
        order = min(shape[-2:]) if len(shape) > 1 and 0 not in self.batch else 0
        return active_table(device.sm, device.name).hands_off(family, self.dtype, order)

    def device_for(self, work: int) -> Device:
        device = self._device or placement.host_device()
        require_within_limit(device, work)
        return device

    def run(
        self,
        build: Builder,
        *options: Hashable,
        work: int,
        check: bool | None = None,
        scalars: Sequence[np.generic] = (),
        reads_out: bool = False,
    ) -> Any:
        """The function's result. `build` and `check` are as for PreparedCall."""
        device, out = self.device_for(work), self._out
        prepared = PreparedCall(
            device, self.signature, self._outputs, build, options, check, scalars
        )
        if out is not None:
            self._check_out()
            prepared.require_apart(self.inputs, out)
        with device.activated():
            if self.on_host:
                return prepared.finish(self._through_copies(prepared, reads_out))
            results = prepared.enqueue(self.inputs, out)
            if self._borrowed:
                keep_until_done(device, (self.inputs, out))
        result = prepared.finish(results)
        if recording.calls is not None:
            recording.calls.append((prepared, result))
        return result

    def _through_copies(self, prepared: PreparedCall, reads_out: bool) -> list[Array]:
        device, out = prepared.device, self._out
        prepared.refuse_capture()  # Before a copy, whose own error would not name the cause.
        inputs = [
            device.upload(_compact(array, _HOST_KINDS.get(core.kind, self.dtype)))
            for core, array in zip(self.signature.operands, self.inputs, strict=True)
        ]
        results = prepared.enqueue(
            inputs, device.upload(_dense(out, self.dtype)) if reads_out else None
        )
        results[: len(self.results)] = map(device.download, results[: len(self.results)])
        if out is not None:
            out[...], results[0] = results[0], self._given_out
        return results

    def dense_copy(self, device: Device, at: int = 0) -> Array:
        """An operand on the active `device`, in C order and the call's dtype."""
        a = self.inputs[at]
        if self.on_host:
            return device.upload(_dense(a, self.dtype))
        copy = device.empty(a.shape, self.dtype)
        enqueue(device, _plan_copy, (a, copy), (min(2, len(a.shape)),) * 2)
        if self._borrowed:
            keep_until_done(device, a)
        return copy

    def _check_out(self) -> None:
        out, (shape, dtype) = self._out, self.results[0]
        assert out is not None
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if out.dtype != dtype:
            raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {dtype}")
        if self.on_host and not out.flags.writeable:
            raise ValueError("out is read-only")
        if overlaps_itself(out):
            raise ValueError(f"out overlaps itself: its strides are {out.strides}")


def _plan_copy(plan: Plan, table: Table, a: View, copy: View) -> None:
    for source, target in chunks(plan, copy.dtype, [a], [copy]):
        convert(plan.main, target, source)


def _dense(array: Array, dtype: DType) -> NDArray[Any]:
    return np.asarray(array, dtype, order="C")


def _compact(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """A dense copy in which each broadcast batch axis has length 1."""
    distinct = tuple(slice(None if stride else 1) for stride in array.strides[:-2])
    return _dense(array[distinct], dtype)
