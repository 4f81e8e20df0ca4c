"""Rows worked out from each card's limits and the compiler's report, not from timings.

The measures that a row can limit:
  potrf  n, batch
  posv   n, columns; a problem with no row is factored and then solved
  trsm   n, columns, batch, gathered (1 if the columns come from different items of a batch)
  gemm   longest (of m, n and k), narrowest (of m and n), outputs (batch * m * n)
  getrf  n; a larger matrix is factored by the rows for lu
  gesv   n, columns; a problem with no row is factored and then solved
  lu, qr longest (side), elements (that the matrix or panel takes in shared memory)
  reflect  longest, elements, reflectors; with no row they are applied in blocks, by products
  syev, sytrd, merge, geev  n; a Hermitian matrix with no syev row is made tridiagonal
"""

from collections.abc import Iterator

import numpy as np

from cholsolve.runtime.architectures import shared_limit
from cholsolve.tuning.table import DTYPES, Config, Row

# Elsewhere these instructions compile, but are no faster than FMA.
_FP64_TENSOR_CORES = (80, 90, 100)
_FAST_TF32 = (80, 90, 100, 103)

_Choices = Iterator[tuple[Config, dict[str, int]]]


def estimated_rows(sm: int) -> Iterator[Row]:
    for dtype in DTYPES:
        card = _Estimates(sm, np.dtype(dtype))
        for choices in card.potrf, card.posv, card.trsm, card.gemm, card.lu, card.qr, card.eigen:
            for config, limits in choices():
                yield Row(dtype, config, limits)


class _Estimates:
    def __init__(self, sm: int, dtype: np.dtype[np.generic]) -> None:
        self.size, self.complex = dtype.itemsize, dtype.kind == "c"
        self.shared = shared_limit(sm)
        if dtype.char in "fF":
            self.engine = "tf32" if sm in _FAST_TF32 else "fma"
        else:
            self.engine = "fp64" if sm in _FP64_TENSOR_CORES else "fma"
        # Outside Cholesky, TF32 needs its guard, or else gives way to FMA.
        self.guarded = "guarded_tf32" if self.engine == "tf32" else self.engine
        self.unguarded = "fma" if self.engine == "tf32" else self.engine

    def holds(self, elements: int) -> bool:
        """Whether tiles of this many elements fit a block, with room for their padding."""
        return 1.1 * elements * self.size < self.shared

    def per_warp(self, kernel: str, n: int, staged: int) -> Config:
        """For kernels whose warps each stage this many elements: about 16 KiB a block."""
        return Config(
            kernel, n, n, 1 << max(0, min(2, (16384 // (staged * self.size)).bit_length() - 1))
        )

    def pipelined(self, config: Config, resident: int = 0, most: int = 4) -> Config:
        """Give `config` as many stages as fit, up to `most`, beside `resident` other elements."""
        room = self.shared // config.blocks - 1.1 * resident * self.size - 2048
        stage = 144 * (config.rows + config.cols)
        return config._replace(stages=max(2, min(most, int(room // stage))))

    def dataflow(self, kernel: str, engine: str) -> Config:
        if not self.holds(2 * 64 * 64):
            config = Config(kernel, 32, 32, 2, 2, blocks=2, engine=engine)
        elif self.complex:
            config = Config(kernel, 64, 64, 4, 2, blocks=1, engine=engine)
        else:
            config = Config(kernel, 64, 64, 2, 2, blocks=2, engine=engine)
        # At the edge of the register file the depth decides what spills; `make sweep` checks it.
        most = 4 if (kernel, engine, self.size) == ("trsm_tile", "fp64", 8) else 3
        return self.pipelined(config, config.rows * config.cols, most)

    def potrf(self) -> _Choices:
        for n in (4, 8, 16, 32):
            if n * n * self.size <= 512:
                yield self.per_warp("potrf_thread", n, 32 * n * n), {"n": n}
            else:
                yield self.per_warp("potrf_warp", n, 32 * n), {"n": n}
        for n, warps in ((64, 4), (128, 8)):
            if self.holds(n * n):
                yield Config("potrf_block", n, n, warps, engine=self.engine), {"n": n}
        panel = self.dataflow("potrf_panel", self.engine)._replace(group_tiles=512)
        # Alike here, but measured apart: few matrices are bound by latency and many by throughput.
        for limits in (
            {"n": 512},
            {"n": 1024, "batch": 4},
            {"n": 1024},
            {"n": 4096, "batch": 2},
            {"n": 4096},
        ):
            yield panel, limits
        yield panel._replace(width=512), {"n": 12288}
        yield panel._replace(width=1024), {}

    def posv(self) -> _Choices:
        for n in (4, 8):
            if n * n * self.size <= 512:
                config = self.per_warp("posv_thread", n, 32 * n * (n + 5))
                yield config._replace(cols=4), {"n": n, "columns": 4}
        for n in (8, 16, 32):
            config = self.per_warp("posv_warp", n, 32 * (n + 17))
            yield config._replace(cols=16), {"n": n, "columns": 16}
        for n, warps in ((64, 4), (128, 8)):
            if self.holds(n * (n + 17)):
                yield (
                    Config("posv_block", n, 16, warps, engine=self.engine),
                    {"n": n, "columns": 16},
                )

    def trsm(self) -> _Choices:
        for n in (4, 8, 16, 32):
            yield self.per_warp("trsm_warp", n, 32 * n), {"n": n, "columns": 7}
            yield self.per_warp("trsm_thread", n, (32 + n) * n), {"n": n}
        n = 64 if self.holds(64 * 64) else 32
        yield Config("trsm_vector", n, n, n // 8), {"columns": 3}
        # The guard picks an engine for a whole tile, so one item could change another's last bit.
        if self.guarded != self.unguarded:
            tile = self.dataflow("trsm_tile", self.guarded)
            yield tile, {"gathered": 0, "columns": 1024}
            yield tile._replace(width=2048), {"gathered": 0}
        tile = self.dataflow("trsm_tile", self.unguarded)
        if self.guarded == self.unguarded:
            yield tile, {"columns": 1024}
            tile = tile._replace(width=2048)
        yield tile, {}

    def gemm(self) -> _Choices:
        yield Config("gemm_thread", 1, 1, 4), {"longest": 16}
        down, across = (1, 2) if (self.size, self.complex) == (8, True) else (2, 1)
        yield Config("gemm", 32, 32, down, across, 3, 4, self.unguarded), {"narrowest": 32}
        # Rows, columns, warps down and across, blocks: a warp takes as much as its registers hold.
        medium, large = {
            (4, False): ((64, 64, 1, 2, 3), (128, 128, 2, 4, 1)),
            (8, False): ((64, 64, 2, 2, 2), (128, 64, 4, 2, 1)),
            (8, True): ((64, 64, 4, 2, 1), (128, 64, 4, 2, 1)),
            (16, True): ((64, 64, 4, 2, 1), (64, 64, 4, 2, 1)),
        }[self.size, self.complex]
        if not self.holds(large[0] * large[1]):
            large = medium = medium if self.holds(64 * 64) else (32, 32, 2, 2, 2)
        for shape, limits in (medium, {"narrowest": 64}), (medium, {"outputs": 2**20}), (large, {}):
            rows, cols, down, across, blocks = shape
            config = Config("gemm", rows, cols, down, across, blocks=blocks, engine=self.guarded)
            yield self.pipelined(config), limits

    def lu(self) -> _Choices:
        in_thread = 5 if self.complex else 8  # The largest order that leaves registers to spare.
        for n in (4, 5, 8):
            if n <= in_thread:
                yield self.per_warp("getrf_thread", n, 32 * n * n), {"n": n}
                yield self.per_warp("gesv_thread", n, 64 * n * n), {"n": n, "columns": n}
        for n in (8, 16, 32):
            if n > in_thread:
                yield Config("getrf_warp", n, n, 4 if self.holds(128 * n) else 2), {"n": n}
            columns = max(n, 16)
            config = self.per_warp("gesv_warp", n, 32 * (n + columns))
            yield config._replace(cols=columns), {"n": n, "columns": columns}
        yield from self.panels("lu")

    def qr(self) -> _Choices:
        for n in (4, 8, 16, 32):
            yield self.per_warp("qr_warp", n, 32 * n), {"longest": n}
        yield from self.panels("qr")
        # Blocks lose more than LAPACK does on a few short reflectors that are nearly parallel.
        for config, limits in self.in_shared("reflect_block"):
            yield config, limits | {"reflectors": 128, "longest": 1024}

    def eigen(self) -> _Choices:
        for n in (4, 8, 16, 32):
            if n * self.size <= 256:  # Two rows of it fit a lane's registers.
                yield self.per_warp("syev_warp", n, 32 * n), {"n": n}
        for n in (128, 512):
            yield Config("sytrd_block", n, 1, 8 if self.holds(10 * n) else 4), {"n": n}
            if not self.complex:
                yield Config("merge_block", n, 1, n // 32), {"n": n}
        # The columns say how many of H and Z are in shared memory.
        for n in (4, 8):
            if 64 * n * n * self.size <= 32 * 1024:
                yield Config("geev_thread", n, 2, 1), {"n": n}
        yield Config("geev_warp", 32, 2, 1), {"n": 32}
        for n in (64, 128):
            resident = self.holds(n * n) + self.holds(2 * n * n)
            yield Config("geev_block", n, resident, n // 32), {"n": n}

    def in_shared(self, kernel: str) -> _Choices:
        """A block for whatever fits shared memory, in sizes that leave room for other blocks."""
        smallest = max(17 * 1024, 35 * 34 * self.size)  # Past what a warp takes.
        for size, warps in (smallest, 4), (68 * 1024, 8), (self.shared - 64, 16):
            if size < self.shared:
                elements = size // self.size
                # Longer columns would leave each lane too long a sum.
                yield Config(kernel, elements, 1, warps), {"elements": elements, "longest": 4096}

    def panels(self, operation: str) -> _Choices:
        yield from self.in_shared(f"{operation}_block")
        rows = next(
            rows for rows in (256, 128, 64) if self.holds(32 * rows) and rows * self.size <= 2048
        )
        width = 128 if operation == "qr" else 0
        yield Config(f"{operation}_tall", rows, 32, 8, width=width), {}
