"""The budgets that need no GPU, for the configurations that an H100 gets: `make counts`.

They come from the emulator's counters, the compiler's report and the machine code. Meeting them
is necessary for speed, and no evidence of it.
"""

import itertools
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import cholsolve
from bench import sass
from bench.counters import SM, Count, counted, fortran, total, worst
from bench.eigh_counts import eigensolver
from bench.gemm_counts import deep_products
from bench.lu_counts import large_lu
from bench.panel_counts import block_kernels
from bench.qr_counts import large_qr
from bench.small_counts import small_kernels
from bench.svd_counts import small_svds
from bench.sweep import SPILL_FREE, kernels_of
from cholsolve.algorithms.cholesky import cholesky
from cholsolve.emulator.device import Emulator, LaunchCounts
from cholsolve.emulator.library import interpreter
from cholsolve.measure import inputs
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.gemm import Gemm
from cholsolve.tuning.table import DTYPES, Row

SMALL_ORDERS = (2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 32, 33, 48, 63, 64)
# One for each kernel, at the sizes that the benchmark times.
TIMED_ORDERS = (4, 8, 16, 32, 64, 128, 256)


def _factorizations(orders: Iterable[int]) -> Iterator[tuple[str, Any, list[LaunchCounts]]]:
    for dtype, n, upper, order in itertools.product(DTYPES, orders, (False, True), "CF"):
        a = inputs.positive_definite(np, 64 if n <= 32 else 8 if n <= 64 else 1, n, dtype)
        a = a if order == "C" else fortran(a)
        case = f"{dtype}, n = {n}, {'upper' if upper else 'lower'}, {order} order"
        yield case, a, counted(cholsolve.cholesky, a, upper=upper, check=False)


def local_memory() -> Iterator[Count]:
    for sm in SPILL_FREE:
        kernels = kernels_of(default_table(sm).rows)
        with ProcessPoolExecutor() as pool:
            binaries = list(pool.map(partial(compile_kernel, sm=sm), kernels))
        spilling = [binary.kernel for binary in binaries if binary.local_bytes]
        name = f"Kernels with spills or local memory, of {len(kernels)} for sm_{sm}"
        yield Count(name, len(spilling), "; ".join(spilling), at_most=0)


def launches() -> Iterator[Count]:
    def launches_for(dtype: str, n: int) -> int:
        plan = Plan(3)
        a, factor = (dense(slot, np.dtype(dtype), (2, n, n)) for slot in (0, 1))
        cholesky(plan, default_table(SM), factor, a, dense(2, np.dtype("int32"), (2, 1, 1)))
        return sum(isinstance(step, Launch) for step in plan.steps)

    for limit, budget in (64, 1), (4096, 3):
        orders = [*range(1, 65), *range(65, limit, 31), limit]
        figures = {f"{d}, n = {n}": float(launches_for(d, n)) for d in DTYPES for n in orders}
        yield worst(f"Launches per chunk, Cholesky, n <= {limit}", figures, at_most=budget)


def _solves(orders: Iterable[int]) -> Iterator[tuple[str, int, list[LaunchCounts]]]:
    for dtype, n, columns, upper in itertools.product(DTYPES, orders, (1, 3, 16), (False, True)):
        a = inputs.positive_definite(np, 32 if n <= 32 else 4, n, dtype)
        b = inputs.normal(np, (len(a), n, columns), dtype)
        case = f"{dtype}, n = {n}, {columns} columns, {'upper' if upper else 'lower'}"
        counts = counted(cholsolve.solve, a, b, assume_a="pos", upper=upper, check=False)
        yield case, a.nbytes + 2 * b.nbytes, counts


def fused_solve() -> Iterator[Count]:
    runs = list(_solves(SMALL_ORDERS))
    figures = {case: float(len(counts)) for case, _, counts in runs}
    yield worst("Launches per chunk, fused solve, n <= 64", figures, at_most=1)
    figures = {case: 32 * total(counts, "sectors") / size for case, size, counts in runs}
    yield worst("Global bytes / (inputs + result), fused solve, n <= 64", figures, at_most=1.1)
    figures = {case: _conflicts(counts) for case, _, counts in _solves(TIMED_ORDERS[:-1])}
    yield worst("Shared wavefronts / conflict-free, fused solve", figures, at_most=1.15)


def _small_calls() -> Iterator[tuple[str, str, int, list[LaunchCounts]]]:
    """The family, the case, the bytes of its inputs and results, and its launches."""
    orders = [n for n in SMALL_ORDERS if n <= 32]
    for dtype, n, order in itertools.product(DTYPES, orders, "CF"):
        a = inputs.needs_pivoting(np, 64 if n < 16 else 16, n, dtype)
        a, size, vectors = a if order == "C" else fortran(a), a.nbytes, a.nbytes // n
        rhs = {columns: inputs.normal(np, (len(a), n, columns), dtype) for columns in (1, 3, 16)}
        calls: dict[str, tuple[Callable[..., Any], list[Any], int]] = {
            "lu_factor": (cholsolve.lu_factor, [], 2 * size + 4 * n * len(a)),
            "slogdet": (cholsolve.slogdet, [], size + len(a) * (a.itemsize + a.real.itemsize)),
            "inv": (partial(cholsolve.inv, check=False), [], 2 * size),
            "geqrf": (cholsolve.geqrf, [], 2 * size + vectors),
            "qr": (cholsolve.qr, [], 3 * size),
        }
        for columns, b in rhs.items():
            solve = partial(cholsolve.solve, check=False)
            calls[f"solve, {columns} columns"] = solve, [b], size + 2 * b.nbytes
        for name, (call, more, moved) in calls.items():
            case = f"{name}, {dtype}, n = {n}, {order} order"
            yield "QR" if "qr" in name else "LU", case, moved, counted(call, a, *more)


def small_lu_and_qr() -> Iterator[Count]:
    every = list(_small_calls())
    for family in "LU", "QR":
        runs = [run[1:] for run in every if run[0] == family]
        figures = {case: float(len(counts)) for case, _, counts in runs}
        yield worst(f"Launches per chunk, {family}, n <= 32", figures, at_most=1)
        figures = {case: 32 * total(counts, "sectors") / size for case, size, counts in runs}
        yield worst(f"Global bytes / (inputs + results), {family}, n <= 32", figures, at_most=1.1)


def global_bytes() -> Iterator[Count]:
    figures = {
        case: 32 * total(counts, "sectors") / (2 * a.nbytes)
        for case, a, counts in _factorizations(SMALL_ORDERS)
    }
    yield worst("Global bytes / (input + result), Cholesky, n <= 64", figures, at_most=1.1)


def _conflicts(counts: list[LaunchCounts]) -> float:
    return total(counts, "wavefronts") / total(counts, "ideal_wavefronts")


def bank_conflicts() -> Iterator[Count]:
    figures = {case: _conflicts(counts) for case, _, counts in _factorizations(TIMED_ORDERS)}
    yield worst("Shared wavefronts / conflict-free, Cholesky", figures, at_most=1.15)

    figures = {}
    for dtype, config in _gemm_tiles():
        m, n = config.rows, config.cols
        for trans_a, trans_b in itertools.product("NT", repeat=2):
            k = 32 if m == 32 else 128
            a = inputs.normal(np, (1, m, k) if trans_a == "N" else (1, k, m), dtype)
            b = inputs.normal(np, (1, k, n) if trans_b == "N" else (1, n, k), dtype)
            with preferring(SM, [Row(dtype, config)]):
                counts = counted(cholsolve.gemm, a, b, trans_a=trans_a, trans_b=trans_b)
            figures[f"{dtype}, {m} x {n} tile, {trans_a}{trans_b}, k = {k}"] = _conflicts(counts)
    yield worst("Shared wavefronts / conflict-free, GEMM", figures, at_most=1.15)


def _multiply_adds(counts: list[LaunchCounts], dtype: str) -> float:
    real = (
        total(counts, "lanes", "fma")
        + total(counts, "warps", r"mma.*m16n8k4.*f64") * 16 * 8 * 4
        + total(counts, "warps", r"mma.*tf32") * 16 * 8 * 8 / 3
    )
    return real / (4 if "complex" in dtype else 1)


def multiply_adds() -> Iterator[Count]:
    n = 1024
    calls: list[tuple[str, Callable[..., Any], int]] = [
        ("Cholesky", cholsolve.cholesky, 6),
        ("inv_triangular", partial(cholsolve.inv_triangular, upper=False), 6),
        ("cho_inverse", cholsolve.cho_inverse, 3),
    ]
    for name, call, divisor in calls:
        figures = {
            dtype: _multiply_adds(counted(call, inputs.positive_definite(np, 1, n, dtype)), dtype)
            / (n**3 / divisor)
            for dtype in DTYPES
        }
        yield worst(f"Multiply-adds / (n^3 / {divisor}), {name}, n = {n}", figures, at_most=1.25)


def _gemm_tiles() -> list[tuple[str, Gemm]]:
    tiles = ((r.dtype, r.config) for r in default_table(SM).rows if isinstance(r.config, Gemm))
    return list(dict.fromkeys(tiles))


def main_loops() -> Iterator[Count]:
    tensor: dict[bool, dict[str, float]] = {False: {}, True: {}}
    fma: dict[bool, dict[str, float]] = {False: {}, True: {}}
    for dtype, config in _gemm_tiles():
        for kernel in config.instantiations(np.dtype(dtype)):
            issued = sass.main_loop(sass.disassemble(compile_kernel(kernel, SM)))
            case = f"{dtype}, {config.rows} x {config.cols} tile"
            case += f", layouts {' '.join(kernel.arguments[2:])}"
            small = config.rows <= 32
            if mma := sum(issued[opcode] for opcode in sass.TENSOR):
                tensor[small][case] = issued.total() / mma - 1
            else:
                fma[small][case] = sum(issued[opcode] for opcode in sass.FMA) / issued.total()
    if tensor[False]:
        yield worst("GEMM main loop: other instructions per mma", tensor[False], at_most=4)
    if fma[False]:
        yield worst("GEMM main loop: share of FMA", fma[False], min, at_least=0.8)
    # This tile does at most 16 flops for each byte it loads, and an H100 needs 22 to be limited by
    # anything but memory. It serves only products with a side of 32 or less.
    yield worst("The same in the 32 x 32 tile: other instructions per mma", tensor[True])
    yield worst("The same in the 32 x 32 tile: share of FMA", fma[True], pick=min)


def critical_path() -> Iterator[Count]:
    """The diagonal tile of the panel kernel, whose columns come strictly one after another."""
    for dtype in DTYPES:
        config = default_table(SM).choose_as(PotrfPanel, np.dtype(dtype), n=1024, batch=1)
        a = inputs.positive_definite(np, 1, config.rows, dtype)
        with preferring(SM, [Row(dtype, config)]):
            counts = counted(cholsolve.cholesky, a)
        code = sass.disassemble(compile_kernel(config.instantiate(np.dtype(dtype), True), SM))
        warps = config.warps_down * config.warps_across
        block = total(counts, "warps", r"bar\.sync") / warps / config.rows
        warp = total(counts, "warps", r"bar\.warp") / config.rows
        barriers = f"barriers per column: {block:.2f} block, {warp:.2f} warp"
        name = f"Instructions from pivot to pivot, panel kernel, {dtype}"
        yield Count(name, sass.mean_gap(code, "MUFU.RSQ"), barriers)


def _microseconds(call: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(call, number=1000, repeat=20))


def host_time() -> Iterator[Count]:
    device, host = Emulator(SM), np.eye(4)
    a, out = device.upload(host), device.upload(host)
    stub = mock.Mock(kernel=lambda *_: None)
    vars(device).update(load=lambda _: stub, empty=lambda *_: out)
    ours = _microseconds(partial(cholsolve.cholesky, a, check=False))
    numpy = _microseconds(partial(np.linalg.cholesky, host))
    name = "Host time of a cached call / numpy.linalg.cholesky (aim: 1.25)"
    yield Count(name, ours / numpy, f"{ours:.1f} us against {numpy:.1f} us, on a 4 x 4")


def first_use() -> Iterator[Count]:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for dtype, n in itertools.product(DTYPES, (32, 1024)):
            config = default_table(SM).choose("potrf", np.dtype(dtype), n=n, batch=1)
            start = time.perf_counter()
            with mock.patch.dict(os.environ, CHOLSOLVE_CACHE_DIR=folder):
                compile_kernel(config.instantiations(np.dtype(dtype))[0], SM)
            figures[f"{config.kernel}, {dtype}"] = time.perf_counter() - start
    yield worst("Seconds to compile one kernel (aim: 3)", figures)


MEASURES = (
    local_memory,
    launches,
    global_bytes,
    bank_conflicts,
    fused_solve,
    small_kernels,
    block_kernels,
    small_lu_and_qr,
    small_svds,
    large_lu,
    large_qr,
    multiply_adds,
    main_loops,
    deep_products,
    eigensolver,
    critical_path,
    host_time,
    first_use,
)


def main(measures: Iterable[Callable[[], Iterable[Count]]] = MEASURES) -> int:
    interpreter()
    print(f"{'Count, at its worst':<62}{'figure':>8}  {'budget':<14}case")
    misses = 0
    for measure in measures:
        for count in measure():
            print(count, flush=True)
            misses += not count.holds
    print(f"{misses} budgets missed" if misses else "Every budget holds")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
