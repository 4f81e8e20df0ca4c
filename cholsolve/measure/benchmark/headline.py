"""The shapes of Cholesky by which the library is judged first: (batch, n)."""

HEADLINE = "cholesky"
SINGLE_PRECISION_ONLY = 1, 32768
HEADLINE_SHAPES = [
    *((1048576, 4), (65536, 8), (16384, 16), (4096, 32), (1024, 64), (256, 128), (64, 256)),
    *((32, n) for n in (16, 64, 128)),
    *((640, 512), (60, 1024), (32, 3000), (16, 512), (4, 1024), (8, 2048), (2, 4096)),
    *((1, n) for n in (16, 64, 128, 256, 1024, 3000, 3072, 4096, 8192, 16384)),
    SINGLE_PRECISION_ONLY,
]
