"""A register holds garbage until it is written."""

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.decoder import decode
from cholsolve.emulator.device import Emulator
from cholsolve.runtime.compiler import Kernel
from tests.support.devices import get, launch, put

pytestmark = pytest.mark.emulator


def registers(setters, seed=0):
    device = Emulator(seed=seed)
    arrays = [device.empty((192,), np.dtype(dtype)) for dtype in ("float32", "float64")]
    launch(device, Kernel("unset"), 3, *arrays, np.int32(setters))
    return [get(array) for array in arrays]


@pytest.mark.parametrize("setters", [0, 7, 64])  # With 64, a block follows one that set them all.
def test_unset_registers_are_nan_or_huge(kernel_folder, setters):
    for values in registers(setters):
        assert (values[:setters] == 1).all()
        unset = values[setters:]
        finite = unset[~np.isnan(unset)]
        assert 0 < finite.size < unset.size / 2
        assert finite.min() < 0 < finite.max()
        assert (np.abs(finite) > np.finfo(values.dtype).max / 2).all()
        odd = unset.view(f"u{values.itemsize}") % 2  # What a predicate would hold.
        assert 0.3 < odd.mean() < 0.7


def test_the_seed_decides_the_garbage(kernel_folder):
    first, again, other = (registers(0, seed)[0].view("u4") for seed in (0, 0, 2))
    assert np.array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize(
    ("body", "unset"),
    [
        ("mov.u32 %r1, 1; add.u32 %r2, %r1, %r1", 0),
        ("add.u32 %r1, %r1, 1", 1),
        ("mov.u32 %r1, 1; st.shared.u32 [%r1], %r2", 1),
        ("st.shared.u32 [%r1], 0", 1),
        ("mov.u32 %r1, 1; mov.u32 %r2, %r1; mov.u32 %r3, %r4", 1),
        ("@%p1 ret", 1),
        ("setp.eq.u32 %p1, 0, 1; @%p1 mov.u32 %r1, 1; mov.u32 %r2, %r1", 1),
        ("setp.eq.u32 %p1, 0, 1; @%p1 bra A; mov.u32 %r1, 1; A:; mov.u32 %r2, %r1", 1),
        ("ld.shared.v2.u32 {%r1, %r2}, [0]; add.u32 %r3, %r1, %r2", 0),
        ("shfl.sync.idx.b32 %r1|%p1, %r2, 0, 31, -1; @%p1 mov.u32 %r3, %r1", 1),
        ("bra B; A:; mov.u32 %r2, %r1; ret; B:; mov.u32 %r1, 1; bra A", 0),
        ("bra C; A:; mov.u32 %r2, %r1; ret; B:; bra A; C:; bra B", 1),
    ],
)
def test_every_path_to_a_read_is_followed(body, unset):
    lines = ".reg .b32 %r<5>", ".reg .pred %p<2>", *body.split("; "), "ret"
    ptx = ".entry kernel()\n{\n" + ";\n".join(lines) + ";\n}"
    assert len(decode(ptx).unset) == unset


@pytest.mark.slow
def test_a_real_kernel_that_does_not_zero_its_sums_goes_wrong(kernel_folder):
    path = kernel_folder / "core/multiply.cuh"
    source, zeroed = path.read_text(), "float d[kN * kParts][4] = {};"
    assert zeroed in source
    path.write_text(source.replace(zeroed, "float d[kN * kParts][4];"))
    ones = put(Emulator(), np.ones((64, 64), "float32"))
    assert np.isnan(get(cholsolve.gemm(ones, ones))).any()
