"""The Cholesky kernels. Rows of `potrf` limit n and batch. Rows of `posv` limit n and columns,
and a problem with none is factored and then solved."""

from dataclasses import dataclass, field, replace

from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.view import DType
from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Engine, Small, SmallSolve, Tiled


class PotrfThread(Small):
    kernel, operation = "potrf_thread", "potrf"


@dataclass(frozen=True)
class PotrfWarp(Small):
    kernel, operation = "potrf_warp", "potrf"
    blocks: int = 1  # That should fit a multiprocessor.
    lane_rows: int = 1  # The rows that a lane holds. With 2, a warp takes twice the matrices.


@dataclass(frozen=True)
class PotrfBlock(Small):
    kernel, operation = "potrf_block", "potrf"
    engine: Engine


@dataclass(frozen=True)
class PotrfPanel(Tiled):
    kernel, operation = "potrf_panel", "potrf"
    layouts = 1
    width: int = field(default=0, kw_only=True)  # The most columns in a launch; 0 for all.
    # Rows of tiles, over all matrices, that a launch works on at once.
    group_tiles: int = field(default=512, kw_only=True)
    # Whether the updates between launches use two-term FP16, and not the rows of `gemm`.
    fp16_updates: bool = field(default=False, kw_only=True)

    def instantiations(self, dtype: DType) -> list[Kernel]:
        kernels = super().instantiations(dtype)
        if self.fp16_updates:
            kernels += [Kernel("gemm_fp16", (dtype.name, flag)) for flag in ("false", "true")]
            kernels += [Kernel(name, (dtype.name,)) for name in ("split_fp16", "clear_mirror")]
        return kernels


class PosvThread(SmallSolve):
    kernel, operation = "posv_thread", "posv"


@dataclass(frozen=True)
class PosvWarp(SmallSolve):
    kernel, operation = "posv_warp", "posv"
    lane_rows: int = 1  # As in PotrfWarp.


@dataclass(frozen=True)
class PosvBlock(SmallSolve):
    kernel, operation = "posv_block", "posv"
    engine: Engine


def choices(card: Card) -> Choices:
    # Two rows of complex128 at order 32 would not fit a lane's registers.
    lane_rows = {n: 2 if n * card.size <= 256 else 1 for n in (8, 16, 32)}
    for n in (4, 8, 16, 32):
        if n * n * card.size <= 512:
            yield PotrfThread(n, card.warps(32 * n * n)), {"n": n}
            yield PosvThread(n, 4, card.warps(32 * n * (n + 5))), {"n": n, "columns": 4}
        else:
            rows = lane_rows[n]
            yield PotrfWarp(n, card.warps(32 * rows * n), lane_rows=rows), {"n": n}
    for n, rows in lane_rows.items():
        yield PosvWarp(n, 16, card.warps(32 * rows * (n + 17)), rows), {"n": n, "columns": 16}
    for n, warps in ((64, 4), (128, 8)):
        if card.holds(n * n):
            yield PotrfBlock(n, warps, card.engine), {"n": n}
        if card.holds(n * (n + 17)):
            yield PosvBlock(n, 16, warps, card.engine), {"n": n, "columns": 16}
    panel = PotrfPanel(*card.dataflow(), card.engine)
    # Alike here, but measured apart: few matrices are bound by latency and many by throughput.
    yield panel, {"n": 512}
    for n, few in (1024, 4), (4096, 2):
        yield panel, {"n": n, "batch": few}
        yield panel, {"n": n}
    # FP16 works for complex64 too, but has not passed every family at these orders yet.
    blocked = replace(panel, fp16_updates=card.engine == "tf32" and not card.complex)
    yield replace(blocked, width=512), {"n": 12288}
    yield replace(blocked, width=1024), {}
