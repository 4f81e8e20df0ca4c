"""A configuration names a kernel, gives its shape, and says how it is tuned and tested. These are
the kinds that families share."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

from cholsolve.runtime import DType, Kernel
from cholsolve.tuning.trials import Limits, Shape, Trial, square

Engine = Literal["fma", "fp64", "tf32", "guarded_tf32"]  # As in kernels/core/multiply.cuh.
Configs = Iterator["Config"]


@dataclass(frozen=True)
class Config:
    """Its fields are the kernel's template arguments after the dtype, in order. Those that are
    keyword-only are for the algorithm instead."""

    kernel: ClassVar[str] = ""  # A crossover has none.
    operation: ClassVar[str]  # The rows of the table that it competes with.
    function: ClassVar[str]  # A public function that spends most of its time there,
    options: ClassVar[dict[str, Any]] = {}  # when it is called with these.
    layouts: ClassVar[int] = 0  # Flags that end the template: which operands are row-major.
    loose: ClassVar[tuple[str, ...]] = ("warps",)  # May be as in any other row of the kernel.
    needs_limits: ClassVar[bool] = False  # Whether the algorithm needs another row behind it.

    @property
    def name(self) -> str:
        return self.kernel or self.operation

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

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def alternatives(self, size: int, limits: Limits) -> Configs:
        """What tuning tries, for elements of `size` bytes. Each takes all the row's problems."""
        yield from ()

    def fits(self, name: str, value: Any) -> bool:
        """Whether a stored row may give a field this value, though no candidate has it."""
        if name == "warps" and self.kernel.endswith(("_thread", "_warp")):
            return value in (1, 2, 4, 8)  # They work apart from each other.
        return name == "blocks" and 1 <= value <= 32

    def trials(self, limits: Limits) -> list[Trial]:
        """The smallest problems that take the kernel through all of its main path. The first is
        ragged, and the others fill the kernel's room."""
        raise NotImplementedError

    def narrowed(self) -> Self:
        """The same kernels, with panels so narrow that a trial has several."""
        return self

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        """Enough work to fill a card, at the row's limits. `side` is its longest, or 0 for any."""
        m = side or 8192
        m, n = (m, limits["columns"]) if "columns" in limits else (min(m, 16384),) * 2
        return max(2**22 // (m * n), 256 * (m <= 512)), m, n


@dataclass(frozen=True)
class Crossover(Config):
    """The size `at` which an algorithm changes its way, for speed alone. It has no kernel."""

    values: ClassVar[tuple[int, ...]]  # Those that tuning tries, the likeliest first.
    shapes: ClassVar[tuple[Shape, ...]]  # Of calls that tell those apart.
    at: int

    def instantiations(self, dtype: DType) -> list[Kernel]:
        return []

    def alternatives(self, size: int, limits: Limits) -> Configs:
        return (self.but(at=value) for value in self.values)

    def fits(self, name: str, value: Any) -> bool:
        return bool(min(self.values) <= value <= max(self.values))

    def trials(self, limits: Limits) -> list[Trial]:
        return []


class HandOff(Crossover):
    """The largest order that stays on a family's kernels. Past it a call behaves otherwise: in
    cuSOLVER, it synchronizes and cannot be captured. The first value is all that they hold."""

    def __init__(self, at: int) -> None:
        if at > (most := self.values[0]):
            raise ValueError(f"{self.operation} cannot be at {at}: the kernels end at order {most}")
        super().__init__(at)


@dataclass(frozen=True)
class Small(Config):
    """For matrices up to `order`, which each take a thread, part of a warp or a block."""

    order: int
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(warps=2 if self.warps != 2 else 4)

    def trials(self, limits: Limits) -> list[Trial]:
        return [square(past_a_block(self), n) for n in (self.order - 1, self.order)]


@dataclass(frozen=True)
class SmallSolve(Config):
    """The same, with up to `rhs` right-hand sides."""

    order: int
    rhs: int
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(warps=2 if self.warps != 2 else 4)

    def trials(self, limits: Limits) -> list[Trial]:
        batch, n = past_a_block(self), self.order
        return [Trial(batch, n - 1, max(1, n // 16)), Trial(batch, n, self.rhs)]

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        return 2**22 // side**2, side, limits["columns"]


def past_a_block(config: Small | SmallSolve) -> int:
    """Copies take their short ways only for a block that is full of matrices."""
    n = config.order
    lanes = 1 if config.kernel.endswith("thread") else n // getattr(config, "lane_rows", 1)
    return 1 + (config.warps * 32 // lanes if lanes <= 32 else 1)


@dataclass(frozen=True)
class Tiled(Config):
    """A block for each tile. The kernel gets these as one Tiling (kernels/core/multiply.cuh)."""

    loose = "rows", "cols", "warps_down", "warps_across", "stages", "width", "group_tiles"
    rows: int
    cols: int
    warps_down: int
    warps_across: int
    stages: int
    blocks: int  # That should fit a multiprocessor.
    engine: Engine

    def template(self) -> list[str]:
        # The last is how much of K is summed from zero before it joins the total.
        return [f"Tiling<{', '.join(super().template())}, {min(64, self.cols)}>"]

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from (self.but(engine="fma"), self.but(stages=max(2, self.stages - 1)))

    def smaller(self, m: int, n: int) -> Self:
        return self.but(rows=m, cols=n, warps_down=2, warps_across=2, stages=3, blocks=2)
