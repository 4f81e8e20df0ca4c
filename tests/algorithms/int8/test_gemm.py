"""Products by digits, and their guard."""

import numpy as np
import pytest

import cholsolve
from cholsolve.algorithms import int8
from cholsolve.measure import gates
from cholsolve.measure.config_gate import on_device
from cholsolve.measure.inputs import op
from cholsolve.tuning.gemm import SplitToFill
from tests.algorithms.int8 import inputs
from tests.support.devices import LAYOUTS, get, put
from tests.support.families import gaussian
from tests.support.paths import forcing, recorded_plans, scratch_bytes

pytestmark = pytest.mark.usefixtures("on_int8")


def product(device, a, b):
    return on_device(device, cholsolve.gemm, a, b)


def operands(m, n, k, dtype, batch=()):
    return gaussian((*batch, m, k), dtype, 1), gaussian((*batch, k, n), dtype, 2)


def falls_back(emulator, a, b):
    """Without that, a lane's only FMAs are one for each part of its 16 sums."""
    with emulator.counting() as launches:
        assert gates.gemm(a, b, product(emulator, a, b)) <= 1
    steps = -(-a.shape[-1] // 32)
    warps = inputs.issued(launches, "mma") // (4 * 37 * steps)
    assert warps
    return inputs.issued(launches, "fma") > 16 * warps


@pytest.mark.parametrize("trans", ["NN", "TC", "CN", "CC"])
def test_transposes_and_scalars(device, dtype, trans):
    a, b = operands(70, 35, 101, dtype)
    a[:9, 0], b[0, :9] = 1e12, 1e-12  # So that some warps fall back.
    c, alpha = gaussian((70, 35), dtype, 3), -3 if dtype == "float64" or "N" in trans else 1 - 2j
    beta = {"NN": 0, "TC": 1}.get(trans, alpha / 4)
    stored = (put(device, x) for x in (op(a, trans[0]), op(b, trans[1])))
    options = {"alpha": alpha, "beta": beta, "trans_a": trans[0], "trans_b": trans[1]}
    out = cholsolve.gemm(*stored, out=put(device, c if beta else np.nan * c), **options)
    assert gates.gemm(alpha * a, b, get(out), beta * c) <= 1


def test_no_layout_changes_a_bit(unchecked, dtype):
    a, b = operands(37, 66, 40, dtype, (2,))
    a[:, 3, 0], b[:, 0, 3] = 1e12, 1e-12
    expected = product(unchecked, a, b)
    for layout in LAYOUTS:
        left, right, out = (put(unchecked, x, layout) for x in (a, b, 0 * expected))
        assert np.array_equal(get(cholsolve.gemm(left, right, out=out)), expected), layout


def test_hard_operands(unchecked, dtype):
    a, b = inputs.general((72, 100), dtype, 1), inputs.general((100, 40), dtype, 2)
    for right in b, b[:1], b[::-1]:
        for at, c in enumerate(product(unchecked, a, right)):
            assert gates.gemm(a[at], right[at % len(right)], c) <= 1, inputs.GENERAL[at]


def at_the_guard(size):
    """Every term has one sign, and is `size` squared times its scales, which two entries set."""
    a, b = (size * (1 + np.random.default_rng(seed).random((40, 40)) / 8) for seed in (1, 2))
    a[:, 0], a[:, 1], b[0], b[1] = 0.98, 0, 0, 0.98
    return a, b


def test_the_guard_accepts_down_to_its_bound(emulator):
    assert not falls_back(emulator, *at_the_guard(2**-4.5))
    assert falls_back(emulator, *at_the_guard(2**-5.2))


def test_ordinary_operands_never_fall_back(emulator, dtype):
    a, b = operands(64, 64, 96, dtype)
    a[5], b[:, 7] = 0, 0
    a[6], b[:, 8] = a[6].real, b[:, 8].real
    scales = inputs.magnitudes(64, 0) ** 12
    assert not falls_back(emulator, a * scales[:, None], b * scales)


def test_without_the_guard_a_step_in_scale_misses_the_gate(emulator, spoiled):
    a, b = operands(40, 40, 64, "float64")
    a, b = a * inputs.step(64), b / inputs.step(64)[:, None]
    assert falls_back(emulator, a, b)
    assert gates.gemm(a, b, product(spoiled(*inputs.NO_GUARD), a, b)) > 1e6


def test_seven_digits_miss_the_gate(spoiled):
    a, b = at_the_guard(2**-4.5)
    assert gates.gemm(a, b, product(spoiled(*inputs.SEVEN_DIGITS), a, b)) > 1


def test_whole_numbers_and_the_identity_are_exact(unchecked, dtype):
    a, b = (np.round(2**20 * x) for x in operands(40, 40, 64, dtype))
    assert np.array_equal(product(unchecked, a, b), a @ b)
    # The largest significands, and some whose digits carry all the way up.
    edges = np.array([1 - 2**-53, 127 / 128, 127 / 128 - 2**-53, 0.5 + 128 / 255 / 128, 0.5])
    a = np.resize([edges, -edges], (40, 1)) * np.where(np.tri(40), 1, -1 / 3).astype(dtype)
    assert np.array_equal(product(unchecked, a, np.eye(40, dtype=dtype)), a)


def test_tiny_imaginary_parts_keep_their_digits(emulator):
    (ar, br), (ai, bi) = operands(40, 40, 64, "float64"), operands(40, 40, 64, "float64", (1,))
    ai, bi = 1e-20 * ai[0, ::-1], 1e-20 * bi[0, ::-1]
    a, b = ar + 1j * ai, br + 1j * bi
    assert not falls_back(emulator, a, b)
    assert gates.gemm(np.hstack([ar, ai]), np.vstack([bi, br]), product(emulator, a, b).imag) <= 1


def test_inf_and_nan_spoil_only_their_own_rows_and_columns(device, dtype):
    a, b = operands(40, 40, 40, dtype)
    b[:, 5] = 0
    clean = product(device, a, b)
    a[3, 7], a[20, 0], b[9, 33] = np.inf, np.nan, -np.inf
    c, spoilt = product(device, a, b), np.zeros((40, 40), bool)
    spoilt[[3, 20]] = spoilt[:, 33] = True
    assert np.array_equal(~np.isfinite(c), spoilt)
    assert np.array_equal(c[~spoilt], clean[~spoilt])
    if dtype == "float64":
        with np.errstate(invalid="ignore"):
            assert np.array_equal(c[spoilt], (a[..., None] * b).sum(1)[spoilt], equal_nan=True)


def test_the_ends_of_the_range(unchecked, dtype):
    a, b = operands(40, 40, 40, dtype)
    exponents = [(-1060, 1000), (-1024, 900), (-1015, 1015), (1021, -1021), (1021, -30)]
    exponents += [(500, 515), (448, 448), (-452, -452), (-500, -500)]
    left, right = (
        np.stack([x * 2.0**e for e in each])
        for x, each in zip((a, b), zip(*exponents, strict=True), strict=True)
    )
    for at, c in enumerate(product(unchecked, left, right)):
        assert gates.gemm(left[at], right[at], c) <= 1, exponents[at]
    assert np.isinf(product(unchecked, abs(a) * 2.0**520, abs(b) * 2.0**520)).all()
    a, b = np.round(4 * a) * 2.0**-540, np.round(4 * b) * 2.0**-530  # Subnormal and exact.
    assert np.array_equal(product(unchecked, a, b), a @ b)


@pytest.mark.slow
def test_k_past_what_one_accumulator_holds(unchecked):
    """Every digit but the first is near -128, so that the last level grows as fast as it can."""
    k, entry = 20_000, -(126 + 127.9 / 255) / 128
    a, b = np.full((33, k), entry), np.full((k, 33), entry)
    with forcing(unchecked, "float64", SplitToFill(1)):
        assert gates.gemm(a, b, product(unchecked, a, b)) <= 1


@pytest.mark.parametrize(("m", "n", "k", "batch"), [(130, 70, 70, 1), (33, 33, 40, 5)])
def test_pieces_that_fit_the_room_change_no_bit(device, dtype, monkeypatch, m, n, k, batch):
    a, b = operands(m, n, k, dtype, (batch,))
    expected, room = product(device, a, b[0]), 2**17
    monkeypatch.setattr(int8, "ROOM", room)
    with forcing(device, dtype), recorded_plans(monkeypatch) as plans:
        assert np.array_equal(product(device, a, b[0]), expected)
    assert plans[0].launches > 3
    assert scratch_bytes(plans[0])["digits"] <= room


@pytest.mark.parametrize("room", [int8.ROOM, 2**18])
def test_blocks_share_a_long_sum(device, monkeypatch, room):
    """In the smaller room it takes several launches, and the last does not reach every part."""
    a, b = operands(33, 34, 800, "float64", (2,))
    a[:, 3, 700], b[:, 700, 3] = 1e12, 1e-12
    monkeypatch.setattr(int8, "ROOM", room)
    with recorded_plans(monkeypatch) as plans:
        assert gates.gemm(a, b, product(device, a, b)) <= 1
    sizes = scratch_bytes(plans[0])
    assert "partial sums" in sizes
    assert sizes["digits"] <= room


def test_a_matrix_times_its_adjoint_is_hermitian(device, dtype):
    a = gaussian((70, 40), dtype, 0)
    c = on_device(device, cholsolve.gemm, a, a, trans_b="C")
    assert gates.gemm(a, a.conj().T, c) <= 1
    assert np.array_equal(c, c.conj().T)
