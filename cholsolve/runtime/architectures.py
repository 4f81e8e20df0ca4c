"""What each generation of card offers. An architecture is a number: 90 is sm_90."""

from typing import NamedTuple

OLDEST = 75
SHARED_WITHOUT_OPT_IN = 48 * 1024
# Of a T4, A100, A10, Jetson Orin, L4, H100, B200, B300 and RTX 5090.
_MULTIPROCESSORS = {75: 40, 80: 108, 86: 72, 87: 16, 89: 58, 90: 132, 100: 148, 103: 148, 120: 170}


class Multiprocessor(NamedTuple):
    """What the blocks on one multiprocessor share."""

    shared_kib: int
    warps: int
    blocks: int
    reserve: int = 1024  # Bytes of shared memory that the driver adds to each block's,
    unit: int = 128  # before it rounds them up to a multiple of this.

    def blocks_that_fit(self, shared_bytes: int, threads: int = 32, registers: int = 8) -> int:
        units = max(1, -(-(shared_bytes + self.reserve) // self.unit))
        # Each of four schedulers has 512 registers for a lane, and deals them in eights.
        warps = min(self.warps, 4 * (64 // -(-registers // 8)))
        by_memory = 1024 * self.shared_kib // (units * self.unit)
        return min(self.blocks, by_memory, warps // -(-threads // 32))


_BY_ARCHITECTURE = {
    75: Multiprocessor(64, 32, 16, reserve=0, unit=256),
    80: Multiprocessor(164, 64, 32),
    86: Multiprocessor(100, 48, 16),
    87: Multiprocessor(164, 48, 16),
    89: Multiprocessor(100, 48, 24),
    90: Multiprocessor(228, 64, 32),
    100: Multiprocessor(228, 64, 32),
    103: Multiprocessor(228, 64, 32),
    120: Multiprocessor(100, 48, 24),
}


def multiprocessor(sm: int) -> Multiprocessor:
    """For an unknown card, the smallest."""
    return _BY_ARCHITECTURE.get(sm, _BY_ARCHITECTURE[OLDEST])


def shared_limit(sm: int) -> int:
    """The most shared memory that a block can have, in bytes."""
    return 1024 * multiprocessor(sm).shared_kib - multiprocessor(sm).reserve


def usual_multiprocessors(sm: int) -> int:
    """Those of a common card of that generation, for when there is no card to ask."""
    return _MULTIPROCESSORS.get(sm, _MULTIPROCESSORS[OLDEST])
