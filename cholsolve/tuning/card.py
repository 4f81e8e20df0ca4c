"""What one card offers for one dtype, and the rules of thumb that families share.

They estimate shared memory, so that choosing a row compiles nothing. A launch takes the true size
from the compiled kernel, and `make sweep` checks that every row fits.
"""

from collections.abc import Iterator

from cholsolve.runtime import DType
from cholsolve.runtime.architectures import multiprocessor, shared_limit
from cholsolve.tuning.config import Config, Engine

# Elsewhere these instructions compile, but are no faster than FMA.
_FP64_TENSOR_CORES = (80, 90, 100)
_FAST_TF32 = (80, 90, 100, 103)
_STAGE_LINE = 144  # Bytes that a pipeline stage takes for each row or column of the tile.

# Configurations in order of preference, each with the limits of its row. Any that follow the
# limits are candidates for tuning on this card, beside the configuration's own alternatives.
Choices = Iterator[tuple[Config, dict[str, int], *tuple[Config, ...]]]
Tiling = tuple[int, int, int, int, int, int]  # The fields of a Tiled but its engine.


class Card:
    def __init__(self, sm: int, dtype: DType) -> None:
        self.size, self.complex = dtype.itemsize, dtype.kind == "c"
        self.shared, self._multiprocessor = shared_limit(sm), multiprocessor(sm)
        self.single = dtype.char in "fF"
        if self.single:
            self.engine: Engine = "tf32" if sm in _FAST_TF32 else "fma"
        else:
            self.engine = "fp64" if sm in _FP64_TENSOR_CORES else "fma"
        self.fast_fp64 = sm in _FP64_TENSOR_CORES
        # FP64 then runs at 1/32 or 1/64 of the rate of FP32, and outweighs all other work.
        self.slow_fp64 = not (self.single or self.fast_fp64)
        # Outside Cholesky, TF32 needs its guard, or else gives way to FMA.
        self.guarded: Engine = "guarded_tf32" if self.engine == "tf32" else self.engine
        self.unguarded: Engine = "fma" if self.engine == "tf32" else self.engine

    def holds(self, elements: int) -> bool:
        """Whether tiles of this many elements fit a block, with room for their padding."""
        return 1.1 * elements * self.size < self.shared

    def warps(self, staged: int) -> int:
        """For kernels whose warps each stage this many elements: about 16 KiB a block."""
        return 1 << max(0, min(2, (16384 // (staged * self.size)).bit_length() - 1))

    def stages(self, m: int, n: int, blocks: int, most: int, resident: int = 0) -> int:
        """As many as fit, up to `most`, beside `resident` other elements."""
        room = self.shared // blocks - 1.1 * resident * self.size - 2048
        return max(2, min(most, int(room // (_STAGE_LINE * (m + n)))))

    def blocks(self, m: int, n: int, kept: int = 0) -> int:
        """The most that share a multiprocessor. Each has two stages for a tile of m x n, whose
        place `kept` elements then take."""
        room = max(2 * _STAGE_LINE * (m + n), int(1.1 * kept * self.size))
        return self._multiprocessor.blocks_that_fit(room)

    def dataflow(self, stages: int = 3) -> Tiling:
        """For a kernel that also keeps a whole tile."""
        # One multiprocessor works on each step of the chain, for a time that grows as the cube of
        # the side. With slow FP64 that is far more than handing on to another block costs.
        if self.slow_fp64:
            return self.square(16 if self.complex else 32, stages)
        if self.blocks(64, 64) < 2:
            return self.square(32, stages)
        return self.largest_dataflow(stages)

    def largest_dataflow(self, stages: int = 3) -> Tiling:
        """The same with the largest tile that fits, even if only one block then does."""
        return self.square(64 if self.holds(2 * 64 * 64) else 32, stages)

    def square(self, n: int, stages: int = 3) -> Tiling:
        down, blocks = (4, 1) if self.complex and n == 64 else (2, 2)
        return n, n, down, 2, self.stages(n, n, blocks, stages, n * n), blocks

    def slab(self, cols: int) -> int:
        """The height that one block of a multi-block panel takes."""
        return next(n for n in (256, 128, 64) if self.holds(cols * n) and n * self.size <= 2048)
