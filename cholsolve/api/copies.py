"""Plain copies of an input, for the functions that take several steps from the host."""

import numpy as np

from cholsolve.algorithms.chunks import chunks
from cholsolve.api.call import Array, Call
from cholsolve.launches.util import convert
from cholsolve.runtime.device import Device
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def dense_on_device(call: Call, device: Device) -> Array:
    """A copy of the call's one input on `device`, in C order and the call's dtype."""
    (a,) = call.inputs
    if call.on_host:
        return device.upload(np.asarray(a, call.dtype, order="C"))
    return call.run(_plan, (), shape=a.shape, work=0)[0]


def _plan(plan: Plan, table: Table, a: View, copy: View, _: None) -> None:
    for source, target in chunks(plan, copy.dtype, [a], [copy]):
        convert(plan.main, target, source)
