"""One kind of call, known by its operands' layouts alone, and the choice of its route."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cholsolve.dispatch.overlap import at_address, overlaps_itself
from cholsolve.dispatch.plans import Builder, Layout
from cholsolve.dispatch.routes import Direct, Steered
from cholsolve.dispatch.signature import Array, DType, Shape, Signature
from cholsolve.runtime.device import Device
from cholsolve.tuning.table import Table


class Outline(NamedTuple):
    """What the body of an operation gets in place of an array."""

    layout: Layout
    device: Device  # For an array on the host, the one to which it will be copied.
    table: Table
    on_host: bool
    signature: Signature  # The one that the call's options ask for.
    cut_offs: tuple[Any, ...] = ()  # Outlines of the options that are arrays.

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> DType:
        return self.layout.dtype


class Call:
    """Checks the outlines of the operands, and that of `out`, against the signature."""

    scalar_dtype: DType = np.dtype(np.float64)

    def __init__(
        self, *operands: Array, out: Array | None = None, signature: Signature | None = None
    ) -> None:
        first: Outline = operands[0]
        operands, self.shape = (*operands, *first.cut_offs), first.shape
        self.signature = signature = signature or first.signature
        self.device, self.table, self.on_host = first.device, first.table, first.on_host
        self.layouts = [operand.layout for operand in operands]
        self.outputs = signature.outputs(*operands)
        self.dtype, self.batch, self.sizes, self.results, _ = self.outputs
        self.out = None if out is None else self._fitting(out.layout)
        self.device.admit(elements=sum(math.prod(shape) for shape, _ in self.results))

    def _fitting(self, out: Layout) -> Layout:
        shape, dtype = self.results[0]
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if out.dtype != dtype:
            raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {dtype}")
        if overlaps_itself(at_address(out)):
            raise ValueError(f"out overlaps itself: its strides are {out.strides}")
        return out

    def is_handed_off(self, family: str) -> bool:
        order = min(self.shape[-2:]) if len(self.shape) > 1 and 0 not in self.batch else 0
        return self.table.hands_off(family, self.dtype, order)

    def plan(
        self,
        build: Builder,
        *,
        check: bool = False,
        scalars: Mapping[str, complex] | None = None,
        **options: Hashable,
    ) -> Any:
        """The route of one plan. `build` gets every argument by name: the operands and results as
        the signature calls them, the scalars, and the options.

        With `check` it also gets `info`. Any parameter that is left over is None, such as a result
        that this call lacks. Calls that differ only in their scalars share a plan.
        """
        typed = {name: self.scalar_dtype.type(x) for name, x in (scalars or {}).items()}
        return Direct(self, build, check, typed, options)

    def steer(self, function: Callable[..., Any], *options: Any) -> Any:
        """The route on which each call is `function(job, *options)`, which takes several steps."""
        self.device.admit(elements=math.prod(self.batch) * math.prod(self.shape[-2:]))
        return Steered(self.signature, self.device, function, options)
