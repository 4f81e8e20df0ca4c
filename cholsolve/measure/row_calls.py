"""The call on which the candidates of each row of the tuning table are timed."""

from cholsolve.dispatch.operation import Options
from cholsolve.measure.request import Request
from cholsolve.tuning.table import Row

# For each operation of the table, a function that spends most of its time there.
_FUNCTIONS: dict[str, tuple[str, Options]] = {
    "potrf": ("cholesky", {}),
    "posv": ("solve", {"assume_a": "pos"}),
    "trsm": ("solve_triangular", {"upper": False}),
    "gemm": ("gemm", {}),
    "gesv": ("solve", {}),
    **dict.fromkeys(("getrf", "lu"), ("lu_factor", {})),
    **dict.fromkeys(("qr", "reflect"), ("geqrf", {})),
    **dict.fromkeys(("syev", "sytrd", "merge"), ("eigh", {})),
    "geev": ("eig", {}),
    "gesvj": ("svd", {}),
}


def request_for(row: Row) -> Request:
    """At the row's upper limits, with enough work to fill a card."""
    function, options = _FUNCTIONS[row.operation]
    batch, rows, columns = _shape(row)
    last = row.limits.get("batch", max(1, batch)), rows, columns
    count = len(Request(function, (), row.dtype, options).signature.operands)
    return Request(function, (*[(*last[:2], rows)] * (count - 1), last), row.dtype, options)


def _shape(row: Row) -> tuple[int, int, int]:
    """Of the last operand. Any before it are square."""
    limits = row.limits
    sides = [limits[name] for name in ("n", "rows", "longest", "narrowest") if name in limits]
    n = min(sides, default=0)
    match row.operation:
        case "potrf":
            n = n or 16384
            return 1 if n > 4096 else max(8, (2**22 if n <= 128 else 2**26) // n**2), n, n
        case "gemm":
            n = n or (1024 if limits else 4096)
            return 2**20 // n**2, n, n
        case "posv" | "gesv":
            return 2**22 // n**2, n, limits["columns"]
        case "trsm":
            n = n or (512 if "columns" in limits else 4096)
            return 2**22 // n**2, n, min(max(n, 16), limits.get("columns", 4096))
        case "reflect":
            return 2**16 // n, n, 128 if n > 128 else 2048
        case "sytrd":  # Too many for blocks to share a matrix, unless the row limits the batch.
            return 512, n, n
        case "qr" if not limits or n > 1024:  # Blocks share one matrix.
            return 1, n or 65536, limits.get("columns", 128)
    n = n or 8192
    n, columns = (n, limits["columns"]) if "columns" in limits else (min(n, 16384),) * 2
    return max(2**22 // (n * columns), 256 * (n <= 512)), n, columns
