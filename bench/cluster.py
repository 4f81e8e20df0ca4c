"""Dask's own Cholesky and ours on the same chunks: task counts anywhere, times on GPUs."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import optimize
from distributed import Client, LocalCluster, wait

import cholsolve.dask
from bench.rehearsal import Rehearsal, find_machine, parser_for
from cholsolve.measure.benchmark.result_file import provenance
from cholsolve.measure.inputs import normal
from cholsolve.measure.machine import Machine
from cholsolve.runtime.cache import written_atomically

ROUTES: dict[str, Callable[[da.Array], da.Array]] = {
    "ours": cholsolve.dask.cholesky,
    "dask": lambda a: da.linalg.cholesky(a, lower=True),
}
# Orders and tiles. Dask's own takes only equal tiles.
COUNTED = [(32_768, 4096), (131_072, 8192), (500_000, 10_000), (499_712, 8192)]
TIMED = [(16_384, 2048), (32_768, 4096)]
REHEARSED = [(24, 8)]
REACH = 1.5

_SAMPLES = 3
_GATE = 4  # Our residual may be this many eps, or this many times Dask's.
_RIGHT_WITHIN_EPS = 1000


def count(n: int, tile: int) -> dict[str, int]:
    """The tasks that each route adds to its input's, and the input's chunks that it needs."""
    a = da.empty((n, n), chunks=tile)
    row = {"n": n, "tile": tile}
    for name, route in ROUTES.items():
        # Without fusion, which would hide the input's tasks among the route's.
        with dask.config.set({"optimization.fuse.active": False}):
            keys = list(optimize(route(a))[0].dask)
        read = sum(key[0] == a.name for key in keys)
        row |= {f"{name}_tasks": len(keys) - read, f"{name}_chunks_read": read}
    return row


def matrix(xp: Any, n: int, tile: int, dtype: str) -> da.Array:
    """1 / (1 + |i - j|): dense, and positive definite with a condition number under 100."""
    # Under a new name each time, or Dask could hand back the last sample's factor.
    index = da.from_array(xp.arange(n, dtype=dtype), tile, name=False)
    a: da.Array = 1 / (1 + abs(index[:, None] - index))
    return a


def residual(xp: Any, a: da.Array, factor: da.Array) -> float:
    """||A - L L^T|| / ||A|| in double precision, estimated from 8 random vectors."""
    probes = da.from_array(normal(xp, (len(a), 8), "float64"), (a.chunks[0], -1))
    exact = a @ probes
    error = exact - factor @ (factor.T @ probes)
    return float(((error**2).sum() / (exact**2).sum()).compute() ** 0.5)


def _synchronize() -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


def benchmark(machine: Machine, client: Client, n: int, tile: int, dtype: str) -> dict[str, Any]:
    """From the input on the workers to the factor on them. A wrong result gets no time."""
    on_gpus = not isinstance(machine, Rehearsal)

    def finished(array: da.Array) -> da.Array:
        wait(array := client.persist(array))
        if on_gpus:  # A task ends when its kernels are queued.
            client.run(_synchronize)
        return array

    def seconds(route: Callable[[da.Array], da.Array], a: da.Array) -> float:
        start = time.perf_counter()
        _factor = finished(route(a))
        return time.perf_counter() - start

    def fresh() -> da.Array:
        return finished(matrix(machine.xp, n, tile, dtype))

    row: dict[str, Any] = {"dtype": dtype, "n": n, "tile": tile}
    eps = float(np.finfo(dtype).eps)
    allowed = _RIGHT_WITHIN_EPS * eps
    for name in "dask", "ours":
        a = fresh()
        error = residual(machine.xp, a, finished(ROUTES[name](a)))  # This is the warm-up too.
        del a
        right = error <= allowed
        times = [seconds(ROUTES[name], fresh()) for _ in range(_SAMPLES if on_gpus else 1)]
        row |= {
            f"{name}_residual": error,
            f"{name}_right": right,
            # The emulator's times are not speed, and never leave this function.
            f"{name}_seconds": statistics.median(times) if right and on_gpus else None,
        }
        allowed = _GATE * max(eps, error if right else 0)
    return row


def describe(row: dict[str, Any]) -> str:
    parts = [
        f"{name} residual {row[f'{name}_residual']:.1e}"
        + ("" if row[f"{name}_right"] else ", WRONG")
        + (f", {seconds:.2f} s" if (seconds := row[f"{name}_seconds"]) else "")
        for name in ROUTES
    ]
    if row["ours_seconds"] and row["dask_seconds"]:
        parts.append(f"ratio {row['dask_seconds'] / row['ours_seconds']:.2f} (Reach {REACH})")
    return f"{row['dtype']} n = {row['n']}, tile {row['tile']}: {'; '.join(parts)}"


def start_cluster(machine: Machine) -> Any:
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    if not isinstance(machine, Rehearsal):
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(**options)
    return LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **options
    )


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("cluster", __doc__)
    parser.add_argument("--time", action="store_true", help="also time both on this host's GPUs")
    parser.add_argument("--size", nargs=2, type=int, action="append", metavar=("N", "TILE"))
    options = parser.parse_args(arguments)
    if any(not 0 < tile <= n or n % tile for n, tile in options.size or ()):
        parser.error("TILE must be positive and divide N: Dask's own Cholesky takes no other")

    machine = find_machine(options.rehearse) if options.time or options.rehearse else None
    sizes = options.size or (REHEARSED if options.rehearse else None)
    counts = [count(*size) for size in sizes or COUNTED]
    for line in counts[0], *(row.values() for row in counts):
        print(*(f"{cell:>17}" for cell in line))
    if machine is None:
        return 0

    rows = []
    with start_cluster(machine) as cluster, Client(cluster) as client:
        results = provenance(machine)
        results |= {"workers": len(cluster.workers), "counts": counts}
        for n, tile in sizes or TIMED:
            for dtype in "float32", "float64":
                rows.append(benchmark(machine, client, n, tile, dtype))
                print(describe(rows[-1]), flush=True)
    if not options.rehearse:
        results["versions"] |= {name: version(name) for name in ("dask", "dask-cuda")}
        path = options.results / "cluster" / "cholesky.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        with written_atomically(path) as draft:
            draft.write_text(json.dumps(results | {"rows": rows}, indent=1) + "\n")
    return int(not all(row["ours_right"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
