"""A call that is ready to launch, and the shortcut by which an equal call goes straight to it.

For small matrices most of a call's time is spent in Python. But every check and every choice that
a function makes follows from its options and from the layouts of its arrays, so they need to be
made only once. What depends on more, such as addresses and capture, is checked here each time.
"""

import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from cholsolve.dispatch.overlap import overlaps, same_view
from cholsolve.dispatch.placement import NATIVE
from cholsolve.dispatch.planner import Planner
from cholsolve.dispatch.plans import Builder, Cooperative, Runnable, executable_for, layout_of
from cholsolve.dispatch.signature import INT32, Array, Outputs, Signature
from cholsolve.runtime.device import Device
from cholsolve.tuning.active import active_table

_MOST_SHORTCUTS = 512
_NO_FAILURE = np.zeros((), INT32)
_address = operator.attrgetter("data.ptr")
_EXACT = {bool, str, int}
_INEXACT = {float, complex}  # Known by their text, because 0.0 equals -0.0.


class PreparedCall:
    """`build` is given the operands and the results, and then, unless `check` is None, the `info`
    to fill or None."""

    def __init__(
        self,
        device: Device,
        signature: Signature,
        outputs: Outputs,
        build: Builder,
        options: tuple[Hashable, ...],
        check: bool | None,
        scalars: Sequence[np.generic],
    ) -> None:
        self.device, self.signature, self._outputs = device, signature, outputs
        self.failure = signature.failure if check else None
        self._build, self._options, self._scalars = build, options, scalars
        self._allocated = outputs.results + ((outputs.batch, INT32),) * bool(self.failure)
        self._no_info = [None] * (check is not None and not self.failure)
        self._last_values = [0] * len(self._no_info) + [*scalars]
        self._executable: Runnable | None = None

    def refuse_capture(self) -> None:
        if self.failure and self.device.current_stream().is_capturing():
            raise ValueError(
                "check=True synchronizes, which graph capture forbids: pass check=False"
            )

    def require_apart(self, inputs: Sequence[Array], out: Array) -> None:
        may_be = self.signature.in_place
        for name, array in zip(self.signature.names, inputs, strict=True):
            if not (name == may_be and same_view(array, out)) and overlaps(array, out):
                allowed = f"; it may only be exactly {may_be}" if may_be else ""
                raise ValueError(f"out overlaps {name}{allowed}")

    def enqueue(self, inputs: Sequence[Array], out: Array | None) -> list[Array]:
        """On the active device. Returns the results, and then with `failure` the host's `info`."""
        device, results = self.device, [] if out is None else [out]
        if self.failure:
            self.refuse_capture()
        for shape, dtype in self._allocated if out is None else self._allocated[1:]:
            results.append(device.empty(shape, dtype))
        arrays = [*inputs, *results]
        # Only now, for the plan of a batch that no memory holds would take hours to build.
        if self._executable is None:
            self._executable = executable_for(
                device,
                self._build,
                arrays + self._no_info,
                (*self._outputs.ranks, 0),
                self._outputs.batch,
                self._scalars,
                self._options,
            )
            assert not (self.signature.in_place and isinstance(self._executable, Cooperative))
        self._executable.run([*map(_address, arrays), *self._last_values])
        if self.failure:
            # The status decides no launch, so a Planner need not stop for it.
            results[-1] = _NO_FAILURE if type(device) is Planner else device.download(results[-1])
        return results

    def finish(self, results: list[Array]) -> Any:
        if self.failure:
            self.failure.raise_for(results.pop())
        return self.signature.pack(results)


class _Recording(threading.local):
    """While a first call runs, `Call` leaves here what it prepared and what it returned."""

    calls: list[tuple[PreparedCall, Any]] | None = None


recording = _Recording()
_shortcuts: dict[Hashable, PreparedCall] = {}


def with_shortcut(
    function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> Any:
    """`function(arguments, options)`, unless an equal call has left its PreparedCall."""
    inputs, out = [], options.get("out")
    parts: list[Any] = [function, len(arguments), "out" in options]
    for x in arguments if out is None else (*arguments, out):
        if device_of := NATIVE.get(type(x)):
            device = device_of(x)
            parts += device, layout_of(x)
            inputs.append(x)
        elif inputs and type(x) is str:
            parts.append(x)
        else:
            return function(arguments, options)
    for name, value in options.items():
        if type(value) in _EXACT:
            parts += name, type(value), value
        elif type(value) in _INEXACT:
            parts += name, type(value), repr(value)
        elif name != "out":
            return function(arguments, options)
    if not inputs:
        return function(arguments, options)

    parts.append(active_table(device.sm, device.name))
    key = tuple(parts)
    if (prepared := _shortcuts.get(key)) is None:
        return _remembering(key, function, arguments, options)
    if out is not None:
        prepared.require_apart(inputs := inputs[:-1], out)
    with device.activated():
        return prepared.finish(prepared.enqueue(inputs, out))


def _remembering(key: Hashable, function: Callable[..., Any], *call: Any) -> Any:
    calls: list[tuple[PreparedCall, Any]] = []
    recording.calls = calls
    try:
        result = function(*call)
    finally:
        recording.calls = None
    # A function that runs several plans or none, or changes the result, gets no shortcut.
    if len(calls) == 1 and calls[0][1] is result:
        if len(_shortcuts) >= _MOST_SHORTCUTS:
            _shortcuts.clear()
        _shortcuts[key] = calls[0][0]
    return result
