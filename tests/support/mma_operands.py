"""Operands for one TF32 or FP16 mma."""

import numpy as np


def _shapes(dtype):
    k = 32 // np.dtype(dtype).itemsize
    return (16, k), (k, 8), (16, 8)


def positive(dtype, count=20):
    """With one sign, all the errors of truncation add up."""
    random = np.random.default_rng(0)
    for _ in range(count):
        a, b, c = (random.uniform(1, 2, shape) for shape in _shapes(dtype))
        yield a.astype("f2").astype(dtype), b.astype("f2").astype(dtype), (c**7).astype("f4")


def of_every_size(dtype, count=60):
    """Sums from below the subnormals to overflow. Some operands are zero, Inf or NaN."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)

    def draw(shape, exponent, dtype):
        x = random.standard_normal(shape) * 2.0 ** (exponent + random.integers(-5, 6, shape))
        x[random.random(shape) < 0.2] = 0
        x.flat[random.integers(x.size)] = random.choice([-0.0, np.inf, -np.inf, np.nan])
        with np.errstate(over="ignore"):
            return x.astype(dtype)

    a_shape, b_shape, c_shape = _shapes(dtype)
    for total in np.linspace(max(2 * limits.minexp - 12, -160), min(2 * limits.maxexp, 128), count):
        room = max(limits.maxexp - abs(total) / 2, 0)
        part = round(total / 2 + random.uniform(-room, room))
        a, b = draw(a_shape, part, dtype), draw(b_shape, round(total) - part, dtype)
        if dtype == "float32":
            a, b = ((x.view("u4") & 0xFFFFE000).view(dtype) for x in (a, b))
        yield a, b, draw(c_shape, round(total), "float32")
