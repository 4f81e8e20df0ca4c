"""The published model of each architecture's TF32 and FP16 mma, as docs/emulator.md describes it.

The emulator has the same in C++. This one lets `check` judge a card without building that.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


class TensorCore(NamedTuple):
    block_bytes: int  # Of a row of A: the products that are added at once.
    fraction_bits: int  # That each term keeps, below the block's largest exponent.
    least_exponent: int  # That a block is aligned to.

    def mma(self, a: Values, b: Values, c: Values) -> Values:
        """A B + C. A and B are float16, or float32 with no more bits than TF32 has."""
        block = self.block_bytes // a.itemsize
        with np.errstate(invalid="ignore", over="ignore"):
            products = a.T[:, :, None].astype(float) * b[:, None]
            # A product is not normalised: its exponent is the sum of its factors'.
            exponents = _exponents(a).T[:, :, None] + _exponents(b)[:, None]
            for at in range(0, len(b), block):
                largest = np.maximum(exponents[at : at + block].max(0), _exponents(c))
                unit = 2.0 ** (np.maximum(largest, self.least_exponent) - self.fraction_bits)
                terms = np.array([c, *products[at : at + block]])
                total = np.trunc(terms / unit).sum(0) * unit
                last_place = 2.0 ** (np.maximum(np.frexp(total)[1] - 1, -126) - 23)
                c = (np.trunc(total / last_place) * last_place).astype(np.float32) + 0
        return c

    def error_bound(self, itemsize: int) -> float:
        """Of one mma on normal numbers, over |A| |B| + |C|, in units of float32's eps.

        In each block, every term but the one that sets the exponent can lose a unit of alignment,
        and the sum can lose a unit in its last place.
        """
        blocks, products = 32 // self.block_bytes, self.block_bytes // itemsize
        return blocks * (products * 2.0 ** (23 - self.fraction_bits) + 1)


AMPERE, HOPPER = TensorCore(16, 24, -132), TensorCore(32, 25, -133)
# The architectures of which a card has been measured. Ada's is Ampere's, and Blackwell's Hopper's.
PUBLISHED = {80: AMPERE, 86: AMPERE, 89: AMPERE, 90: HOPPER, 100: HOPPER, 120: HOPPER}


def _exponents(x: Values) -> Values:
    """As the format stores them. A zero has no say in alignment."""
    return np.where(x == 0, -1000, np.maximum(np.frexp(x)[1] - 1, np.finfo(x.dtype).minexp))


def explains(sm: int, a: Values, b: Values, c: Values, d: Values) -> bool:
    """Whether D is the A B + C of that architecture.

    One with no published model need only keep within the bound of Ampere, the least exact.
    """
    if sm in PUBLISHED:
        return np.array_equal(d, PUBLISHED[sm].mma(a, b, c), equal_nan=True)
    wide, bound = a.astype(float), AMPERE.error_bound(a.itemsize) * 2.0**-23
    return bool((abs(d - (wide @ b + c)) <= bound * (abs(wide) @ abs(b) + abs(c))).all())
