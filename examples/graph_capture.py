"""Factor and solve 100,000 small systems by replaying a CUDA graph. Needs a GPU."""

import cupy

import cholsolve

tracks, n = 100_000, 6
covariance = cupy.tile(cupy.eye(n, dtype="float32"), (tracks, 1, 1))
innovation = cupy.ones((tracks, n, 1), "float32")
factor, whitened = cupy.empty_like(covariance), cupy.empty_like(innovation)


def step() -> cupy.ndarray:
    # Nothing here waits for the GPU, which capture forbids.
    info = cholsolve.cholesky_ex(covariance, out=factor).info
    cholsolve.solve_triangular(factor, innovation, upper=False, out=whitened, check=False)
    return info


step()  # Compiles and loads the kernels before the capture.

with cupy.cuda.Stream() as stream:
    stream.begin_capture()
    info = step()  # The graph writes to every array of this call, so keep them all.
    graph = stream.end_capture()

    for _ in range(2):
        covariance *= 4  # A replay reads the same arrays, so change them in place.
        graph.launch(stream)
        print(f"first entry {float(whitened[0, 0, 0])}, failed tracks {int((info != 0).sum())}")
