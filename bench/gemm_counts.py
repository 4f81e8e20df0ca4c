"""The budgets of deep products, which have few tiles and a long K."""

import itertools
from collections.abc import Iterator

import numpy as np

from bench.counters import SM, Count, worst
from cholsolve.algorithms.gemm import product
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.runtime.executor import blocks_of
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table
from cholsolve.tuning.table import DTYPES


def deep_products() -> Iterator[Count]:
    launches, blocks = {}, {}
    for dtype, n in itertools.product(map(np.dtype, DTYPES), (32, 128)):
        plan, tall, case = Plan(2), dense(0, dtype, (2**20, n)), f"{dtype}, {n} x {n}"
        gram = dense(1, dtype, (n, n))
        product(plan, default_table(SM), gram, tall.T, tall, dtype.type(1), None)
        steps = [step for step in plan.steps if isinstance(step, Launch)]
        launches[case] = float(len(steps))
        # The launch that does the multiplying, even if the one that adds up has more blocks.
        blocks[case] = float(blocks_of(steps[0], compile_kernel(steps[0].kernel, SM)))
    yield worst("Launches of a product, K = 2^20", launches, at_most=3)
    yield worst("Blocks that multiply in it", blocks, min, at_least=264)
