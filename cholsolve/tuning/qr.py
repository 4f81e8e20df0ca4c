"""The QR kernels. Rows of `qr` limit a matrix's or panel's "rows", "columns" and "longest" side.
Those of `reflect` limit "rows" and "reflectors"; with none, reflectors are applied by products."""

from dataclasses import dataclass, field

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Crossover, Small
from cholsolve.tuning.trials import EDGE, Limits, Shape, Trial

PANEL = 32  # The columns of a narrow panel, and of a leaf of TSQR.
MOST_RESIDENT = 64  # Blocks that share a panel: kMostBlocks in qr_resident.cu.
_SLAB_BYTES = 128 * 1024  # Half of a multiprocessor's registers.


class QrWarp(Small):
    kernel, operation, function = "qr_warp", "qr", "geqrf"


@dataclass(frozen=True)
class Slab(Config):
    """A block holds `rows` x `cols` entries in registers, with `lanes` lanes for each column."""

    operation, function, loose = "qr", "geqrf", ()  # Its warps divide its columns.
    rows: int
    cols: int
    lanes: int
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from [self.but(warps=4)] * (self.warps == 2)

    def trials(self, limits: Limits) -> list[Trial]:
        several_blocks = isinstance(self, QrResident) or not limits
        m = 2 * self.rows + EDGE if several_blocks else self.rows - 3
        many = 33 * self.rows  # A block reads the shares of 32 others at a time.
        tall = [Trial(1, many, 4)] * (many <= limits.get("rows", 0))
        return [Trial(1, m, self.cols - 3), Trial(2, m + 3, 16), *tall]

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        if 0 < side <= 1024:
            return super().timed_shape(side, limits)
        return 1, side or 65536, limits.get("columns", 128)  # Blocks share one matrix.


@dataclass(frozen=True)
class QrPanel(Slab):
    """A block for each matrix, or for each leaf of TSQR where a matrix is taller."""

    kernel = "qr_panel"
    # The most that one product applies. It is read from the row that has no limits.
    reflectors: int = field(default=128, kw_only=True)

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits)
        if not limits:
            yield from (self.but(reflectors=n) for n in (self.reflectors // 2, self.reflectors * 2))


class QrResident(Slab):
    kernel, needs_limits = "qr_resident", True


class ReflectPanel(Slab):
    kernel, operation = "reflect_panel", "reflect"

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(1, self.rows - 3, PANEL + 3), Trial(2, self.rows, 16)]

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        return 2**16 // side, side, 128 if side > 128 else 2048


class QrLookAhead(Crossover):
    """The largest batch that looks ahead. A larger one leaves little room beside its panels."""

    operation, function, values = "qr_look_ahead", "geqrf", (32, 16, 64, 8, 128)
    shapes = tuple((batch, 1024, 1024) for batch in values)


class QrUnpadded(Crossover):
    """Past this many columns, padding an unaligned matrix saves more than a second copy costs."""

    operation, function, values = "qr_unpadded", "geqrf", (256, 128, 512, 64)
    shapes = tuple((64, 1024, n - 1) for n in values)


def _shape(card: Card, m: int, cols: int) -> tuple[int, int, int, int]:
    """A lane takes 16 entries (8 of complex128) of four columns, and more only if it must."""
    lanes = min(32, m // (8 if card.size == 16 else 16), 1024 // cols)
    return m, cols, lanes, max(cols * lanes // 128, 8 if lanes == 32 else 1)


def choices(card: Card) -> Choices:
    def fits(m: int, cols: int) -> bool:
        return m * cols * card.size <= _SLAB_BYTES and card.holds((m + 8) * (cols + 2))

    for n in (4, 8, 16, 32):
        yield QrWarp(n, card.warps(32 * n)), {"longest": n}
    heights = [m for m in (64, 128, 256, 512, 1024) if fits(m, PANEL)]
    squares = [_shape(card, n, n) for n in (64, 128) if fits(n, n)]
    if card.size == 4 and card.holds(192 * 200):
        squares.append((192, 192, 8, 12))
    # A square takes the short panels too, since each kernel has to be compiled.
    short = max((shape[0] for shape in squares if shape[0] < heights[-1]), default=0)
    narrow = [_shape(card, m, PANEL) for m in heights if m > short]
    for shape in sorted(narrow + squares, key=lambda shape: (shape[0] * shape[1], shape[0])):
        yield QrPanel(*shape), {"rows": shape[0], "columns": shape[1]}

    # Every block reads every other's partial results, so beyond these counts TSQR moves less.
    yield QrResident(*narrow[-1]), {"rows": 32 * heights[-1], "columns": PANEL}
    if wide := next((m for m in (256, 128, 64) if fits(m, 128)), None):
        yield QrResident(*_shape(card, wide, 128)), {"rows": MOST_RESIDENT * wide, "columns": 128}
    yield QrPanel(*narrow[-1]), {}

    # Blocks lose more than LAPACK does on a few short reflectors that are nearly parallel.
    shortest = _shape(card, 64, 64 if fits(64, 64) else PANEL)
    yield ReflectPanel(*shortest), {"rows": 64, "reflectors": 128}
    # In complex128, a column and a reflector of 640 entries fill a lane's registers.
    for m in (128, 256, 640) if card.size == 16 else (128, 256, 512, 1024):
        if cols := next((cols for cols in (PANEL, 16, 8) if fits(m, cols)), None):
            yield ReflectPanel(*_shape(card, m, cols)), {"rows": m, "reflectors": 128}
    yield QrLookAhead(32), {}
    yield QrUnpadded(256), {}
