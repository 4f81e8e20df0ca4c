"""The Cholesky kernels. Rows of `potrf` limit n and batch. Rows of `posv` limit n and columns,
and a problem with none is factored and then solved."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from cholsolve.runtime import DType, Kernel, ceil_div
from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Engine, Small, SmallSolve, Tiled
from cholsolve.tuning.gemm import NATIVE_WIDTH, GemmInt8
from cholsolve.tuning.trials import EDGE, PIPELINE, Limits, Shape, Trial, square


class Potrf(Config):
    operation, function = "potrf", "cholesky"

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        n = side or 16384
        return 1 if n > 4096 else max(8, (2**22 if n <= 128 else 2**26) // n**2), n, n


class PotrfThread(Potrf, Small):
    kernel = "potrf_thread"

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits)
        yield from [PotrfWarp(8, 4)] * (self.order == 8)


@dataclass(frozen=True)
class PotrfWarp(Potrf, Small):
    kernel = "potrf_warp"
    blocks: int = 1  # That should fit a multiprocessor.
    lane_rows: int = 1  # With more, a warp takes as many times the matrices.

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits)
        if self.lane_rows == 3:  # A matrix's lanes must be a power of two.
            return
        for blocks in 1, (24 if size == 4 else 12) // self.warps:
            yield self.but(blocks=blocks, lane_rows=1)


@dataclass(frozen=True)
class PotrfBlock(Potrf, Small):
    kernel = "potrf_block"
    engine: Engine

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from (self.but(engine="fma"), self.but(warps=self.order // 32))
        yield PotrfPanel(32, 32, 2, 2, 3, 2, self.engine, group_tiles=1024)


@dataclass(frozen=True)
class PotrfPanel(Potrf, Tiled):
    kernel, layouts = "potrf_panel", 1
    width: int = field(default=0, kw_only=True)  # The most columns in a launch; 0 for all.
    # Tiles down, over all matrices, that a launch works on at once.
    group_tiles: int = field(default=512, kw_only=True)
    # Whether the updates between launches use two-term FP16, and not `gemm`.
    fp16_updates: bool = field(default=False, kw_only=True)
    # Whether they use INT8. A panel of `width` then takes a launch for each NATIVE_WIDTH.
    int8_updates: bool = field(default=False, kw_only=True)

    def instantiations(self, dtype: DType) -> list[Kernel]:
        kernels = super().instantiations(dtype)
        if self.fp16_updates:
            kernels += [Kernel("gemm_fp16", (dtype.name, flag)) for flag in ("false", "true")]
            kernels += [Kernel(name, (dtype.name,)) for name in ("split_fp16", "clear_mirror")]
        if self.int8_updates:
            kernels += GemmInt8().instantiations(dtype, guarded=False)
        return kernels

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from (*super().alternatives(size, limits), self.smaller(32, 32))
        yield from (self.but(width=width) for width in (self.width // 2, self.width * 2))
        if not self.width:
            yield from (self.but(group_tiles=tiles) for tiles in (128, 2048))

    def narrowed(self) -> Self:
        if self.int8_updates:
            return self.but(width=2 * NATIVE_WIDTH)
        tiles = ceil_div(PIPELINE, self.cols) if self.fp16_updates else 1
        return self.but(width=self.width and tiles * self.cols)

    def trials(self, limits: Limits) -> list[Trial]:
        batch = 1 if self.width and (self.fp16_updates or self.int8_updates) else 2
        return [square(batch, (2 * self.width or 4 * self.rows) + EDGE)]


class Posv(SmallSolve):
    operation, function, options = "posv", "solve", {"assume_a": "pos"}


class PosvThread(Posv):
    kernel = "posv_thread"


@dataclass(frozen=True)
class PosvWarp(Posv):
    kernel = "posv_warp"
    lane_rows: int = 1  # As in PotrfWarp.

    def alternatives(self, size: int, limits: Limits) -> Configs:
        if self.lane_rows == 3:
            yield self.but(warps=2 if self.warps == 1 else 1)
        else:  # With two, more warps as well might not fit shared memory.
            yield self.but(warps=4 if (self.warps, self.lane_rows) == (2, 1) else 2, lane_rows=1)


@dataclass(frozen=True)
class PosvBlock(Posv):
    kernel = "posv_block"
    engine: Engine

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from (self.but(engine="fma"), self.but(warps=self.order // 32))


def _lane_rows(card: Card) -> dict[int, int]:
    """The orders of the warp kernels, each with the rows that a lane holds."""
    held = {n: 2 if n * card.size <= 256 else 1 for n in (8, 16, 32)}
    # Three rows make the orders between the powers of two, where they fit a lane's registers.
    held |= {n: 3 for n in (12, 24, 48) if n * card.size <= 192}
    return dict(sorted(held.items()))


def _small_factors(card: Card) -> Iterator[Small]:
    for n, held in {4: 1, **_lane_rows(card)}.items():
        if n * n * card.size <= 512:
            yield PotrfThread(n, card.warps(32 * n * n))
        else:
            yield PotrfWarp(n, card.warps(32 * held * n), lane_rows=held)
    for n, warps in (64, 4), (128, 8):
        if card.holds(n * n):
            yield PotrfBlock(n, warps, card.engine)


def _small_solves(card: Card) -> Iterator[SmallSolve]:
    for n in 4, 8:
        if n * n * card.size <= 512:
            yield PosvThread(n, 4, card.warps(32 * n * (n + 5)))
    for n, held in _lane_rows(card).items():
        if held < 3 or not card.complex:  # Too seldom used to be worth their compiling.
            yield PosvWarp(n, 16, card.warps(32 * held * (n + 17)), held)
    for n, warps in (64, 4), (128, 8):
        if card.holds(n * (n + 17)):
            yield PosvBlock(n, 16, warps, card.engine)


def choices(card: Card) -> Choices:
    for small in _small_factors(card):
        if card.slow_fp64 and small.order > 64:  # One multiprocessor would take too long.
            yield _panel_for_few(card), {"n": small.order, "batch": 8}, small
        yield small, {"n": small.order}
    for fused in _small_solves(card):
        yield fused, {"n": fused.order, "columns": fused.rhs}
    yield from _panels(card)


def _panel_for_few(card: Card) -> PotrfPanel:
    """Few matrices are bound by the chain of diagonal tiles, which small tiles shorten where FP64
    is slow."""
    return PotrfPanel(*(card.square(16) if card.slow_fp64 else card.dataflow()), card.engine)


def _panels(card: Card) -> Choices:
    panel, for_few = PotrfPanel(*card.dataflow(), card.engine), _panel_for_few(card)
    largest = PotrfPanel(*card.largest_dataflow(), card.engine)
    if for_few != panel:
        yield for_few, {"n": 512, "batch": 8}, panel
    yield panel, {"n": 512}, largest
    # Even where alike, few matrices are measured apart from many, which are bound by throughput.
    yield for_few, {"n": 1024, "batch": 4}, panel, largest
    for limits in {"n": 1024}, {"n": 4096, "batch": 2}, {"n": 4096}:
        yield panel, limits, largest
    # Without fast TF32, whether FP16 wins depends on the model of the card, so tuning decides.
    fp16 = card.engine == "tf32"
    for width, limits in (512, {"n": 12288}), (1024, {}):
        blocked, larger = (each.but(width=width, fp16_updates=fp16) for each in (panel, largest))
        yield blocked, limits, larger, blocked.but(fp16_updates=card.single and not fp16)
