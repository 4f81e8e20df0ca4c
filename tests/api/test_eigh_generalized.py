"""eigh and eigvalsh with b, against LAPACK's sygvd. Layouts and capture are contract tests."""

import pickle

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve import LinAlgError, NotPositiveDefiniteError
from cholsolve.algorithms import chunks
from cholsolve.algorithms.eigh_generalized import eigh_generalized
from cholsolve.measure import gates
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table
from tests.support import families, spectra
from tests.support.devices import get, put, using
from tests.support.paths import forcing, scratch_bytes

KINDS = spectra.indefinite, spectra.repeated, spectra.graded, spectra.ones, spectra.zero


@pytest.fixture(params=["kernels", "hand-off"])
def path(request, device, standin, hand_off_above):
    if request.param == "hand-off":
        if standin:
            pytest.skip("the stand-in has no cuSOLVER")
        hand_off_above(1, "eigh")


def pencils(n, dtype):
    """B is easy, of condition 1 / sqrt(eps), scaled by rows, huge and tiny."""
    easy, info = families.easy((), n, dtype), np.finfo(dtype)
    spread, big = np.geomspace(1, float(info.eps) ** 0.5, n), float(info.max) ** 0.25
    q = spectra.unitary(n, dtype, 1)
    hard = q * spread @ q.conj().T
    b = np.stack([easy, hard, easy * np.outer(spread, spread), easy * big, easy / big]).astype(
        dtype
    )
    return spectra.hermitian(n, dtype, KINDS)[:, None], (b + b.conj().swapaxes(1, 2)) / 2


def check(device, a, b, uplo):
    first, second = (put(device, families.only_triangle(x, uplo == "U")) for x in (a, b))
    w, v = map(get, cholsolve.eigh(first, uplo, b=second))
    assert gates.eigh_generalized(*np.broadcast_arrays(a, b), w, v) <= 1
    error = abs(get(cholsolve.eigvalsh(first, uplo, b=second)) - w).max(axis=-1)
    assert (error <= 30 * np.finfo(w.dtype).eps * abs(w).max(axis=-1)).all()


@pytest.mark.parametrize(("n", "uplo"), [(1, "L"), (3, "U"), (3, "L"), (13, "U")])
def test_families(device, dtype, n, uplo):
    check(device, *pencils(n, dtype), uplo)


@pytest.mark.parametrize(("dtype", "uplo"), [("float32", "L"), ("complex128", "U")])
def test_past_a_warp(device, dtype, uplo):
    a, b = pencils(35, dtype)
    check(device, a[0], b[:3], uplo)


@pytest.mark.parametrize("uplo", "LU")
def test_either_triangle_on_each_path(device, path, uplo):
    a, b = pencils(3, "complex128")
    check(device, a, b, uplo)
    w, v = cholsolve.eigh(a[0, 0], uplo, b=b[0].real.astype("float32"))
    assert gates.eigh_generalized(a[0, 0], b[0].real.astype("float32"), w, v) <= 1


def test_the_gate_can_fail():
    a, b = (x.reshape(-1, 3, 3)[0] for x in pencils(3, "float64"))
    w, v = scipy.linalg.eigh(a, b)
    assert gates.eigh_generalized(a, b, w, v) <= 1
    for wrong in (w * (1 + 1e-13), v), (w, v * (1 + 1e-13)), (w[::-1], v[:, ::-1]):
        assert gates.eigh_generalized(a, b, *wrong) > 1


@pytest.mark.parametrize("name", ["eigh", "eigvalsh"])
def test_each_failure_is_blamed_on_its_matrix(device, path, name):
    a, b = np.tile(np.diag([2.0, 4, 6]), (5, 1, 1)), np.tile(2 * np.eye(3), (5, 1, 1))
    a[1, 2, 0], b[2, 1, 1], b[3, 2, 2] = np.nan, -1, np.inf
    function, first, second = getattr(cholsolve, name), put(device, a), put(device, b)
    with pytest.raises(NotPositiveDefiniteError, match=r"index 2 .* a b that .*pivot 2") as caught:
        function(first, b=second)
    assert pickle.loads(pickle.dumps(caught.value)).info.tolist() == [0, -1, 2, 3, 0]
    with pytest.raises(LinAlgError, match="index 1 holds NaN") as caught:
        function(a, b=b[0])
    assert type(caught.value) is LinAlgError

    found = function(first, b=second, check=False)
    found = [*map(get, found if name == "eigh" else [found])]
    np.testing.assert_allclose(found[0][::4], [[1, 2, 3]] * 2, rtol=1e-15)
    assert all(np.isnan(x[1:4]).all() for x in found)


def test_a_hand_off_is_refused_before_anything_is_captured(device, ranges, hand_off_above):
    hand_off_above(8, "eigh")
    large = put(device, np.eye(9))
    with using(device, stream := device.new_stream()):
        stream.begin_capture()
        with pytest.raises(ValueError, match="order 9 is handed to CuPy"):
            cholsolve.eigh(large, b=large, check=False)
        stream.end_capture()
    assert not any(name.endswith("factor") for name in ranges)


def test_every_chunk_has_its_own_b(device, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK", 2)
    k = np.arange(1.0, 6)[:, None]
    with forcing(device, "float64"):
        w = cholsolve.eigvalsh([[2, 1], [1, 2]], b=k[..., None] * np.eye(2))
    np.testing.assert_allclose(w, [1, 3] / k, rtol=1e-15)


def plan_for(n, batch_of_b):
    plan, dtype, batch = Plan(4, 132), np.dtype("float32"), (chunks.CHUNK + 1,)
    a, v = (dense(slot, dtype, (*batch, n, n)) for slot in (0, 1))
    w, b = dense(2, dtype, (*batch, n, 1)), dense(3, dtype, (*batch_of_b, n, n)).broadcast(batch)
    eigh_generalized(plan, default_table(90), dtype, w, v, a, b, None, False)
    return plan


def test_a_shared_b_is_factored_once_for_each_chunk():
    launches = [step for step in plan_for(3, ()).steps if isinstance(step, Launch)]
    assert [step.grid.matrices for step in launches if "potrf" in step.kernel.name] == [1, 1]


@pytest.mark.parametrize("n", [3, 65])
def test_scratch_is_at_most_four_times_a_chunk_of_one_input(n):
    scratch = sum(scratch_bytes(plan_for(n, (chunks.CHUNK + 1,))).values())
    assert scratch <= 4 * chunks.CHUNK * n * n * 4
