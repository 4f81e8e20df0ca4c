"""Kernels that are gone. Their stored rows still open, but no table uses them."""

from cholsolve.tuning.config import Config, InShared


class LuBlock(InShared):
    kernel, operation = "lu_block", "lu"


RETIRED: dict[str, type[Config]] = {kind.kernel: kind for kind in (LuBlock,)}
