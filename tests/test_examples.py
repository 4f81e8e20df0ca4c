"""The examples run, and agree with SciPy."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from cholsolve.measure.errors import wide
from cholsolve.measure.inputs import adjoint
from tests import ROOT

FOLDER = ROOT / "examples"
SOME = [0, 1, 11, -1]


@pytest.fixture
def run(monkeypatch, tmp_path, standin):
    """Run an example, and return its arrays on the host and its numbers."""
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)

    def run(name):
        source, names = (FOLDER / f"{name}.py").read_text(), {}
        if standin:  # The CuPy branches, at the emulator's sizes.
            source, count = re.subn(r"\bif on_gpu else\b", "if False else", source)
            assert count == 1
        exec(source, names)
        on_host = {k: v.get() for k, v in names.items() if "cupy.ndarray" in str(type(v))}
        return SimpleNamespace(**names | on_host)

    return run


def test_gaussian_process(run, tmp_path):
    e = run("gaussian_process")
    inverse, logdet = scipy.linalg.inv(e.covariance), np.linalg.slogdet(e.covariance)[1]
    weights = inverse @ e.y
    assert_allclose(e.log_likelihood, -0.5 * (e.y @ weights + logdet + e.n * np.log(2 * np.pi)))
    assert_allclose(e.slope, 0.5 * (weights @ weights - np.trace(inverse)), rtol=1e-6)
    assert_allclose(e.mean, weights @ e.cross, atol=1e-7)
    assert_allclose(e.deviation**2, 1 - (e.cross * (inverse @ e.cross)).sum(axis=0), atol=1e-7)
    assert e.jitter == 0
    low, high = (np.interp(e.x, e.band[0], edge) for edge in e.band[1:])
    assert 0.9 < ((low < e.y) & (e.y < high)).mean() < 0.99
    assert (tmp_path / "gaussian_process.png").read_bytes().startswith(b"\x89PNG")


def test_kalman(run):
    e = run("kalman")
    assert np.flatnonzero(e.status).tolist() == [7]
    for track in SOME:
        p, x = wide(e.covariance[track]), e.state[track]
        gain = scipy.linalg.solve(p[:3, :3] + e.noise, p[:3], assume_a="pos").T
        assert_allclose(e.new_state[track], x + gain @ (e.measurement[track] - x[:3]), atol=1e-4)
        assert_allclose(e.new_covariance[track], p - gain @ p[:3], atol=1e-4)


def test_mmse(run):
    e = run("mmse")
    assert e.estimate.dtype == np.complex64
    for frequency in SOME:
        h, y = wide(e.channel[frequency, 0]), e.received[frequency, ..., 0].T
        expected = scipy.linalg.solve(adjoint(h) @ h + e.noise * np.eye(4), adjoint(h) @ y)
        assert_allclose(e.estimate[frequency, ..., 0].T, expected, atol=1e-5)


def test_als(run):
    e = run("als")
    for user in SOME:
        seen = wide(e.seen[user])
        expected = scipy.linalg.solve(seen.T @ seen + 0.1 * np.eye(16), seen.T @ e.ratings[user])
        assert_allclose(e.tastes[user], expected, atol=1e-3)


def test_gptq(run):
    e = run("gptq")
    # The trailing corner of U depends on that corner of H alone.
    activations = wide(e.activations)
    corner = activations[:, -160:].T @ activations[:, -160:] / e.n
    corner += 0.01 * (activations**2).sum() / e.n**2 * np.eye(160)
    assert_allclose(
        e.upper[-160:, -160:], scipy.linalg.cholesky(scipy.linalg.inv(corner)), atol=1e-5
    )


def test_cupy_drop_in(gpu, run):
    from cholsolve.cupy import disable

    try:
        e = run("cupy_drop_in")
    finally:
        disable()
    assert_allclose(e.found_centres, e.centres[:, 0], atol=1e-6)
    assert_allclose(e.found_lengths[:, ::-1], np.sort(e.lengths[:, 0]), atol=1e-6)
    assert (e.seen.taken, e.seen.left) == (dict.fromkeys(["qr", "svd", "lu", "eigh"], 1), {})


def test_kabsch(run):
    e = run("kabsch")
    for at in SOME:
        expected = Rotation.align_vectors(wide(e.q[at]), wide(e.p[at]))[0].as_matrix().T
        assert_allclose(e.rotation[at], expected, atol=1e-5)
    assert_allclose(e.rotation, e.turn, atol=0.05)
