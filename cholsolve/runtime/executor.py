"""Runs plans on a device: loads and checks the kernels once, then only fills in addresses."""

from typing import Any, NamedTuple

import numpy as np
import nvtx

from cholsolve.runtime.architectures import SHARED_WITHOUT_OPT_IN, shared_limit
from cholsolve.runtime.compiler import Binary, Kernel, compile_kernel
from cholsolve.runtime.device import Device
from cholsolve.runtime.lifetime import keep_for_graph
from cholsolve.runtime.plan import Argument, Launch, Phase, Plan, Pointer, Scalar, Wait
from cholsolve.runtime.threads import map_in_threads, once

NVTX_DOMAIN = "cholsolve"
_BYTE = np.dtype(np.uint8)


class LaunchError(RuntimeError):
    """A plan asks for a launch that its kernel or card cannot take."""


class _Loaded(NamedTuple):
    binary: Binary
    call: Any


class _BoundLaunch(NamedTuple):
    call: Any
    grid: tuple[int]
    block: tuple[int]
    shared_bytes: int
    lane: int
    constants: list[Any]
    pointers: list[tuple[int, int, int]]  # Position, slot, offset.
    scalars: list[tuple[int, int]]  # Position, slot.


# Never evicted: a graph may still use the module. The result keeps the module loaded.
@once
def _modules(device: Device) -> dict[Kernel, _Loaded]:
    return {}


def _load(device: Device, kernels: set[Kernel]) -> dict[Kernel, _Loaded]:
    loaded = _modules(device)
    missing = [kernel for kernel in kernels if kernel not in loaded]
    binaries = map_in_threads(lambda kernel: compile_kernel(kernel, device.sm), missing)
    for kernel, binary in zip(missing, binaries, strict=True):
        if binary.shared_bytes > shared_limit(device.sm):
            raise LaunchError(
                f"{kernel} needs {binary.shared_bytes} bytes of shared memory, and "
                f"{device} has {shared_limit(device.sm)}"
            )
        function = device.load(binary)
        if binary.shared_bytes > SHARED_WITHOUT_OPT_IN:
            function.max_dynamic_shared_size_bytes = binary.shared_bytes
        loaded.setdefault(kernel, _Loaded(binary, function.kernel))
    return loaded


def _size(argument: Argument) -> int:
    if argument is None or isinstance(argument, Pointer):
        return 8
    if isinstance(argument, Scalar | np.generic):
        return argument.dtype.itemsize
    raise LaunchError(f"a kernel argument must have a definite size, and {argument!r} has none")


def _bind(launch: Launch, loaded: _Loaded) -> _BoundLaunch:
    binary, arguments = loaded.binary, launch.arguments
    # Neither CuPy nor the driver looks at these.
    if (sizes := [_size(argument) for argument in arguments]) != binary.parameters:
        raise LaunchError(
            f"{launch.kernel} takes arguments of sizes {binary.parameters}, not {sizes}"
        )
    if not 0 < launch.blocks < 2**31:
        raise LaunchError(f"{launch.kernel} cannot be launched with {launch.blocks} blocks")
    return _BoundLaunch(
        loaded.call,
        (launch.blocks,),
        (binary.threads,),
        binary.shared_bytes,
        launch.lane,
        [a if isinstance(a, np.generic) else 0 for a in arguments],
        [(at, a.slot, a.offset) for at, a in enumerate(arguments) if isinstance(a, Pointer)],
        [(at, a.slot) for at, a in enumerate(arguments) if isinstance(a, Scalar)],
    )


class Executable:
    """A plan made ready for one device. It has no state, so threads and streams can share it."""

    def __init__(self, plan: Plan, device: Device) -> None:
        loaded = _load(device, {step.kernel for step in plan.steps if isinstance(step, Launch)})
        self._device = device
        self._scratch_bytes = list(plan.scratch_bytes.values())
        self._forks = any(isinstance(step, Wait) for step in plan.steps)
        self._steps = [
            _bind(step, loaded[step.kernel]) if isinstance(step, Launch) else step
            for step in plan.steps
        ]

    def run(self, values: list[Any]) -> None:
        """Enqueue the plan on the current stream. `values` has each slot's address or scalar."""
        device = self._device
        streams = [device.current_stream()]
        # All allocation comes first, so that running out of memory leaves the inputs whole.
        held: list[Any] = [device.empty((size,), _BYTE) for size in self._scratch_bytes]
        if held:
            values = values + [array.data.ptr for array in held]
        if self._forks:
            streams.append(device.new_stream(urgent=True))
            held.append(streams[1])
        if held and streams[0].is_capturing():
            keep_for_graph(held)

        open_ranges = 0
        try:
            for step in self._steps:
                if type(step) is _BoundLaunch:
                    arguments = step.constants.copy()
                    for at, slot, offset in step.pointers:
                        arguments[at] = values[slot] + offset
                    for at, slot in step.scalars:
                        arguments[at] = values[slot]
                    step.call(
                        step.grid, step.block, arguments, step.shared_bytes, streams[step.lane]
                    )
                elif type(step) is Wait:
                    held.append(device.wait(streams[step.lane], streams[step.other]))
                elif type(step) is Phase and step.name is not None:
                    nvtx.push_range(step.name, domain=NVTX_DOMAIN)
                    open_ranges += 1
                else:
                    nvtx.pop_range(domain=NVTX_DOMAIN)
                    open_ranges -= 1
        except BaseException:
            # The scratch is about to go back to the caller's stream, and must be idle by then.
            if self._forks:
                device.wait(*streams)
            for _ in range(open_ranges):
                nvtx.pop_range(domain=NVTX_DOMAIN)
            raise
