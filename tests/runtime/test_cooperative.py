"""Kernels whose blocks must all be on the card at once."""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.runtime.compiler import Kernel, compile_kernel
from cholsolve.runtime.executor import LaunchError
from tests.support.devices import get, launch

pytestmark = pytest.mark.usefixtures("kernel_folder")
KERNEL, TURNS = Kernel("pass_around"), 5


def arguments(device, blocks):
    arrays = [device.upload(np.zeros(n, "i4")) for n in (blocks, 2 * blocks, 1 + blocks)]
    return [*arrays, np.int32(blocks), np.int32(TURNS)]


def pass_around(device, blocks):
    launch(device, KERNEL, blocks, *(given := arguments(device, blocks)))
    return get(given[0])


def test_a_grid_that_fills_the_card(device):
    blocks = device.resident_limit
    assert np.array_equal(pass_around(device, blocks), np.roll(np.arange(blocks), -TURNS))


def test_the_launcher_refuses_a_larger_one(device):
    with pytest.raises(LaunchError, match=f"resident blocks, and .* holds {device.resident_limit}"):
        pass_around(device, device.resident_limit + 1)


@pytest.mark.emulator
@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_of_blocks(seed):
    assert np.array_equal(pass_around(Emulator(check=True, seed=seed), 3), [2, 0, 1])


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("blocks", "cooperative", "report"),
    [(4, True, "cooperative grid of 4 blocks, and the card holds 3"), (2, False, "deadlock")],
)
def test_the_emulator_refuses_behind_the_launcher(blocks, cooperative, report):
    device = Emulator(resident_limit=3)
    function, given = device.load(compile_kernel(KERNEL, 90)), arguments(device, blocks)
    packed = [*(array.data.ptr for array in given[:3]), *given[3:]]
    with pytest.raises(EmulatorError, match=report):
        function.kernel((blocks,), (32,), packed, 0, device.current_stream(), cooperative)


@pytest.mark.emulator
def test_one_buffer_is_a_race(kernel_folder):
    header = kernel_folder / "core/resident.cuh"
    header.write_text(header.read_text().replace("return rounds & 1;", "return 0;"))
    with pytest.raises(EmulatorError, match="no release and acquire between"):
        pass_around(Emulator(check=True), 3)
