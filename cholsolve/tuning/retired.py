"""Kernels that are gone. Their stored rows still open, but no table uses them."""

from dataclasses import dataclass, field

from cholsolve.tuning.config import Config, Tall


@dataclass(frozen=True)
class InShared(Config):
    """A block for each matrix of any shape that fits this many `elements` of shared memory."""

    elements: int
    warps: int


class LuBlock(InShared):
    kernel, operation = "lu_block", "lu"


class QrBlock(InShared):
    kernel, operation = "qr_block", "qr"


@dataclass(frozen=True)
class QrTall(Tall):
    kernel, operation = "qr_tall", "qr"
    reflectors: int = field(default=128, kw_only=True)


class ReflectBlock(InShared):
    kernel, operation = "reflect_block", "reflect"


RETIRED: dict[str, type[Config]] = {
    kind.kernel: kind for kind in (LuBlock, QrBlock, QrTall, ReflectBlock)
}
