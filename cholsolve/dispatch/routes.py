"""The two ways from a checked call to its results: one plan, or steps that the host steers."""

import operator
from collections.abc import Callable, Hashable, Sequence
from itertools import starmap
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms.chunks import chunks
from cholsolve.dispatch import plans
from cholsolve.dispatch.overlap import Separation
from cholsolve.dispatch.plans import Builder, Layout, Recipe, fresh
from cholsolve.dispatch.signature import INT32, Array, DType, Outputs, Signature
from cholsolve.launches.util import convert
from cholsolve.runtime.device import Allocate, Device, Runnable, Stream
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

address_of = operator.attrgetter("data.ptr")
# Narrowing could bring a bad pivot into range.
_HOST_KINDS: dict[str, DType] = {"pivots": np.dtype(np.int64), "float64": np.dtype(np.float64)}


class Checked(Protocol):
    """A `Call`."""

    signature: Signature
    outputs: Outputs
    layouts: list[Layout]
    out: Layout | None
    device: Device
    table: Table
    on_host: bool
    dtype: DType


class Direct:
    """One plan. Everything that layouts and options decide is settled when this is made.

    A front end allocates `results` in its own library, and calls `launch`. If there is a `failure`,
    the last of them is the status to give it. `run` does all that for the device's own arrays.
    """

    def __init__(
        self,
        call: Checked,
        build: Builder,
        check: bool,
        scalars: dict[str, np.generic],
        options: dict[str, Hashable],
    ) -> None:
        self.signature, self.device, self._on_host = call.signature, call.device, call.on_host
        self.failure = self.signature.failure if check else None
        names = [core.name for core in (*self.signature.operands, *self.signature.results)]
        results, ranks = call.outputs.results, call.outputs.ranks
        if self.failure:
            names, results = [*names, "info"], (*results, (call.outputs.batch, INT32))
        reads_out = bool(options.get("reads_out"))  # Then one on the host is copied in too.
        self._separation = call.out and Separation(self.signature, call.layouts, call.out)

        given = [*call.layouts, call.out] if call.out else call.layouts
        if call.on_host:
            kinds = (_HOST_KINDS.get(core.kind, call.dtype) for core in self.signature.operands)
            given = [*map(_compact, call.layouts, kinds), *[fresh(*results[0])] * reads_out]
        self._given, self.results = given, results[len(given) - len(call.layouts) :]
        self._scalars = [*scalars.values()]
        self._recipe = Recipe(
            *(call.device, call.table, build),
            layouts=(*given, *(fresh(*result) for result in self.results)),
            ranks=(*ranks, 0),
            scalars=tuple(scalar.dtype for scalar in self._scalars),
            options=tuple(options.values()),
            batch=call.outputs.batch,
            names=(*names, *scalars, *options),
        )
        self.device.admit(plan=lambda: plans.planned(self._recipe, True))
        self._executable: Runnable | None = None

    def launch(
        self,
        addresses: list[int],
        stream: Stream,
        allocate: Allocate | None = None,
        keep_scratch: bool = True,
    ) -> None:
        """The addresses are those of the operands, of `out` if there is one, and of `results`. The
        other arguments are as for `Executable.run`."""
        if self._separation and not self._on_host:
            self._separation.require(addresses)
        if self.failure and stream.is_capturing():
            raise ValueError(_NO_CAPTURE)
        # Not before the results exist: to plan a batch that no memory holds would take hours.
        if self._executable is None:
            executable = plans.loaded(self._recipe)
            assert not (self.signature.in_place and executable.is_cooperative)
            self._executable = executable
        self._executable.run(addresses + self._scalars, stream, allocate, keep_scratch)

    def enqueue(self, arrays: Sequence[Array]) -> list[Array]:
        """On the active device, for the operands and any `out`. Returns every result."""
        device = self.device
        if self._on_host:
            arrays = [*map(device.upload, map(_as_uploaded, arrays, self._given))]
        arrays = [*arrays, *starmap(device.empty, self.results)]
        self.launch([*map(address_of, arrays)], device.current_stream())
        return arrays[len(self.signature.operands) :]

    def run(self, arrays: Sequence[Array]) -> Any:
        if self._on_host:
            return self._through_copies(arrays)
        results = self.enqueue(arrays)
        if self.failure:
            self.failure.raise_for(self.device.read_status(results.pop()))
        return self.signature.pack(results)

    def _through_copies(self, arrays: Sequence[Array]) -> Any:
        if self._separation:
            self._separation.require([x.ctypes.data for x in arrays])
        # Before a copy, whose own error would not name the cause.
        if self.failure and self.device.current_stream().is_capturing():
            raise ValueError(_NO_CAPTURE)
        results = [*map(self.device.download, self.enqueue(arrays))]
        if self._separation:
            arrays[-1][...], results[0] = results[0], arrays[-1]
        if self.failure:
            self.failure.raise_for(results.pop())
        return self.signature.pack([x[()] for x in results] if self.signature.scalars else results)


_NO_CAPTURE = "check=True synchronizes, which graph capture forbids: pass check=False"


def _compact(layout: Layout, dtype: DType) -> Layout:
    """That of a dense copy in which each broadcast batch axis has length 1."""
    pairs = zip(layout.shape[:-2], layout.strides, strict=False)
    return fresh((*(n if stride else min(n, 1) for n, stride in pairs), *layout.shape[-2:]), dtype)


def _as_uploaded(array: Array, layout: Layout) -> NDArray[Any]:
    return np.asarray(array[*map(slice, layout.shape), ...], layout.dtype, order="C")


class Job:
    """A call with its arrays, which are on the host or on the active `device`."""

    def __init__(self, signature: Signature, device: Device, *inputs: Array) -> None:
        self.signature, self.device, self.inputs = signature, device, inputs
        self.on_host = isinstance(inputs[0], np.ndarray)
        self.dtype, self.batch, self.sizes, self.results, _ = signature.outputs(*inputs)

    def refuse_capture(self, what: str) -> None:
        if self.device.current_stream().is_capturing():
            raise ValueError(f"{what}, which graph capture forbids")

    def dense_copy(self, at: int = 0) -> Array:
        """An operand on the device, in C order and the call's dtype."""
        a = self.inputs[at]
        if self.on_host:
            return self.device.upload(np.asarray(a, self.dtype, order="C"))
        copy = self.device.empty(a.shape, self.dtype)
        plans.enqueue(self.device, plan_copy, (a, copy), (min(2, len(a.shape)),) * 2)
        return copy


def plan_copy(plan: Plan, table: Table, a: View, copy: View) -> None:
    for source, target in chunks(plan, copy.dtype, [a], [copy]):
        convert(plan.main, target, source)


class Steered(NamedTuple):
    signature: Signature
    device: Device
    function: Callable[..., Any]
    options: tuple[Any, ...]

    def run(self, arrays: Sequence[Array]) -> Any:
        return self.function(Job(self.signature, self.device, *arrays), *self.options)


Route = Direct | Steered
