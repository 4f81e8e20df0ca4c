"""Each hardware primitive against NumPy and the emulator's model. On a GPU, run these first.

Tests that need the emulator built have "emulators" in their names, so that they can be put off.
"""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.runtime.compiler import Kernel
from tests.support.devices import get, launch, put

pytestmark = pytest.mark.usefixtures("kernel_folder")

# The PTX ISA's fragment layouts for m16n8kK, as (row, column) of register i in lane 4g + t.
# Before sm_90, FP64 is two m8n8k4, whose registers side by side are laid out the same way.
FRAGMENTS = {
    "a": lambda g, t, i: (g + 8 * (i & 1), t + 4 * (i >> 1)),
    "b": lambda g, t, i: (t + 4 * i, g),
    "c": lambda g, t, i: (g + 8 * (i >> 1), 2 * t + (i & 1)),
}


def places(operand, matrix):
    lane, register = np.mgrid[:32, : matrix.size // 32]
    return FRAGMENTS[operand](lane >> 2, lane & 3, register)


def mma(device, a, b, c):
    if device.sm < 80:
        pytest.skip("no mma before sm_80")
    registers = []
    for operand, matrix in zip("abc", (a, b, c), strict=True):
        held = matrix[places(operand, matrix)]
        registers.append(put(device, np.pad(held, ((0, 0), (0, 8 - held.shape[1])))))
    launch(device, Kernel("mma_probe", ("float" if a.itemsize == 4 else "double",)), 1, *registers)
    d = np.empty_like(c)
    d[places("c", c)] = get(registers[2])[:, :4]
    return d


MMA_DEPTHS = pytest.mark.parametrize(("dtype", "k"), [("float32", 8), ("float64", 4)])


def whole_operands(dtype, k):
    random = np.random.default_rng(0)
    return [random.integers(-99, 99, s).astype(dtype) for s in ((16, k), (k, 8), (16, 8))]


@MMA_DEPTHS
def test_mma_fragment_layouts(device, dtype, k):
    a, b, c = whole_operands(dtype, k)
    assert np.array_equal(mma(device, a, b, c), a @ b + c)


@MMA_DEPTHS
def test_the_emulators_fragment_layouts(dtype, k):
    a, b, c = whole_operands(dtype, k)
    for runner in Emulator(80), Emulator(90):
        assert np.array_equal(mma(runner, a, b, c), a @ b + c)


def test_fp64_mma_has_the_precision_of_fma(device):
    a, b = np.full((16, 4), 1 + 2.0**-30), np.eye(4, 8) * (1 - 2.0**-30)
    assert (mma(device, a, b, -np.ones((16, 8)))[:, :4] == -(2.0**-60)).all()


def test_tf32_mma_cuts_its_operands_and_keeps_subnormal_sums(device):
    zeros, eye = np.zeros((16, 8), "float32"), np.eye(8, dtype="float32")
    assert (mma(device, zeros + np.float32(1 + 2**-10 - 2**-23), eye, zeros) == 1).all()
    small = np.float32(2.0**-70)
    assert (mma(device, zeros + small, eye * small, zeros) == 2.0**-140).all()


def test_tf32_sums_are_within_the_emulators_pessimism(device):
    random = np.random.default_rng(0)
    errors = {runner: [] for runner in (device, Emulator())}
    for _ in range(20):
        a, b = (random.uniform(1, 2, s).astype("f2").astype("f4") for s in ((16, 8), (8, 8)))
        c = random.uniform(1, 100, (16, 8)).astype("f4")
        exact = a.astype(float) @ b + c
        for runner, seen in errors.items():
            seen.append((mma(runner, a, b, c) - exact) / exact)
    ours, model = np.array(errors[device]), np.array([*errors.values()][-1])
    assert model.max() <= 0 > model.mean()  # It truncates.
    assert np.abs(ours).mean() <= 1.25 * np.abs(model).mean()


def scalars(device, values):
    kernel = Kernel("scalar_probe", (values.dtype.name,))
    results = device.empty((5, values.size), values.dtype)
    launch(device, kernel, values.size // 32, put(device, values), results, np.int32(values.size))
    return get(results)


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 22), ("float64", 19)])
def test_roots_over_the_whole_range(device, dtype, bits):
    limits = np.finfo(dtype)
    exponents = np.random.default_rng(0).uniform(limits.minexp - limits.nmant, limits.maxexp, 8192)
    x = np.exp2(exponents).astype(dtype)
    estimate, inverse, root, _, _ = scalars(device, x)
    exact = np.sqrt(x.astype(np.longdouble))
    assert np.abs(estimate * exact - 1)[x > limits.tiny].max() <= 2.0**-bits
    assert np.abs(inverse * exact - 1).max() <= 0.55 * limits.eps
    assert np.abs(root / exact - 1).max() <= 1.01 * limits.eps

    whole = np.arange(1, 2049, dtype=dtype)
    assert np.array_equal(scalars(device, whole**2)[2], whole)
    bad = np.resize(np.array([0, -0.0, -1, -limits.smallest_subnormal, np.inf, np.nan], dtype), 32)
    assert np.isnan(scalars(device, bad)[1:3]).all()


def test_tf32_rounding_and_shuffles(device):
    x = np.random.default_rng(0).uniform(1, 2, 64).astype("float32")
    *_, rounded, shuffled = scalars(device, x)
    assert np.array_equal(rounded, x.astype("float16"))
    assert np.array_equal(shuffled, np.repeat(x[3::8], 8))
