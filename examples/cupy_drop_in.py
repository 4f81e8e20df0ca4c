"""Plain CuPy on cholsolve's kernels: fits an ellipsoid to each of many clouds of points."""

import cupy as cp

import cholsolve.cupy

seen = cholsolve.cupy.enable()  # With the print below, the only line that is not CuPy's.

on_gpu = cp.cuda.is_available()
clouds = 100_000 if on_gpu else 12
rng = cp.random.default_rng(0)
lengths, centres = 1 + rng.random((clouds, 1, 3)), 0.3 * rng.random((clouds, 1, 3))
directions = rng.standard_normal((clouds, 20, 3))
turns = cp.linalg.qr(rng.standard_normal((clouds, 3, 3)))[0]
aligned = lengths * directions / cp.linalg.norm(directions, axis=-1, keepdims=True)
points = centres + (aligned[:, :, None, :] * turns[:, None]).sum(axis=-1)

# Each point p has p^T Q p + c^T p = 1, which is linear in the six entries of Q and in c.
rows, columns = cp.asarray([0, 1, 2, 0, 0, 1]), cp.asarray([0, 1, 2, 1, 2, 2])
design = cp.concatenate([points[..., rows] * points[..., columns], points], axis=-1)
fit = cp.linalg.pinv(design).sum(axis=-1)
half = cp.zeros((clouds, 3, 3))
half[:, rows, columns] = fit[:, :6] / 2
form, linear = half + half.swapaxes(1, 2), fit[:, 6:]

found_centres = cp.linalg.solve(form, -linear[..., None] / 2)[..., 0]
level = 1 - (linear * found_centres).sum(axis=-1, keepdims=True) / 2
found_lengths = cp.sqrt(level / cp.linalg.eigvalsh(form))

print(f"largest error of a centre: {abs(found_centres - centres[:, 0]).max().item():.1e}")
print(seen)
