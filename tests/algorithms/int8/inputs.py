"""Matrices on which digits that share a scale go wrong, and what the kernels did with them."""

import re

import numpy as np

from cholsolve.measure.inputs import adjoint
from cholsolve.runtime.plan import Launch
from tests.support.families import gaussian

SEVEN_DIGITS = "digit_sums.cuh", "q < kDigits && p + q < kLevels", "p + q < kDigits - 1"
NO_GUARD = "gemm_int8.cu", "in_range & (bound >= 16 * terms)", "in_range"


def step(n):
    """Scales that drop by 10^16 inside a panel."""
    return np.where(np.arange(n) < 37, 1e16, 1.0)


def magnitudes(shape, seed):
    return 10 ** np.random.default_rng(seed).uniform(-8, 8, shape)


# General matrices, each from a Gaussian one.
def plain(g, seed):
    return g


def row_step(g, seed):
    return g * step(g.shape[0])[:, None]


def column_step(g, seed):
    return g * step(g.shape[1])


def both_steps(g, seed):
    return row_step(column_step(g, seed), seed)


def graded_rows(g, seed):
    return g * magnitudes((g.shape[0], 1), seed)


def random_magnitudes(g, seed):
    return g * magnitudes(g.shape, seed)


def one_large_entry(g, seed):
    """In each row, and not right of the diagonal."""
    rows, a = np.arange(len(g)), g / 1000
    a[rows, np.random.default_rng(seed).integers(0, np.minimum(rows + 1, g.shape[1]))] = 0.5
    return a


def blocks(g, seed):
    rows, cols = np.indices(g.shape)
    return np.where((rows < 70) == (cols % 2 == 0), g, 1e-14 * g)


def banded(g, seed):
    return np.triu(np.tril(g, 45), -45)


def diagonal(g, seed):
    return g * np.eye(*g.shape) * magnitudes(g.shape, seed)


GENERAL = (
    *(plain, row_step, column_step, both_steps, graded_rows, random_magnitudes),
    *(one_large_entry, blocks, banded, diagonal),
)


def general(shape, dtype, seed=0, kinds=GENERAL):
    """A batch with one of each kind."""
    return np.stack([kind(gaussian(shape, dtype, seed), seed) for kind in kinds])


# Positive definite families, as in tests/support/families.py.
def spiky_factor(n, dtype, seed):
    t = np.tril(one_large_entry(gaussian((n, n), dtype, seed), seed)) + np.eye(n)
    return t @ adjoint(t)


def stepped_rows(n, dtype, seed):
    return correlation(n, dtype, seed) * np.outer(step(n), step(n))


def stepped_factor(n, dtype, seed):
    t = np.tril(gaussian((n, n), dtype, seed), -1) / step(n) / n**0.5 + 2 * np.eye(n)
    return t @ adjoint(t)


def scattered_factor(n, dtype, seed):
    t = np.tril(random_magnitudes(gaussian((n, n), dtype, seed), seed), -1) / 1e8 + 2 * np.eye(n)
    return t @ adjoint(t)


def banded_factor(n, dtype, seed):
    t = np.tril(banded(gaussian((n, n), dtype, seed), seed), -1) + 12 * np.eye(n)
    return t @ adjoint(t)


def correlation(n, dtype, seed):
    x = gaussian((n, n + n // 8), dtype, seed)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x @ adjoint(x)


def shuffled_blocks(n, dtype, seed):
    group = np.random.default_rng(seed).integers(0, 3, n)
    return correlation(n, dtype, seed) * (group == group[:, None])


def diffusion(n, dtype, seed):
    """One short time step on a grid four points wide, whose points are in any order."""
    place = np.random.default_rng(seed).permutation(n)
    x, y = divmod(place, 4)
    neighbours = abs(x - x[:, None]) + abs(y - y[:, None]) == 1
    return 64 * np.eye(n) - neighbours


DEFINITE = (
    *(spiky_factor, stepped_rows, stepped_factor, scattered_factor, banded_factor),
    *(correlation, shuffled_blocks, diffusion),
)


def kernels_in(plans):
    return [step.kernel.name for plan in plans for step in plan.steps if isinstance(step, Launch)]


def issued(launches, pattern):
    """How many such instructions the warps of gemm_int8 ran."""
    return sum(
        int(count)
        for launch in launches
        if any(".s8.s8" in opcode for opcode in launch.program.opcodes)
        for opcode, count in zip(launch.program.opcodes, launch.counters["warps"], strict=True)
        if re.match(pattern, opcode)
    )
