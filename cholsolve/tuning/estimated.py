"""Rows worked out from each card's limits and the compiler's report, not from timings.

The measures that a row can limit:
  potrf  n, batch
  trsm   n, columns, batch, gathered (1 if the columns come from different items of a batch)
  gemm   longest (of m, n and k), narrowest (of m and n), outputs (batch * m * n)
"""

from collections.abc import Iterator

import numpy as np

from cholsolve.runtime.architectures import shared_limit
from cholsolve.tuning.table import DTYPES, Config, Row

# Elsewhere these instructions compile, but are no faster than FMA.
_FP64_TENSOR_CORES = (80, 90, 100)
_FAST_TF32 = (80, 90, 100, 103)


def estimated_rows(sm: int) -> Iterator[Row]:
    for dtype in DTYPES:
        card = _Estimates(sm, dtype)
        for config, limits in (*card.potrf(), *card.trsm(), *card.gemm()):
            yield Row(dtype, config, limits)


_Choices = Iterator[tuple[Config, dict[str, int]]]


class _Estimates:
    def __init__(self, sm: int, dtype: str) -> None:
        self.dtype, self.size = dtype, np.dtype(dtype).itemsize
        self.shared = shared_limit(sm)
        self.roomy = self.shared > 160 * 1024
        if dtype in ("float32", "complex64"):
            self.engine = "tf32" if sm in _FAST_TF32 else "fma"
        else:
            self.engine = "fp64" if sm in _FP64_TENSOR_CORES else "fma"
        # Outside Cholesky an operand can be anything.
        self.guarded = self.engine.replace("tf32", "guarded_tf32")

    def holds(self, elements: int) -> bool:
        """Whether tiles of this many elements fit a block, with room for their padding."""
        return 1.1 * elements * self.size < self.shared

    def warps_for(self, elements: int) -> int:
        """For kernels whose warps each stage this many elements: about 16 KiB a block."""
        return max(1, min(4, 16384 // (elements * self.size)))

    def dataflow(self, kernel: str, engine: str) -> Config:
        if not self.holds(2 * 64 * 64):
            return Config(kernel, 32, 32, 2, 2, 3, 2, engine)
        across, blocks = (4, 1) if self.dtype.startswith("complex") else (2, 2)
        return Config(kernel, 64, 64, 2, across, 3 if self.roomy else 2, blocks, engine)

    def potrf(self) -> _Choices:
        for n in (4, 8, 16, 32):
            if n * n * self.size <= 512:
                yield Config("potrf_thread", n, n, self.warps_for(32 * n * n)), {"n": n}
            else:
                yield Config("potrf_warp", n, n, self.warps_for(32 * n)), {"n": n}
        for n, warps in ((64, 4), (128, 8)):
            if self.holds(n * n):
                yield Config("potrf_block", n, n, warps, engine=self.engine), {"n": n}
        panel = self.dataflow("potrf_panel", self.engine)._replace(group_tiles=512)
        yield panel, {"n": 4096}
        yield panel._replace(width=512), {"n": 12288}
        yield panel._replace(width=1024), {}

    def trsm(self) -> _Choices:
        for n in (4, 8, 16, 32):
            yield Config("trsm_warp", n, n, self.warps_for(32 * n)), {"n": n, "columns": 7}
            yield Config("trsm_thread", n, n, self.warps_for((32 + n) * n)), {"n": n}
        n = 64 if self.holds(64 * 64) else 32
        yield Config("trsm_vector", n, n, n // 8), {"columns": 3}
        # The guard picks an engine for a whole tile, so one item could change another's last bit.
        for engine, limits in {
            self.guarded: {"gathered": 0},
            self.guarded.replace("guarded_tf32", "fma"): {},
        }.items():
            tile = self.dataflow("trsm_tile", engine)
            yield tile, {**limits, "columns": 1024}
            yield tile._replace(width=2048), limits

    def gemm(self) -> _Choices:
        stages = 3 if self.roomy else 2
        yield Config("gemm_thread", 1, 1, 4), {"longest": 16}
        small = self.guarded.replace("guarded_tf32", "fma")
        yield Config("gemm", 32, 32, 2, 1 if self.size == 4 else 2, 3, 3, small), {"narrowest": 32}
        medium = self.dataflow("gemm", self.guarded)
        if self.size == 16:
            yield medium._replace(stages=stages + 1), {}
            return
        yield medium, {"narrowest": 64}
        yield medium, {"outputs": 2**20}
        if self.holds(128 * 64):
            yield Config("gemm", 128, 64, 4, 2, stages + self.roomy, 1, self.guarded), {}
        else:
            yield medium, {}
