"""A configuration names a kernel and gives its shape. These are the shapes that families share."""

import itertools
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.view import DType

Engine = Literal["fma", "fp64", "tf32", "guarded_tf32"]  # As in kernels/core/tiling.cuh.


@dataclass(frozen=True)
class Config:
    """Its fields are the kernel's template arguments after the dtype, in order. Those that are
    keyword-only are for the algorithm instead."""

    kernel: ClassVar[str]
    operation: ClassVar[str]  # The rows of the table that it competes with.
    layouts: ClassVar[int] = 0  # Flags that end the template: which operands are row-major.

    def template(self) -> list[str]:
        own = {f.name: getattr(self, f.name) for f in fields(self) if not f.kw_only}
        return [f"Engine::{v}" if name == "engine" else str(v) for name, v in own.items()]

    def instantiate(self, dtype: DType, *layouts: bool) -> Kernel:
        flags = (str(flag).lower() for flag in layouts)
        return Kernel(self.kernel, (dtype.name, *self.template(), *flags))

    def instantiations(self, dtype: DType) -> list[Kernel]:
        """The kernels that it may launch, one for each combination of layouts."""
        combinations = itertools.product((True, False), repeat=self.layouts)
        return [self.instantiate(dtype, *layouts) for layouts in combinations]


@dataclass(frozen=True)
class Small(Config):
    """For matrices up to `order`, which each take a thread, part of a warp or a block."""

    order: int
    warps: int


@dataclass(frozen=True)
class SmallSolve(Config):
    """The same, with up to `rhs` right-hand sides."""

    order: int
    rhs: int
    warps: int


@dataclass(frozen=True)
class Tall(Config):
    """A multi-block panel of up to `cols` columns, in slabs of `rows` rows."""

    rows: int
    cols: int
    warps: int


@dataclass(frozen=True)
class Tiled(Config):
    """A block for each tile. The kernel gets these as one Tiling (kernels/core/tiling.cuh)."""

    rows: int
    cols: int
    warps_down: int
    warps_across: int
    stages: int
    blocks: int  # That should fit a multiprocessor.
    engine: Engine

    @property
    def slice_k(self) -> int:
        """How much of K is summed from zero before it joins the total."""
        return min(64, self.cols)

    def template(self) -> list[str]:
        return [f"Tiling<{', '.join(super().template())}, {self.slice_k}>"]
