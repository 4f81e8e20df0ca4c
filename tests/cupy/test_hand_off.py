"""The eigensolvers' hand-off on a card, and with the host's LAPACK in place of cuSOLVER."""

import ctypes
import weakref

import numpy as np
import pytest

import cholsolve
from bench.host_library import host_function
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.vendor.in_chunks import in_chunks
from cholsolve.vendor.prototypes import PROTOTYPES
from tests.support import families, spectra


@pytest.fixture(autouse=True)
def every_order_is_handed_off(hand_off_above):
    hand_off_above(1, "eig", "eigh")


@pytest.fixture
def calls(cupy, driver, monkeypatch):
    """The name and batch of each routine that is run. It fails the matrices that start with 7,
    and refuses a workspace that is not zeroed. XsyevBatched asks for `calls.greed` times A."""
    from cupy_backends.cuda.libs import cusolver

    def on_host(name):
        def call(handle, *arguments):
            assert all(type(x) is int for x in arguments)
            assert name not in PROTOTYPES or len(PROTOTYPES[name]) == len(arguments)
            if name == "XsyevBatched_bufferSize":
                host_function(name)(*arguments)
                ctypes.c_size_t.from_address(arguments[-3]).value = needed(arguments)
                return None
            if name == "xgeev_bufferSize":
                return host_function(name)(*arguments)
            batched = name == "XsyevBatched"
            *head, work, size, on_host, host_size, info = arguments[: -1 if batched else None]
            assert size >= (needed(arguments) if batched else 16)
            assert not any(ctypes.string_at(work, size))
            ctypes.memset(work, 0xFF, size)
            batch = arguments[-1] if batched else 1
            for at in range(batch):
                if ctypes.c_double.from_address(head[5] + at * 8 * head[3] ** 2).value == 7:
                    ctypes.c_int.from_address(info + 4 * at).value = 1
            calls.append((name, batch))
            return host_function(name)(
                *head, work, 16, on_host, host_size, info, *[batch] * batched
            )

        return call

    def needed(arguments):
        n, itemsize = arguments[3], {1: 8, 5: 16}[arguments[4]]
        return int(calls.greed * arguments[-1] * n * n * itemsize)

    calls = type("Calls", (list,), {"greed": 4.7})()
    monkeypatch.setattr(cupy.cuda.device, "get_cusolver_handle", lambda: 0)
    monkeypatch.setattr("cholsolve.vendor.cusolver.through_ctypes", lambda _, *f: on_host(*f))
    for name in "setStream", "createParams", "destroyParams":
        monkeypatch.setattr(cusolver, name, lambda *_: 0)
    for name in "xgeev", "xgeev_bufferSize":
        monkeypatch.setattr(cusolver, name, on_host(name))
    return calls


def check(cupy, place, dtype):
    a = spectra.hermitian(5, dtype, [spectra.indefinite, spectra.zero, spectra.wilkinson])
    general = spectra.unsymmetric(5, dtype, [spectra.dense, spectra.zero, spectra.wilkinson])
    assert np.linalg.eigvals(general[0]).imag.any()
    a[1, 0, 0] = general[1, 0, 0] = np.nan
    stored = families.only_triangle(a, upper=True)
    for name, gate, whole, arguments in (
        ("eigh", gates.eigh, a, (place(stored), "U")),
        ("eig", gates.eig, general, (place(general),)),
    ):
        found = getattr(cholsolve, name)(*arguments, check=False)
        assert all(type(x) is type(arguments[0]) for x in found)
        w, v = map(cupy.asnumpy, found)
        assert gate(whole[::2], w[::2], v[::2]) <= 1
        assert np.isnan(w[1]).all()
        assert np.isnan(v[1]).all()
    assert gates.eigvalsh(a[0], cupy.asnumpy(cholsolve.eigvalsh(place(a[0])))) <= 1


def test_the_hand_off_to_cusolver(cupy, dtype):
    check(cupy, cupy.asarray, dtype)


def test_a_chunk_is_one_call_and_eig_loops(cupy, calls):
    check(cupy, cupy.asarray, "complex128")
    assert calls == [("XsyevBatched", 3), *[("xgeev", 1)] * 3, ("XsyevBatched", 1)]
    check(cupy, np.asarray, "float64")


def test_cupys_enable_does_not_see_a_hand_off(cupy, calls, hand_off_above):
    from cholsolve.cupy import enable

    hand_off_above(1, "svd")
    with enable() as seen:
        check(cupy, cupy.asarray, "float64")
        calls.clear()
        np.testing.assert_allclose(
            cholsolve.svdvals(cupy.asarray([[0.0, 2], [3, 0]])).get(), [3, 2]
        )
    assert calls
    assert (seen.taken, seen.left) == ({}, {})


def test_a_failure_before_the_last_matrix_is_seen(cupy, calls):
    a = cupy.asarray([np.diag([7.0, 1]), np.diag([2.0, 1])])
    w = cholsolve.eigvals(a, check=False).get()
    assert np.isnan(w[0]).all()
    assert w[1].tolist() == [2, 1]


def test_an_svd_hands_off_only_its_eigenproblem(cupy, calls, hand_off_above):
    hand_off_above(1, "jacobi")
    a, b = normal(np, (2, 5, 4), "complex128"), normal(np, (5, 2), "complex128")
    a[1, 0, 0] = np.nan
    u, s, vh = (x.get() for x in cholsolve.svd(cupy.asarray(a), check=False))
    assert gates.svd(a[0], u[0], s[0], vh[0]) <= 1
    assert np.isnan(u[1]).all()
    x = cholsolve.lstsq(cupy.asarray(a[0]), cupy.asarray(b)).x.get()
    assert gates.lstsq(a[0], b, x, 4, 1e-8) <= 1
    assert calls == [("XsyevBatched", 2), ("XsyevBatched", 1)]


@pytest.fixture
def shrunk(monkeypatch):
    """Every limit is a 2048th of itself. Returns what 1 GiB has become."""
    from cholsolve.vendor import cusolver

    def smaller(*arguments):
        return in_chunks(*arguments[:-1], arguments[-1] >> 11)

    for module in "hand_off", "eigensolvers":
        monkeypatch.setattr(f"cholsolve.vendor.{module}.in_chunks", smaller)
    monkeypatch.setattr(cusolver, "WORKSPACE_BYTES", cusolver.WORKSPACE_BYTES >> 11)
    return 2**19


def peak_of(cupy, work, limit=2**40):
    """The result, and the most bytes that were allocated at once."""
    pool, peak = cupy.cuda.MemoryPool(), 0

    def allocate(size):
        nonlocal peak
        if pool.used_bytes() + size > limit:
            raise cupy.cuda.memory.OutOfMemoryError(size, pool.used_bytes(), limit)
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        return work(), peak


def hermitian(count, dtype="complex128"):
    a = normal(np, (count, 16, 16), dtype)
    return a + adjoint(a)


@pytest.mark.parametrize(
    ("name", "where", "greed"),
    [
        *((name, "card", 4.7) for name in ("eigh", "pencil", "eig")),
        ("eigh", "card", 40),
        ("eigh", "host", 4.7),
    ],
)
def test_the_temporaries_are_bounded_whatever_the_batch(cupy, calls, shrunk, name, where, greed):
    calls.greed, place = greed, cupy.asarray if where == "card" else np.asarray
    a = normal(np, (100, 16, 16), "float64") if name == "eig" else hermitian(70)
    stored, b = place(a), place(4 * np.eye(16, dtype=a.dtype))
    function = {
        "eigh": lambda x: cholsolve.eigh(x, "U"),
        "pencil": lambda x: cholsolve.eigh(x, b=b),
        "eig": cholsolve.eig,
    }[name]
    one = peak_of(cupy, lambda: function(stored[:1]))[1]
    found, peak = peak_of(cupy, lambda: function(stored))
    assert peak - sum(x.nbytes for x in found) * (where == "card") <= one + shrunk
    w, v = map(cupy.asnumpy, found)
    np.testing.assert_allclose(a @ v, v * w[:, None] * (4 if name == "pencil" else 1), atol=1e-12)
    if (name, greed) == ("eigh", 4.7):
        assert [batch for _, batch in calls[1:]] == [16, 16, 16, 16, 6]


def test_the_temporaries_of_a_matrix_function_are_bounded_too(cupy, calls, shrunk):
    stored = cupy.asarray(a := hermitian(70))
    one = peak_of(cupy, lambda: cholsolve.powmh(stored[:1], 2))[1]
    square, peak = peak_of(cupy, lambda: cholsolve.powmh(stored, 2))
    assert peak - square.nbytes <= one + shrunk
    np.testing.assert_allclose(square.get(), a @ a, atol=1e-11)


def test_a_failure_in_a_later_call_of_a_chunk_is_its_matrixs(cupy, calls, shrunk):
    calls.greed, a = 50, np.arange(1.0, 9)[:, None, None] * np.eye(16)
    w = cholsolve.eigvalsh(cupy.asarray(a), check=False).get()
    assert calls[:2] == [("XsyevBatched", 4)] * 2
    assert np.array_equal(w[:, 0], [1, 2, 3, 4, 5, 6, np.nan, 8], equal_nan=True)


def test_a_chunk_is_halved_until_it_fits(cupy, calls):
    stored = cupy.asarray(a := hermitian(16))
    (w, v), _ = peak_of(cupy, lambda: cholsolve.eigh(stored), limit=3 * a.nbytes)
    assert [batch for _, batch in calls] == [4] * 4
    assert gates.eigh(a, w.get(), v.get()) <= 1
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        peak_of(cupy, lambda: cholsolve.eigh(stored), limit=1.2 * a.nbytes)


def test_a_chunk_is_halved_when_pytorch_has_no_memory(calls, monkeypatch):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from cholsolve.torch import eigh

    a, empty, blocks = hermitian(16), torch.Tensor.new_empty, weakref.WeakSet()

    def limited(like, size, **options):
        if size + sum(block.nbytes for block in blocks) > limit:
            raise torch.OutOfMemoryError("CUDA out of memory")
        blocks.add(block := empty(like, size, **options))
        return block

    monkeypatch.setattr(torch.Tensor, "new_empty", limited)
    limit = 3 * a.nbytes
    assert gates.eigh(a, *(x.numpy() for x in eigh(torch.tensor(a)))) <= 1
    assert [batch for _, batch in calls] == [4] * 4
    limit = 1.2 * a.nbytes
    with pytest.raises(torch.OutOfMemoryError):
        eigh(torch.tensor(a))


def test_the_hand_off_to_cusolver_needs_about_1_gib(cupy):
    a = cupy.broadcast_to(cupy.diag(cupy.arange(513, dtype="float32")), (400, 513, 513))
    one = peak_of(cupy, lambda: cholsolve.eigvalsh(a[0]))[1]
    w, peak = peak_of(cupy, lambda: cholsolve.eigvalsh(a))
    assert peak <= one + 2**30
    np.testing.assert_allclose(w.get() - np.arange(513), 0, atol=1e-3)
