"""Mail between resident blocks: the race checker accepts the protocol, and reports each breach."""

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.measure.inputs import normal
from cholsolve.runtime.compiler import Kernel, compile_kernel
from tests.support.devices import get, launch, put
from tests.support.lu_paths import lu_path
from tests.support.qr_paths import qr_path

pytestmark = [pytest.mark.emulator, pytest.mark.usefixtures("kernel_folder")]
BLOCKS, TURNS = 3, 5
WORDS = 2 * 4 * 2  # Two buffers, with one run of doubles each.
UNORDERED = "no release and acquire between"
RACE = "race: .* global memory (read|written) by"


def cleared(device):
    return device.upload(np.zeros(WORDS, "u8"))


def pass_mail(device, mail=None, rounds_before=0, turns=TURNS, dtype="float32"):
    result, plain = (device.upload(np.zeros(BLOCKS, kind)) for kind in (dtype, "i4"))
    numbers = map(np.int32, (BLOCKS, turns, rounds_before))
    kernel = Kernel("pass_mail", (dtype,))
    launch(device, kernel, BLOCKS, result, plain, mail or cleared(device), *numbers)
    return get(result)


def plant(folder, name, *changes):
    source = (folder / name).read_text()
    for text, replacement in changes:
        assert source.count(text) == 1
        source = source.replace(text, replacement)
    (folder / name).write_text(source)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(4))
def test_rounds_go_on_across_launches_in_any_order_of_blocks(seed, dtype):
    expected = np.roll(np.arange(BLOCKS, dtype=dtype) + 0.1, -TURNS)
    device = Emulator(check=True, seed=seed)
    mail = cleared(device)
    for rounds_before in 0, TURNS, 3 * TURNS + 1:
        assert np.array_equal(pass_mail(device, mail, rounds_before, dtype=dtype), expected)


STORE = 'asm volatile("st.relaxed.gpu.global.u64 [%0], %1;"'
LOAD = '"ld.relaxed.gpu.global.u64 %0, [%1]; // round %2"'
HALVES = "{\\n.reg .b32 low;\\n.reg .b32 high;\\n"
POST = "if (threadIdx.x == 63) posted.post(peers.own, held);"
# The file, the report, and then each text with its replacement.
FAULTS = {
    "plain store": (
        "core/ptx.cuh",
        RACE,
        (STORE, 'asm volatile("st.global.u64 [%0], %1;"'),
    ),
    "plain load": ("core/ptx.cuh", RACE, (LOAD, '"ld.global.u64 %0, [%1];"')),
    "round and value stored apart": (
        "core/ptx.cuh",
        "not posted in one store",
        (
            STORE,
            f'asm volatile("{HALVES}mov.b64 {{low, high}}, %1;\\n'
            "st.relaxed.gpu.global.u32 [%0], low;\\n"
            'st.relaxed.gpu.global.u32 [%0+4], high;\\n }"',
        ),
    ),
    "round and value loaded apart": (
        "core/ptx.cuh",
        RACE,
        (
            LOAD,
            f'"{HALVES}ld.relaxed.gpu.global.u32 high, [%1+4];\\n'
            'ld.relaxed.gpu.global.u32 low, [%1];\\nmov.b64 %0, {low, high};\\n }"',
        ),
    ),
    # PTX takes a vector for two accesses, in either order.
    "round and value as a vector": (
        "core/ptx.cuh",
        r"st\.relaxed\.gpu\.global\.v2\.u32 is not emulated",
        (
            STORE,
            f'asm volatile("{HALVES}mov.b64 {{low, high}}, %1;\\n'
            'st.relaxed.gpu.global.v2.u32 [%0], {low, high};\\n }"',
        ),
    ),
    "other data read on the strength of mail": (
        "pass_mail.cu",
        f"read of global memory written by another block, with {UNORDERED}",
        ("  T held =", "  if (threadIdx.x == 63) plain[peers.own] = 1;\n  T held ="),
        ("result[peers.own] = held;", "result[peers.own] = held * plain[0];"),
    ),
    "one buffer": (
        "core/resident.cuh",
        "too early",
        ("return rounds & 1;", "return 0;"),
    ),
    "a peer that is not heard from": (
        "pass_mail.cu",
        "too early",
        ("threadIdx.x < blocks", "threadIdx.x == (peers.own + 1) % blocks"),
    ),
    "no barrier between a poll and the next post": (
        "pass_mail.cu",
        "too early",
        ("__syncthreads(); // The round has been read.", ""),
        ("held = heard[(peers.own + 1) % blocks];", ""),
        ("__syncthreads(); // `heard` is free.", ""),
    ),
    "two blocks post to one word": (
        "pass_mail.cu",
        f"post to global memory written by another block, with {UNORDERED}|too early",
        (POST, POST + "\nif (threadIdx.x == 63) posted.post(3, held);"),
    ),
    "a word that is never posted": (
        "pass_mail.cu",
        "deadlock",
        ("threadIdx.x == 63", "threadIdx.x == 63 && (peers.own || turn < 3)"),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_breach_is_reported_in_any_order_of_blocks(kernel_folder, fault):
    name, report, *changes = FAULTS[fault]
    plant(kernel_folder, name, *changes)
    for seed in range(6):
        with pytest.raises(EmulatorError, match=report):
            pass_mail(Emulator(check=True, seed=seed))


def test_a_deadlock_is_reported_without_the_race_checker(kernel_folder):
    name, report, change = FAULTS["a word that is never posted"]
    plant(kernel_folder, name, change)
    with pytest.raises(EmulatorError, match=report):
        pass_mail(Emulator())


def test_a_word_that_is_not_waited_for_is_poison_even_if_it_was_posted(kernel_folder):
    plant(kernel_folder, "pass_mail.cu", ("receive(letter);", "letter.request();"))
    assert np.isnan(pass_mail(Emulator(check=True), turns=1)).all()


def test_one_word_of_a_pair_does_not_vouch_for_the_other(kernel_folder):
    plant(kernel_folder, "core/resident.cuh", ("bits |= ", "if (k == 0) bits |= "))
    assert np.isnan(pass_mail(Emulator(check=True), turns=1, dtype="float64")).all()


@pytest.mark.parametrize("seed", range(3))
def test_words_that_were_not_cleared(seed):
    device = Emulator(check=True, seed=seed)
    with pytest.raises(EmulatorError, match="uninitialised global memory"):
        pass_mail(device, device.empty((WORDS,), np.dtype("u8")))
    mail = cleared(device)
    pass_mail(device, mail)
    for rounds_before in 0, TURNS - 1:
        with pytest.raises(EmulatorError, match="not cleared"):
            pass_mail(device, device.upload(get(mail)), rounds_before)
    with pytest.raises(EmulatorError, match="not cleared"):
        pass_mail(device, mail)


def test_a_wait_for_mail_ends_in_a_trap():
    ptx = compile_kernel(Kernel("pass_mail", ("float32",)), 90).ptx.read_text()
    assert "trap;" in ptx
    assert "%globaltimer" in ptx


def factor(device, function):
    a = put(device, normal(np, (150, 150) if function == "eigvalsh" else (70, 70), "float32"))
    with lu_path(device, "float32", "resident"), qr_path(device, "float32", "resident"):
        getattr(cholsolve, function)(a)


REAL_FAULTS = {
    "lu_factor": (
        "lu/blocked_lu.cuh",
        UNORDERED,
        ("team.sync(); // The multipliers", "__syncthreads(); // The multipliers"),
    ),
    "geqrf": ("core/resident.cuh", "too early", ("return rounds & 1;", "return 0;")),
    "eigvalsh": (
        "eigh/sytrd_resident.cu",
        "too early",
        ("receive(sign_of_life, letters);", "receive(letters);"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("function", REAL_FAULTS)
def test_a_breach_in_a_real_kernel(kernel_folder, function):
    name, report, change = REAL_FAULTS[function]
    plant(kernel_folder, name, change)
    with pytest.raises(EmulatorError, match=report):
        factor(Emulator(check=True), function)
