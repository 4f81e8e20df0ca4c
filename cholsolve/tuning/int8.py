"""The rows in which double precision goes to INT8 tensor cores.

A multiprocessor of these cards does 2 multiply-adds a cycle in FP64, and 28 by digits. Slicing and
its launches cost about as much as one FP64 product of order 64.
"""

import math

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.config import Config
from cholsolve.tuning.gemm import Gemm, GemmInt8
from cholsolve.tuning.trials import Limits
from cholsolve.tuning.trsm import Int8Columns, TrsmTile

ARCHITECTURES = (86, 89, 120)  # sm_75 lacks the instruction, and sm_103's is slow.


def in_place_of(native: Choices, card: Card) -> Choices:
    """A card's rows. One that changes keeps all its candidates, so tuning can change it back."""
    for config, limits, *others in native:
        if (new := _replacement(config, limits)) is None:
            yield config, limits, *others
        else:
            if small := _stays_native(limits):
                candidates: list[Config] = [new, *others]
                yield config, small, *candidates
            kept: list[Config] = [config, *config.alternatives(card.size, limits), *others]
            yield new, limits, *kept
        if isinstance(config, TrsmTile) and not limits:
            yield Int8Columns(1024), {}


def _replacement(config: Config, limits: Limits) -> Config | None:
    if isinstance(config, Gemm) and limits.get("narrowest") != 32:
        return GemmInt8()
    if isinstance(config, PotrfPanel):
        n = limits.get("n", math.inf)
        if n <= 512 and "batch" in limits:  # Few small matrices stay native.
            return None
        # Wider panels round and store less often, but leave more to the urgent stream.
        return config.but(width=128 if n <= 1024 else 256 if n <= 4096 else 512, int8_updates=True)
    return None


def _stays_native(limits: Limits) -> dict[str, int] | None:
    """The part of a row in which the launches would take longer than they save."""
    if limits == {"narrowest": 64}:
        return {"longest": 64}
    return {"n": 512, "batch": 32} if limits == {"n": 512} else None
