"""The budgets of products: bank conflicts, the main loop, and a long K with few tiles."""

import itertools
from collections.abc import Iterator

import numpy as np

from bench.counts import sass
from bench.counts.counters import SM, Count, planned, runs, worst
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.runtime.executor import blocks_of
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.gemm import Gemm
from cholsolve.tuning.table import DTYPES, Row


def _gemm_tiles() -> list[tuple[str, Gemm]]:
    tiles = ((r.dtype, r.config) for r in default_table(SM).rows if isinstance(r.config, Gemm))
    return list(dict.fromkeys(tiles))


def bank_conflicts() -> Iterator[Count]:
    figures = {}
    for dtype, config in _gemm_tiles():
        m, n, k = config.rows, config.cols, 32 if config.rows == 32 else 128
        lefts, rights = {"N": (1, m, k), "T": (1, k, m)}, {"N": (1, k, n), "T": (1, n, k)}
        for a, b in itertools.product("NT", repeat=2):
            with preferring(SM, [Row(dtype, config)]):
                (run,) = runs("gemm", dtype, [lefts[a], rights[b]], "C", trans_a=a, trans_b=b)
            figures[f"{dtype}, {m} x {n} tile, {a}{b}, k = {k}"] = run.conflicts
    yield worst("Shared wavefronts / conflict-free, GEMM", figures, at_most=1.15)


def main_loops() -> Iterator[Count]:
    tensor: dict[bool, dict[str, float]] = {False: {}, True: {}}
    fma: dict[bool, dict[str, float]] = {False: {}, True: {}}
    for dtype, config in _gemm_tiles():
        for kernel in config.instantiations(np.dtype(dtype)):
            issued = sass.main_loop(sass.disassemble(compile_kernel(kernel, SM)))
            case = f"{dtype}, {config.rows} x {config.cols} tile"
            case += f", layouts {' '.join(kernel.arguments[2:])}"
            small = config.rows <= 32
            if mma := sum(issued[opcode] for opcode in sass.TENSOR):
                tensor[small][case] = issued.total() / mma - 1
            else:
                fma[small][case] = sum(issued[opcode] for opcode in sass.FMA) / issued.total()
    if tensor[False]:
        yield worst("GEMM main loop: other instructions per mma", tensor[False], at_most=4)
    if fma[False]:
        yield worst("GEMM main loop: share of FMA", fma[False], min, at_least=0.8)
    # This tile does at most 16 flops for each byte it loads, and an H100 needs 22 to be limited by
    # anything but memory. It serves only products with a side of 32 or less.
    yield worst("The same in the 32 x 32 tile: other instructions per mma", tensor[True])
    yield worst("The same in the 32 x 32 tile: share of FMA", fma[True], pick=min)


def deep_products() -> Iterator[Count]:
    launches, blocks = {}, {}
    for dtype, n in itertools.product(DTYPES, (32, 128)):
        case, tall = f"{dtype}, {n} x {n}", (2**20, n)
        steps = planned("gemm", dtype, tall, tall, trans_a="T")
        launches[case] = len(steps)
        # The launch that does the multiplying, even if the one that adds up has more blocks.
        blocks[case] = blocks_of(steps[0], compile_kernel(steps[0].kernel, SM))
    yield worst("Launches of a product, K = 2^20", launches, at_most=3)
    yield worst("Blocks that multiply in it", blocks, min, at_least=264)
