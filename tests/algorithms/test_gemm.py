"""gemm: every tile, layout and engine."""

import itertools

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.tuning.active import default_table
from cholsolve.tuning.gemm import Gemm
from tests.support.devices import get, put
from tests.support.paths import forcing, portable

TILES = ("small", "medium", "large", "fma")


def tile(device, dtype, name):
    if name == "fma":
        return portable(Gemm)
    side = {"thread": 8, "small": 32, "medium": 64, "large": 4096}[name]
    table = default_table(device.sm)
    return table.choose("gemm", np.dtype(dtype), longest=side, narrowest=side, outputs=side**2)


def product(device, a, b, name, trans_a="N", trans_b="N"):
    """op(stored a) op(stored b), with the operands stored so that it equals a b."""
    undo = {"N": lambda m: m, "T": lambda m: m.swapaxes(-1, -2), "C": adjoint}
    stored = put(device, undo[trans_a](a), "padded"), put(device, undo[trans_b](b), "padded")
    with forcing(device, a.dtype.name, tile(device, a.dtype, name)):
        return get(cholsolve.gemm(*stored, trans_a=trans_a, trans_b=trans_b))


@pytest.mark.parametrize("name", ["thread", *TILES])
def test_every_transpose_with_whole_and_ragged_tiles(device, dtype, name):
    config = tile(device, dtype, name)
    m, n, k = (5, 7, 9) if name == "thread" else (config.rows + 3, config.cols + 5, 171)
    a, b = normal(np, (m, k), dtype), normal(np, (k, n), dtype, seed=1)
    for trans in itertools.product("NTC" if "complex" in dtype else "NT", repeat=2):
        assert gates.gemm(a, b, product(device, a, b, name, *trans)) <= 1


@pytest.mark.parametrize("k", [0, 1, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 96, 128, 256])
def test_both_sides_of_every_k(device, dtype, k):
    a, b = normal(np, (2, 64, k), dtype), normal(np, (k, 64), dtype, seed=1)
    assert gates.gemm(a, b, product(device, a, b, "medium")) <= 1


@pytest.mark.parametrize("trans", ["NT", "TN"])
def test_the_overlapped_loops_round_as_the_plain_one_does(device, dtype, trans):
    """Whole tiles take the loop of packs, and a tile with a row less that of elements."""
    config = tile(device, dtype, "large")
    a, b = normal(np, (config.rows, 333), dtype), normal(np, (333, config.cols), dtype, seed=1)
    a[5, 170] = 2.0**-60  # Out of range for TF32, in a stage that the one before it checks.
    whole, ragged = (product(device, x, b, "large", *trans) for x in (a, a[:-1]))
    assert gates.gemm(a, b, whole) <= 1
    assert np.array_equal(whole[:-1], ragged)
    a[:, 56:] = 0  # So few columns alone take the plain loop.
    plain = product(device, a[:, :56], b[:56], "large", *trans)
    assert np.array_equal(product(device, a, b, "large", *trans), plain)


@pytest.mark.parametrize(
    "layouts", [("padded", "offset"), ("F", "padded"), ("reversed", "strided")]
)
def test_long_sums_of_unaligned_operands_round_as_aligned_ones_do(device, dtype, layouts):
    config = tile(device, dtype, "large")
    a, b = normal(np, (config.rows + 1, 171), dtype), normal(np, (171, config.cols), dtype, seed=1)
    with forcing(device, dtype, config):
        result = get(cholsolve.gemm(put(device, a, layouts[0]), put(device, b, layouts[1])))
    assert np.array_equal(result, product(device, a, b, "large"))


def test_every_band_of_tiles_is_visited(device):
    a, b = normal(np, (2, 600, 3), "float32"), normal(np, (2, 3, 70), "float32")
    assert gates.gemm(a, b, product(device, a, b, "small")) <= 1


@pytest.mark.parametrize("k", [1024, 2048, 4096, 9000])
@pytest.mark.parametrize("name", ["small", "medium"])
def test_long_sums_of_positive_terms(unchecked, dtype, name, k):
    a, b = (np.abs(normal(np, s, dtype)).astype(dtype) for s in ((40, k), (k, 40)))
    assert gates.gemm(a, b, product(unchecked, a, b, name)) <= 1


def test_entries_that_are_single_products(device, dtype):
    a, b = np.diag(normal(np, (128,), dtype)), normal(np, (128, 256), dtype, seed=1)
    assert gates.gemm(a, b, product(device, a, b, "medium")) <= 1


def test_the_documented_worst_case_of_tf32(device):
    # Just above a power of two, and halfway between two TF32 values.
    low_bits = np.random.default_rng(0).integers(0x0FF0, 0x1010, (129, 128), dtype=np.uint32)
    values = (low_bits + 0x3F800000).view("float32")
    a, b = np.diag(values[0]), values[1:]
    errors = product(device, a, b, "medium") / (gates.wide(a) @ b) - 1
    assert np.abs(errors).max() <= 4.5 * np.finfo("float32").eps


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("name", ["medium", "large"])
@pytest.mark.parametrize("rows", [128, 61])
def test_operands_near_the_ends_of_the_range(device, dtype, name, rows):
    a, b = normal(np, (rows, 96), dtype), normal(np, (96, 128), dtype, seed=1)
    a[:, 40:50] *= np.float32(2.0**-125)
    b[40:50] *= np.float32(2.0**125)
    a[3, 70], b[70] = np.finfo(dtype).max, b[70] * np.float32(2.0**-120)
    for trans in "NN", "TT":
        assert gates.gemm(a, b, product(device, a, b, name, *trans)) <= 1


@pytest.mark.parametrize("name", ["thread", *TILES])
def test_inf_and_nan_are_where_plain_arithmetic_puts_them(device, dtype, name):
    n = 12 if name == "thread" else 70
    a, b = normal(np, (n, n), dtype), normal(np, (n, n), dtype, seed=1)
    a[1, 2], a[3, n - 1], b[5, 4], b[2, 6] = np.inf, np.nan, -np.inf, 0
    c = product(device, a, b, name)
    with np.errstate(invalid="ignore"):
        real = lambda x, y: (x[:, :, None].astype(float) * y).sum(axis=1)  # noqa: E731
        parts = [(c, real(a.real, b.real))]
        if "complex" in dtype:
            parts = [
                (c.real, real(a.real, b.real) - real(a.imag, b.imag)),
                (c.imag, real(a.real, b.imag) + real(a.imag, b.real)),
            ]
    for ours, plain in parts:
        np.testing.assert_allclose(ours, plain, atol=1e-3)


def test_small_imaginary_parts_keep_their_digits(device):
    real, imag = np.abs(normal(np, (2, 70, 70), "float32"))
    a = (real + 1e-6j * imag).astype("complex64")
    np.testing.assert_allclose(product(device, a, a, "medium").imag, (gates.wide(a) @ a).imag, 1e-6)


def test_a_complex_product_is_one_launch_that_loads_each_operand_once():
    device, a = Emulator(), normal(np, (64, 64), "complex64")
    with device.counting() as counts:
        cholsolve.gemm(put(device, a, "C"), put(device, a, "C"))
    (launch,) = counts
    assert 32 * launch.counters["sectors"].sum() == 3 * a.nbytes


@pytest.mark.parametrize("layout", ["C", "F", "reversed", "misaligned"])
@pytest.mark.parametrize("n", [6, 70])
def test_alpha_and_beta(device, dtype, n, layout):
    a, b, c = normal(np, (3, n, n), dtype)
    operands, tolerance = (put(device, a), put(device, b)), 20 * n * np.finfo(dtype).eps
    for alpha, beta in (2, -1), (0.5j, 1 + 2j) if "complex" in dtype else (-3, 0.25):
        out = put(device, c, layout)
        assert cholsolve.gemm(*operands, alpha=alpha, beta=beta, out=out) is out
        np.testing.assert_allclose(get(out), alpha * a @ b + beta * c, atol=tolerance)
    out = put(device, c * np.nan, layout)
    np.testing.assert_allclose(get(cholsolve.gemm(*operands, out=out)), a @ b, atol=tolerance)


def test_host_arrays_vectors_and_complex_scalars():
    a, out = np.arange(6, dtype="float32").reshape(2, 3), np.ones(2, "complex64")
    assert cholsolve.gemm(a, a[1], alpha=1j, beta=2, out=out) is out
    assert np.array_equal(out, [2 + 14j, 2 + 50j])
    assert np.array_equal(cholsolve.gemm(a, [1j, 0, 0], trans_b="C"), [0, -3j])


def test_an_empty_sum_leaves_beta_times_out():
    out = np.ones((40, 3))
    assert (cholsolve.gemm(np.empty((40, 0)), np.empty((0, 3)), beta=3, out=out) == 3).all()


def test_a_batch_of_several_chunks(unchecked):
    a = np.arange(65_537 * 4.0).reshape(-1, 2, 2)
    assert np.array_equal(get(cholsolve.gemm(put(unchecked, a), put(unchecked, a[0]))), a @ a[0])
