"""The QR kernels. Rows of `qr` limit the rows, the columns and the longest side of a matrix or
panel. Rows of `reflect` limit rows and reflectors; with none, they are applied by products."""

from dataclasses import dataclass, field

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small

PANEL = 32  # The columns of a narrow panel, and of a leaf of TSQR.
MOST_RESIDENT = 64  # Blocks that share a panel: kMostBlocks in qr_resident.cu.
_SLAB_BYTES = 128 * 1024  # Half of a multiprocessor's registers.


class QrWarp(Small):
    kernel, operation = "qr_warp", "qr"


@dataclass(frozen=True)
class Slab(Config):
    """A block holds `rows` x `cols` entries in registers, with `lanes` lanes for each column."""

    rows: int
    cols: int
    lanes: int
    warps: int


@dataclass(frozen=True)
class QrPanel(Slab):
    """A block for each matrix, or for each leaf of TSQR where a matrix has more rows."""

    kernel, operation = "qr_panel", "qr"
    # The most that one product applies. It is read from the row that has no limits.
    reflectors: int = field(default=128, kw_only=True)


class QrResident(Slab):
    kernel, operation = "qr_resident", "qr"


class ReflectPanel(Slab):
    kernel, operation = "reflect_panel", "reflect"


def _shape(card: Card, rows: int, cols: int) -> tuple[int, int, int, int]:
    """A lane takes 16 rows (8 of complex128) of four columns, and more rows only if it must."""
    lanes = min(32, rows // (8 if card.size == 16 else 16), 1024 // cols)
    return rows, cols, lanes, max(cols * lanes // 128, 8 if lanes == 32 else 1)


def choices(card: Card) -> Choices:
    def fits(rows: int, cols: int) -> bool:
        return rows * cols * card.size <= _SLAB_BYTES and card.holds((rows + 8) * (cols + 2))

    for n in (4, 8, 16, 32):
        yield QrWarp(n, card.warps(32 * n)), {"longest": n}
    heights = [rows for rows in (64, 128, 256, 512, 1024) if fits(rows, PANEL)]
    squares = [_shape(card, n, n) for n in (64, 128) if fits(n, n)]
    if card.size == 4 and card.holds(192 * 200):
        squares.append((192, 192, 8, 12))
    # A square takes the short panels too, since each kernel has to be compiled.
    short = max((shape[0] for shape in squares if shape[0] < heights[-1]), default=0)
    narrow = [_shape(card, rows, PANEL) for rows in heights if rows > short]
    for shape in sorted(narrow + squares, key=lambda shape: (shape[0] * shape[1], shape[0])):
        yield QrPanel(*shape), {"rows": shape[0], "columns": shape[1]}

    # Every block reads every other's partial results, so beyond these counts TSQR moves less.
    yield QrResident(*narrow[-1]), {"rows": 32 * heights[-1], "columns": PANEL}
    if wide := next((rows for rows in (256, 128, 64) if fits(rows, 128)), None):
        yield QrResident(*_shape(card, wide, 128)), {"rows": MOST_RESIDENT * wide, "columns": 128}
    yield QrPanel(*narrow[-1]), {}

    # Blocks lose more than LAPACK does on a few short reflectors that are nearly parallel.
    # In complex128, a column and a reflector of 640 rows fill a lane's registers.
    for rows in (128, 256, 640) if card.size == 16 else (128, 256, 512, 1024):
        if cols := next((cols for cols in (PANEL, 16, 8) if fits(rows, cols)), None):
            yield ReflectPanel(*_shape(card, rows, cols)), {"rows": rows, "reflectors": 128}
