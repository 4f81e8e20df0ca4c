"""The functions of cholsolve on PyTorch tensors, with autograd, `torch.vmap` and `torch.compile`.

They take and return tensors, and otherwise mean what their namesakes do, with two differences: LU
pivots are 1-based, as in `torch.linalg`, and `out` is refused where a gradient is recorded.

`enable()` puts the same kernels under `torch.linalg` itself, so that unchanged code uses them.
"""

import cholsolve
from cholsolve.torch.drop_in import disable, enable
from cholsolve.torch.functions import on_tensors

cho_inverse = on_tensors(cholsolve.cho_inverse)
cho_logdet = on_tensors(cholsolve.cho_logdet)
cho_solve = on_tensors(cholsolve.cho_solve)
cho_update = on_tensors(cholsolve.cho_update)
cholesky = on_tensors(cholsolve.cholesky)
cholesky_ex = on_tensors(cholsolve.cholesky_ex)
cholesky_jitter = on_tensors(cholsolve.cholesky_jitter)
cholesky_pivoted = on_tensors(cholsolve.cholesky_pivoted)
det = on_tensors(cholsolve.det)
eig = on_tensors(cholsolve.eig)
eigh = on_tensors(cholsolve.eigh)
eigvals = on_tensors(cholsolve.eigvals)
eigvalsh = on_tensors(cholsolve.eigvalsh)
expmh = on_tensors(cholsolve.expmh)
gemm = on_tensors(cholsolve.gemm)
geqrf = on_tensors(cholsolve.geqrf)
inv = on_tensors(cholsolve.inv)
inv_triangular = on_tensors(cholsolve.inv_triangular)
logmh = on_tensors(cholsolve.logmh)
lstsq = on_tensors(cholsolve.lstsq)
lu_factor = on_tensors(cholsolve.lu_factor)
lu_solve = on_tensors(cholsolve.lu_solve)
matrix_rank = on_tensors(cholsolve.matrix_rank)
orgqr = on_tensors(cholsolve.orgqr)
pinv = on_tensors(cholsolve.pinv)
powmh = on_tensors(cholsolve.powmh)
qr = on_tensors(cholsolve.qr)
slogdet = on_tensors(cholsolve.slogdet)
solve = on_tensors(cholsolve.solve)
solve_ex = on_tensors(cholsolve.solve_ex)
solve_refined = on_tensors(cholsolve.solve_refined)
solve_triangular = on_tensors(cholsolve.solve_triangular)
sqrtmh = on_tensors(cholsolve.sqrtmh)
svd = on_tensors(cholsolve.svd)
svdvals = on_tensors(cholsolve.svdvals)

__all__ = ["disable", "enable"]
__all__ += [name for name in cholsolve.__all__ if name.islower()]
