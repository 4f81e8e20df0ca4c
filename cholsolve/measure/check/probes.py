"""The hardware's instructions, each alone, against NumPy. Their kernels are in kernels/probes.

A probe takes a device and a dtype, and says whether the results are right.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cholsolve.dispatch.plans import enqueue
from cholsolve.measure.check import tensor_core
from cholsolve.runtime import Device, Grid, Kernel, Plan
from cholsolve.tuning.table import Table

Values = NDArray[Any]


class Probe(NamedTuple):
    name: str
    dtype: str
    oldest_sm: int
    passes: Callable[[Device], bool]


PROBES: list[Probe] = []
_Passes = Callable[..., Any]
_SERVES = {"float16": "float32", "int8": "float64"}  # The dtype that each is reported under.


def probe(name: str, *dtypes: str, oldest_sm: int = 0) -> Callable[[_Passes], _Passes]:
    def register(passes: _Passes) -> _Passes:
        for dtype in dtypes:
            served = _SERVES.get(dtype, dtype)
            PROBES.append(Probe(name, served, oldest_sm, partial(passes, dtype=dtype)))
        return passes

    return register


def _plan(plan: Plan, table: Table, *arguments: Any) -> None:
    *operands, kernel, blocks = arguments
    plan.main.launch(kernel, Grid(blocks), *operands)


def launch(device: Device, kernel: Kernel, blocks: int, *arrays: Values, ints: Any = ()) -> Values:
    """Run a kernel on pointers to these arrays, and then `ints`. Returns the last array."""
    with device.activated():
        copies = [device.upload(np.ascontiguousarray(array)) for array in arrays]
        scalars = [np.int32(value) for value in ints]
        enqueue(device, _plan, copies, (1,) * len(copies), scalars, (kernel, blocks))
        return device.download(copies[-1])


# The PTX ISA's fragment layouts for m16n8kK, as (row, column) of register i in lane 4g + t.
# Before sm_90, FP64 is two m8n8k4, whose registers side by side are laid out the same way.
_FRAGMENTS: dict[str, Callable[[Values, Values, Values], tuple[Values, Values]]] = {
    "a": lambda g, t, i: (g + 8 * (i & 1), t + 4 * (i >> 1)),
    "b": lambda g, t, i: (t + 4 * i, g),
    "c": lambda g, t, i: (g + 8 * (i >> 1), 2 * t + (i & 1)),
}
# By the size of an operand: the type of its registers, and of the sums.
_REGISTERS = {
    1: ("unsigned", "int"),
    2: ("HalfPair", "float"),
    4: ("float", "float"),
    8: ("double", "double"),
}


def _places(operand: str, matrix: Values) -> tuple[Values, Values]:
    lane, register = np.mgrid[:32, : matrix.size // 32]
    return _FRAGMENTS[operand](lane >> 2, lane & 3, register)


def mma(device: Device, a: Values, b: Values, c: Values) -> Values:
    """A B + C, by one mma of one warp."""
    types = _REGISTERS[a.itemsize]
    if a.itemsize < 4:  # Neighbours in K share a register, and then lie as one TF32 does.
        a, b = a.copy().view(np.uint32), b.T.copy().view(np.uint32).T
    held = (matrix[_places(name, matrix)] for name, matrix in zip("abc", (a, b, c), strict=True))
    registers = (np.pad(values, ((0, 0), (0, 8 - values.shape[1]))) for values in held)
    kernel, d = Kernel("mma_probe", types), np.empty_like(c)
    d[_places("c", c)] = launch(device, kernel, 1, *registers)[:, :4]
    return d


@probe("TF32 mma: fragment layouts", "float32", oldest_sm=80)
@probe("FP16 mma: fragment layouts", "float16")
@probe("FP64 mma: fragment layouts", "float64", oldest_sm=80)
@probe("INT8 mma: fragment layouts", "int8", oldest_sm=80)
def fragment_layouts(device: Device, dtype: str) -> Any:
    random, k = np.random.default_rng(0), 32 // np.dtype(dtype).itemsize
    a, b, c = (random.integers(-99, 99, s).astype(dtype) for s in ((16, k), (k, 8), (16, 8)))
    c = c.astype(np.int32 if dtype == "int8" else np.result_type(dtype, np.float32))
    return np.array_equal(mma(device, a, b, c), a.astype(float) @ b + c)


@probe("INT8 mma: exact sums to the ends of int32", "int8", oldest_sm=80)
def _whole_sums(device: Device, dtype: str) -> Any:
    a, b = (np.resize(np.array([-128, 127], dtype), (n, 1)).repeat(32, 1) for n in (16, 8))
    products = a.astype(np.int32) @ b.T
    ends = np.where(products > 0, 2**31 - 1, -(2**31)).astype(np.int32)
    return np.array_equal(mma(device, a, b.T, ends - products), ends)


@probe("FP64 mma: the precision of FMA", "float64", oldest_sm=80)
def _fused(device: Device, dtype: str) -> Any:
    a, b = np.full((16, 4), 1 + 2.0**-30), np.eye(4, 8) * (1 - 2.0**-30)
    return (mma(device, a, b, -np.ones((16, 8)))[:, :4] == -(2.0**-60)).all()


@probe("TF32 mma: cut operands and subnormal sums", "float32", oldest_sm=80)
def _cut(device: Device, dtype: str) -> Any:
    zeros, eye, small = np.zeros((16, 8), dtype), np.eye(8, dtype=dtype), np.float32(2.0**-70)
    cut = mma(device, zeros + np.float32(1 + 2**-10 - 2**-23), eye, zeros)
    return (cut == 1).all() and (mma(device, zeros + small, eye * small, zeros) == 2.0**-140).all()


@probe("TF32 mma: sums as this architecture rounds them", "float32", oldest_sm=80)
@probe("FP16 mma: sums as this architecture rounds them", "float16")
def _sums_as_modelled(device: Device, dtype: str) -> bool:
    """Bit for bit where the architecture has a published model, and else within its error bound."""
    random, k = np.random.default_rng(0), 32 // np.dtype(dtype).itemsize
    for spread in 0, 2, 8:  # Of the exponents.
        a, b, c = (
            random.standard_normal(shape) * 2.0 ** random.integers(-spread, spread + 1, shape)
            for shape in ((16, k), (k, 8), (16, 8))
        )
        a[::3, ::3] = c[::2] = 0
        a, b, c = a.astype("f2").astype(dtype), b.astype("f2").astype(dtype), c.astype("f4")
        if not tensor_core.explains(device.sm, a, b, c, mma(device, a, b, c)):
            return False
    return True


@probe("FP16 mma: exact products, of subnormals too", "float32")
def _exact(device: Device, dtype: str) -> Any:
    a = np.zeros((16, 16), np.float16)
    a[:, 9] = (2 - 2.0**-10) * 2.0 ** np.linspace(-24, 15, 16).round()
    b = np.tile(a[::2, 9], (16, 1))
    return np.array_equal(mma(device, a, b, np.zeros((16, 8), dtype)), a.astype(float) @ b)


@probe("FP16 rounding", "float32")
def _fp16_rounding(device: Device, dtype: str) -> Any:
    """FP16 numbers of every exponent, ties with the next one up, and either side of each tie."""
    bits = np.arange(0, 0x7BFF, 31, dtype=np.uint16)
    low, high = (values.view(np.float16).astype(dtype) for values in (bits, bits + 1))
    tie = (low + high) / 2
    x = np.concatenate([low, tie, -tie, np.nextafter(tie, low), np.nextafter(tie, high)])
    x = np.resize(np.append(x, np.array([np.inf, np.nan], dtype)), 64 * 96)
    rounded = launch(device, Kernel("fp16_probe"), 96, x)
    return np.array_equal(rounded, x.astype(np.float16), equal_nan=True)


def _scalars(device: Device, values: Values) -> Values:
    kernel, count = Kernel("scalar_probe", (values.dtype.name,)), values.size
    results = np.zeros((5, count), values.dtype)
    return launch(device, kernel, count // 32, values, results, ints=[count])


@probe("roots over the whole range", "float32", "float64")
def _roots(device: Device, dtype: str) -> Any:
    limits, bits = np.finfo(dtype), 22 if dtype == "float32" else 19
    exponents = np.random.default_rng(0).uniform(limits.minexp - limits.nmant, limits.maxexp, 8192)
    x = np.exp2(exponents).astype(dtype)
    estimate, inverse, root, _, _ = _scalars(device, x)
    exact = np.sqrt(x.astype(np.longdouble))
    return (
        np.abs(estimate * exact - 1)[x > limits.tiny].max() <= 2.0**-bits
        and np.abs(inverse * exact - 1).max() <= 0.55 * limits.eps
        and np.abs(root / exact - 1).max() <= 1.01 * limits.eps
    )


@probe("roots of squares and of bad pivots", "float32", "float64")
def _special_roots(device: Device, dtype: str) -> Any:
    whole, least = np.arange(1, 2049, dtype=dtype), np.finfo(dtype).smallest_subnormal
    bad = np.resize(np.array([0, -0.0, -1, -least, np.inf, np.nan], dtype), 32)
    exact = np.array_equal(_scalars(device, whole**2)[2], whole)
    return exact and np.isnan(_scalars(device, bad)[1:3]).all()


@probe("TF32 rounding and shuffles", "float32")
def _rounding(device: Device, dtype: str) -> Any:
    x = np.random.default_rng(0).uniform(1, 2, 64).astype(dtype)
    *_, rounded, shuffled = _scalars(device, x)
    return (rounded == x.astype("float16")).all() and (shuffled == np.repeat(x[3::8], 8)).all()
