"""One Kalman update for many tracks, with a status for each. On a GPU it runs as a CUDA graph."""

from backend import on_gpu, xp

import cholsolve

tracks, states, measured = 100_000 if on_gpu else 50, 6, 3
random = xp.random.default_rng(0)
spread = random.standard_normal((tracks, states, states), dtype="float32")
covariance = cholsolve.gemm(spread, spread, trans_b="T") + xp.eye(states, dtype="float32")
covariance[7] *= -1  # One track has gone wrong.
state = random.standard_normal((tracks, states, 1), dtype="float32")
measurement = random.standard_normal((tracks, measured, 1), dtype="float32")
noise = 0.1 * xp.eye(measured, dtype="float32")

# The sensor sees the first three states. Everything that a graph writes to is made beforehand.
factor = xp.empty((tracks, measured, measured), "float32")
gain, innovation = xp.empty_like(covariance[:, :measured]), xp.empty_like(measurement)
new_state, new_covariance = xp.empty_like(state), xp.empty_like(covariance)


def update() -> xp.ndarray:
    """Nothing here synchronizes."""
    xp.add(covariance[:, :measured, :measured], noise, out=factor)
    xp.subtract(measurement, state[:, :measured], out=innovation)
    status = cholsolve.cholesky_ex(factor, out=factor).info
    # With S = L L^T and G = L^-1 H P:  x += G^T L^-1 (z - H x)  and  P -= G^T G.
    for right, out in (covariance[:, :measured], gain), (innovation, innovation):
        cholsolve.solve_triangular(factor, right, upper=False, out=out, check=False)
    new_state[...], new_covariance[...] = state, covariance
    cholsolve.gemm(gain, innovation, trans_a="T", beta=1, out=new_state)
    cholsolve.gemm(gain, gain, trans_a="T", alpha=-1, beta=1, out=new_covariance)
    return status


status = update()  # This also compiles and loads the kernels, which must come before a capture.
if on_gpu:
    with xp.cuda.Stream() as stream:
        stream.begin_capture()
        status = update()  # The graph writes to it, so it must live as long.
        graph = stream.end_capture()
        graph.launch(stream)  # Each replay reads the same arrays: change them in place.
        stream.synchronize()
print(f"updated {tracks} tracks; failed: {xp.flatnonzero(status).tolist()}")
