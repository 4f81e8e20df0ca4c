"""The rows of the benchmark, for each operation: (batch, n) or (batch, n, columns)."""

from collections.abc import Sequence

from cholsolve.measure.benchmark.headline import HEADLINE, HEADLINE_SHAPES

_LU = [(1048576, 5), (4096, 32), (1024, 256), (256, 1024)]
_FACTORS = [(4096, 32), (256, 128), (16, 512)]
_SOLVES = [(batch, n, columns) for batch, n in _FACTORS for columns in (1, 16, n)]

SHAPES: dict[str, Sequence[tuple[int, ...]]] = {
    HEADLINE: HEADLINE_SHAPES,
    "cholesky_backward": [*_FACTORS, (1, 2048)],
    "cho_inverse": _FACTORS,
    "cho_solve": _SOLVES,
    "solve": [
        *((1048576, 4, 1), (65536, 8, 4), (4096, 32, 1), (4096, 32, 16)),
        *((1024, 64, 1), (256, 128, 1), (16, 512, 16)),
    ],
    "trsm": _SOLVES,
    "gemm": [(1, 4096), (32, 128), (1024, 32), (1, 32, 2**20), (1, 128, 2**20)],
    "lu": [*_LU, (1, 1024), (1, 4096), (1, 16384)],
    "slogdet": _LU,
    "inv": _LU,
    "solve_general": [(1048576, 5, 1), (4096, 32, 1), (4096, 32, 16), (1024, 256, 1)],
    "geqrf": [
        *((4096, 32), (40, 176), (640, 512), (60, 1024)),
        *((1, 4096), (1, 8192), (1, 65536, 128), (1, 1048576, 32)),
    ],
    "eigh": [
        *((1048576, 3), (4096, 32), (500, 100), (640, 512)),
        *((1, 128), (1, 512), (8, 512), (1, 1024), (60, 1024)),
    ],
    "eigh_generalized": [(1048576, 3), (4096, 32), (500, 100), (1, 512)],
    "cholesky_pivoted": [(1, 8192, 100), (4096, 32, 32)],
    "solve_refined": [(1, 8192, 1)],
    "sqrtmh": [(4096, 32), (500, 100)],
    "eig": [(512, 3), (1024, 32), (36, 128), (1, 256)],
    "svd": [(1048576, 3), (16384, 8), (4096, 32), (256, 128), (256, 1024, 32)],
}
