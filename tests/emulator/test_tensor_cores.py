"""The models of TF32 and FP16 mma: the emulator's, and the one by which `check` judges a card."""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.check import probes
from cholsolve.measure.check.tensor_core import AMPERE, HOPPER, PUBLISHED
from tests.algorithms.test_gemm import product
from tests.support.mma_operands import of_every_size, positive

pytestmark = pytest.mark.emulator

FORMATS = pytest.mark.parametrize("dtype", ["float16", "float32"])
EPS, MAX, INF, NAN = 2.0**-23, float(np.finfo("float32").max), np.inf, np.nan
ONE, MINUS_ONE, NOTHING = (1, 1), (-1, 1), (0, 0)


def power(exponent, sign=1):
    """Two factors of ±2^exponent."""
    return sign * 2.0 ** (exponent // 2), 2.0 ** (exponent - exponent // 2)


def known_sums(dtype):
    """Worked out from the model's rules: C, the products, and D on Ampere and on Hopper."""
    limits, block = np.finfo(dtype), 16 // np.dtype(dtype).itemsize
    gap, tail = [NOTHING] * (block - 1), [power(-23), power(-24), power(-24)]
    subnormal = 2.0 ** (limits.minexp - 10), 2.0**-limits.minexp
    either = {
        "bit 24 is kept": (1, [power(-24)] * 2, 1 + EPS, 1 + EPS),
        "bit 25 is kept by Hopper": (1, [power(-25)] * 4, 1, 1 + EPS),
        "bit 26 is lost": (1, [power(-26)] * 8, 1, 1),
        "C is cut too": (2.0**-25, [ONE, MINUS_ONE], 0, 2.0**-25),
        "terms are cut towards zero": (1, [power(-26, -1)], 1, 1),
        "so is the sum": (1, [power(-24)] * 3, 1 + EPS, 1 + EPS),
        "and a negative sum": (-1, [power(-24, -1)] * 3, -1 - EPS, -1 - EPS),
        "within Ampere's block": (1, [power(-24), *gap[1:], power(-24)], 1 + EPS, 1 + EPS),
        "across its end": (1, [*gap, power(-24), power(-24)], 1, 1 + EPS),
        "Hopper has one block": (1, [power(-24), *gap, *gap, power(-24)], 1, 1 + EPS),
        "the first block goes first": (1, [MINUS_ONE, *gap, power(-26)], 2.0**-26, 0),
        "1.5 x 1.5 has exponent 0": (0, [(1.5, 1.5), *tail], 2.25 + 2 * EPS, 2.25 + 2 * EPS),
        "2.25 x 1 has exponent 1": (0, [(2.25, 1), *tail], 2.25, 2.25 + 2 * EPS),
        "a zero product has none": (0, [(0, limits.max / 2), power(-28)], 2.0**-28, 2.0**-28),
        "a subnormal has the least": (0, [subnormal, power(-25)], 2.0**-10, 2.0**-10 + 2.0**-25),
        "a subnormal C passes": (2.0**-149, [], 2.0**-149, 2.0**-149),
        "no zero is negative": (-0.0, [(-0.0, 1)] * 2 * block, 0, 0),
        "Inf": (1, [(-INF, 1)], -INF, -INF),
        "Inf - Inf": (INF, [(-INF, 1)], NAN, NAN),
        "Inf x 0": (1, [(INF, 0)], NAN, NAN),
        "NaN": (1, [(-NAN, 0)], NAN, NAN),
    }
    least = 2.0**-149
    tf32 = {
        "bit 156 is kept": (0, [power(-149), power(-156, -1)], 0, 0),
        "bit 157 is kept by Hopper": (0, [power(-149), power(-157, -1)], least, 0),
        "bit 158 too": (0, [power(-149), power(-158, -1)], least, 0),
        "bit 159 is lost": (0, [power(-149), power(-159, -1)], least, least),
        "a subnormal C has the least": (least, [power(-151, -1)], least, 0),
        "just short of overflow": (MAX, [power(103)], MAX, MAX),
        "overflow": (MAX, [power(104)], INF, INF),
        "products do not overflow": (0, [power(200), power(200, -1)], 0, 0),
        "but a block does": (0, [power(200), *gap, power(200, -1)], INF, 0),
    }
    return either | tf32 if dtype == "float32" else either


def operands_of(c, products, dtype):
    k = 32 // np.dtype(dtype).itemsize
    a, b = np.array([*products, *[NOTHING] * (k - len(products))], dtype).T
    return np.tile(a, (16, 1)), np.tile(b, (8, 1)).T, np.full((16, 8), c, "float32")


@FORMATS
@pytest.mark.parametrize("sm", [80, 89, 90, 120])
def test_known_sums(sm, dtype):
    device = Emulator(sm)
    for name, (c, products, ampere, hopper) in known_sums(dtype).items():
        operands, expected = operands_of(c, products, dtype), ampere if sm < 90 else hopper
        bits = 0x7FFFFFFF if np.isnan(expected) else np.float32(expected).view("u4")
        assert (probes.mma(device, *operands).view("u4") == bits).all(), name
        np.testing.assert_array_equal(PUBLISHED[sm].mma(*operands), expected, name)


@FORMATS
@pytest.mark.parametrize("sm", [80, 90])
def test_the_two_models_agree_on_operands_of_every_size(sm, dtype):
    device = Emulator(sm)
    for operands in of_every_size(dtype):
        np.testing.assert_array_equal(probes.mma(device, *operands), PUBLISHED[sm].mma(*operands))


@pytest.mark.parametrize(
    ("sm", "dtype", "bound"),
    [(80, "float32", 6), (80, "float16", 10), (90, "float32", 3), (90, "float16", 5)],
)
def test_the_error_bound_holds_and_is_nearly_reached(sm, dtype, bound):
    def errors(a, b, c):
        return (1 - probes.mma(Emulator(sm), a, b, c) / (a.astype(float) @ b + c)) / EPS

    size = np.dtype(dtype).itemsize
    assert PUBLISHED[sm].error_bound(size) == bound
    seen = np.array([errors(*operands) for operands in positive(dtype)])
    assert 0 <= seen.min() < seen.max() < bound

    # Each product is just short of a unit of alignment, but one in each block, which adds as many
    # whole units as the sum's last place can lose.
    unit, block = 2.0 ** -PUBLISHED[sm].fraction_bits, PUBLISHED[sm].block_bytes // size
    sizes = [EPS, *[unit] * (block - 1)] * (32 // size // block)
    products = [((1 - 2.0**-11) * 2.0**-12, x * 2.0**12) for x in sizes]
    assert bound - 1.01 < errors(*operands_of(1, products, dtype)).max() < bound


@pytest.mark.slow
@pytest.mark.parametrize("k", [1, 16, 64, 4096])
def test_products_of_one_sign_keep_their_gate_on_ampere(k):
    """The rest of the suite runs as Hopper, which cuts less."""
    a, b = (np.random.default_rng(0).random(shape, "float32") for shape in ((40, k), (k, 40)))
    assert gates.gemm(a, b, product(Emulator(80), a, b, "medium")) <= 1


def sums_pass(device):
    sums = [probe for probe in probes.PROBES if "sums as this architecture" in probe.name]
    return [probe.passes(device) for probe in sums]


@pytest.mark.parametrize(("sm", "own", "other"), [(86, AMPERE, HOPPER), (100, HOPPER, AMPERE)])
def test_the_probes_hold_a_card_to_its_own_architecture(monkeypatch, sm, own, other):
    for core in own, other, own._replace(fraction_bits=26), own._replace(block_bytes=8):
        monkeypatch.setattr(probes, "mma", lambda _, *operands, core=core: core.mma(*operands))
        assert sums_pass(Emulator(sm)) == [core == own] * 2


@pytest.mark.parametrize(("bits", "passes"), [(24, True), (30, True), (18, False)])
def test_an_unknown_card_is_held_to_the_bound_alone(monkeypatch, bits, passes):
    core = AMPERE._replace(fraction_bits=bits)
    monkeypatch.setattr(probes, "mma", lambda _, *operands: core.mma(*operands))
    assert sums_pass(Emulator(130)) == [passes] * 2
