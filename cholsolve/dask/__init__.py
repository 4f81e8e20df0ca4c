"""The functions of cholsolve on Dask arrays, lazily.

They take and return Dask arrays, and otherwise mean what their namesakes do. A batch is computed
chunk by chunk. One 2-D matrix goes by tiles, at any size, in the Cholesky functions and triangular
solves, and a tall one by chunks of rows in the SVD and least squares; otherwise it must fit one
worker. `out` must be None, and a matrix that fails raises when the result is computed.
"""

import sys

import cholsolve
from cholsolve.dask import tall, tiles, wide
from cholsolve.dask.functions import on_chunks

cho_logdet = on_chunks(cholsolve.cho_logdet, tiles.cho_logdet)
cho_solve = on_chunks(cholsolve.cho_solve, tiles.cho_solve)
cholesky = on_chunks(cholsolve.cholesky, tiles.cholesky)
cholesky_pivoted = on_chunks(cholsolve.cholesky_pivoted)
eig = on_chunks(cholsolve.eig)
eigh = on_chunks(cholsolve.eigh)
eigvalsh = on_chunks(cholsolve.eigvalsh)
expmh = on_chunks(cholsolve.expmh)
inv = on_chunks(cholsolve.inv)
logmh = on_chunks(cholsolve.logmh)
lstsq = on_chunks(cholsolve.lstsq, tall=tall.lstsq)
matrix_rank = on_chunks(cholsolve.matrix_rank, tall=tall.matrix_rank)
pinv = on_chunks(cholsolve.pinv, tall=wide.pinv)
powmh = on_chunks(cholsolve.powmh)
qr = on_chunks(cholsolve.qr)
slogdet = on_chunks(cholsolve.slogdet)
solve = on_chunks(cholsolve.solve, tiles.solve)
solve_refined = on_chunks(cholsolve.solve_refined)
solve_triangular = on_chunks(cholsolve.solve_triangular, tiles.solve_triangular)
sqrtmh = on_chunks(cholsolve.sqrtmh)
svd = on_chunks(cholsolve.svd, tall=tall.svd)
svdvals = on_chunks(cholsolve.svdvals, tall=tall.svdvals)

__all__ = [name for name in cholsolve.__all__ if name in globals()]

# Where pickles of the first release look for these functions.
sys.modules |= {f"{__name__}.{old}": sys.modules[__name__] for old in ("decompositions", "systems")}
