"""The budgets of double precision on INT8: what is left to FP64, and the product's main loop."""

from collections.abc import Iterator

import numpy as np

import cholsolve
from bench.counts import sass
from bench.counts.counters import Count, total, worst
from cholsolve.emulator.device import Emulator
from cholsolve.measure import inputs
from cholsolve.measure.request import Request
from cholsolve.runtime import Kernel, View
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.runtime.plan import Launch
from cholsolve.tuning.gemm import GemmInt8
from cholsolve.tuning.int8 import ARCHITECTURES

_SM, _ORDER = 89, 8192
_RUN_ORDER = 576  # Fall-backs are counted at an order that the emulator can run.


def _multiply_adds(launch: Launch) -> int:
    """Those that the result needs, of a launch of gemm_int8."""
    a, _, _, d, *_, lower = launch.arguments
    assert isinstance(a, View)
    assert isinstance(d, View)
    return (d.rows * d.cols - bool(lower) * d.cols * (d.cols - 1) // 2) * a.cols


def _share_on_int8(function: str, of_cube: float) -> float:
    launches = Request(function, ((_ORDER, _ORDER),), "float64", {}).plan(Emulator(_SM)).launches()
    products = (launch for launch in launches if launch.kernel.name == "gemm_int8")
    return sum(map(_multiply_adds, products)) / (of_cube * _ORDER**3)


def _share_that_falls_back(function: str, products: int) -> float:
    """Of the terms in gemm_int8, each of which takes this many products of digits."""
    a, device = inputs.normal(np, (_RUN_ORDER, _RUN_ORDER), "float64", 0), Emulator(_SM)
    with device.counting() as launches:
        getattr(cholsolve, function)(device.upload(a @ a.T if function == "cholesky" else a))
    own = [launch for launch in launches if launch.binary.kernel.startswith("gemm_int8")]
    # Each sum is converted, and then subtracted by one FMA.
    native = 32 * (total(own, "warps", "fma") - total(own, "warps", "cvt.f64"))
    return native / (total(own, "warps", "mma") * 16 * 8 * 32 / products)


def native_share() -> Iterator[Count]:
    for function, of_cube, products, most in (
        ("cholesky", 1 / 6, 43, 3),
        ("lu_factor", 1 / 3, 37, 8),
    ):
        fallen = _share_that_falls_back(function, products)
        native = 100 * (1 - _share_on_int8(function, of_cube) * (1 - fallen))
        case = f"sm_{_SM}, n = {_ORDER}; {fallen:.2%} fall back at n = {_RUN_ORDER}"
        yield Count(f"Multiply-adds left to FP64, %: {function}", native, case, at_most=most)


def _kernels() -> list[Kernel]:
    dtypes, config = map(np.dtype, ("float64", "complex128")), GemmInt8()
    every = (config.instantiations(t, guarded) for t in dtypes for guarded in (True, False))
    return list(dict.fromkeys(kernel for kernels in every for kernel in kernels))


def main_loops() -> Iterator[Count]:
    others, spills = dict[str, float](), dict[str, float]()
    for sm in ARCHITECTURES:
        for kernel in _kernels():
            binary, case = compile_kernel(kernel, sm), f"sm_{sm}, {kernel}"
            spills[case] = binary.local_bytes
            if kernel.name == "gemm_int8":
                issued = sass.main_loop(sass.disassemble(binary))
                others[case] = issued.total() / issued["IMMA"] - 1
    yield worst("INT8 main loop: other instructions per mma", others, at_most=1)
    yield worst("Bytes of local memory in the INT8 kernels", spills, at_most=0)
