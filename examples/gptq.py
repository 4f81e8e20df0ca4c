"""The factor that GPTQ quantizes with: upper triangular U, where U^T U is the inverse Hessian."""

from backend import on_gpu, xp

import cholsolve

n = 8192 if on_gpu else 160
activations = xp.random.default_rng(0).standard_normal((2 * n, n), dtype="float32")
hessian = cholsolve.gemm(activations, activations, trans_a="T", alpha=1 / n)
diagonal = xp.arange(n)
hessian[diagonal, diagonal] += 0.01 * hessian[diagonal, diagonal].mean()

# Factoring the flipped view in place leaves an upper R with H = R R^T, and U is its inverse. That
# is half the work of factoring H, inverting it and factoring again.
flipped = hessian[::-1, ::-1]
cholsolve.cholesky(flipped, out=flipped)
upper = cholsolve.inv_triangular(hessian, upper=True)
print(f"order {n}, mean of the diagonal {float(upper[diagonal, diagonal].mean()):.4f}")
