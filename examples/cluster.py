"""A Gaussian process likelihood whose covariance is spread over a cluster, a worker to a GPU."""

import math

import dask.array as da
from distributed import Client, LocalCluster

import cholsolve.dask

# Each worker imports this file before it is given its GPU, so nothing above may start CUDA.
if __name__ == "__main__":
    from backend import on_gpu, xp

    options = {"host": "127.0.0.1", "dashboard_address": None}
    if on_gpu:
        from dask_cuda import LocalCUDACluster

        n, tile, cluster = 40_000, 4096, LocalCUDACluster(**options)
    else:
        n, tile, cluster = 120, 32, LocalCluster(n_workers=2, threads_per_worker=1, **options)

    with cluster, Client(cluster):
        x = da.from_array(xp.linspace(0, 10, n), tile)
        y = da.sin(x)
        # Each tile is made on a worker, and those above the diagonal never are.
        distance = x[:, None] - x
        covariance = da.exp(-0.5 * distance**2) + 0.01 * (distance == 0)

        factor = cholsolve.dask.cholesky(covariance).persist()
        whitened = cholsolve.dask.solve_triangular(factor, y, upper=False)
        energy = (whitened**2).sum() + cholsolve.dask.cho_logdet(factor)
        log_likelihood = -0.5 * (float(energy.compute()) + n * math.log(2 * math.pi))
        print(f"order {n} on {len(cluster.workers)} workers, log-likelihood {log_likelihood:.6f}")
