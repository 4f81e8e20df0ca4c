"""A cp.async may read its source at any time until the wait, so a write before then is a race."""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.runtime.compiler import Kernel
from tests.support.devices import get, launch

pytestmark = [pytest.mark.emulator, pytest.mark.usefixtures("kernel_folder")]

# The enums of overwrite.cu.
WAITS = "before meeting", "after meeting", "after write", "never", "of zero fill"
WRITES = "word", "byte", "flag", "atomic"
WRITERS = {"the same thread": 5, "another lane": 6, "another warp": 40, "another block": 70}
IN_FLIGHT = r"write to global memory read by a cp\.async that has not been waited for"
VALUES = np.arange(1, 5, dtype="int32")


def overwrite(source, writer, wait, write="word"):
    device = source.device
    copied, flags = device.empty((64, 4), VALUES.dtype), device.upload(np.zeros(3, "uint32"))
    choices = map(np.int32, (WRITERS[writer], WRITES.index(write), WAITS.index(wait)))
    launch(device, Kernel("overwrite"), 2, source, copied, flags, *choices)
    return get(copied)


def sources():
    """The seeds change which warp and block go first."""
    return [Emulator(check=True, seed=seed).upload(VALUES) for seed in range(4)]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_before_the_wait_is_reported_where_it_stands(writer):
    for source in sources():
        report = rf"race: thread {WRITERS[writer] % 64}'s {IN_FLIGHT} .* overwrite\.cu:\d+"
        with pytest.raises(EmulatorError, match=report):
            overwrite(source, writer, "after write")


@pytest.mark.parametrize("write", WRITES[1:])
def test_so_is_every_other_kind_of_write(write):
    with pytest.raises(EmulatorError, match=IN_FLIGHT):
        overwrite(sources()[0], "another block", "after write", write)


@pytest.mark.parametrize("wait", ["after meeting", "never"])
@pytest.mark.parametrize("writer", [*WRITERS][1:])
def test_a_barrier_between_the_copy_and_its_wait_orders_nothing(writer, wait):
    for source in sources():
        with pytest.raises(EmulatorError, match=r"race: .* write to global memory read by"):
            overwrite(source, writer, wait)


@pytest.mark.parametrize(
    ("writer", "wait"),
    [*((writer, "before meeting") for writer in WRITERS), ("the same thread", "after meeting")],
)
def test_a_write_that_follows_the_wait_is_no_race(writer, wait):
    for source in sources():
        assert (overwrite(source, writer, wait) == VALUES).all()
        assert get(source).tolist() == [1, 2, 3, 0]


def test_a_zero_fill_reads_nothing():
    assert not overwrite(sources()[0], "another warp", "of zero fill")[5].any()


def test_a_launch_that_failed_leaves_no_copy_in_flight():
    source = sources()[0]
    with pytest.raises(EmulatorError, match=IN_FLIGHT):
        overwrite(source, "another warp", "after write")
    assert (overwrite(source, "another warp", "before meeting") == VALUES).all()
