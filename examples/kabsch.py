"""Kabsch's method: for each of many point sets, the rotation that best lays it on its partner."""

from backend import on_gpu, xp

import cholsolve

sets, points, noise = 1_000_000 if on_gpu else 100, 12, 0.01
random = xp.random.default_rng(0)
source = random.standard_normal((sets, points, 3), dtype="float32")
source[::2, :, 2] = 0  # A flat set has a singular value of zero, and still has one best rotation.
turn = cholsolve.qr(random.standard_normal((sets, 3, 3), dtype="float32")).Q
turn *= xp.sign(cholsolve.det(turn))[:, None, None]
target = cholsolve.gemm(source, turn) + random.standard_normal((sets, 1, 3), dtype="float32")
target += noise * random.standard_normal(target.shape, dtype="float32")

# Points are rows. With P^T Q = U S V^T, the orthogonal R that minimises |P R - Q| is U V^T.
p, q = (x - x.mean(axis=1, keepdims=True) for x in (source, target))
u, _, vh = cholsolve.svd(cholsolve.gemm(p, q, trans_a="T"))
# Where that would be a mirror image, reverse the direction that matters least.
u[:, :, 2] *= xp.sign(cholsolve.det(u) * cholsolve.det(vh))[:, None]
rotation = cholsolve.gemm(u, vh)

error = cholsolve.gemm(p, rotation) - q
print(f"{sets} sets, root mean square distance {float((error**2).sum(axis=2).mean()) ** 0.5:.4f}")
