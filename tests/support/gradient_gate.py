"""The gradient gate: ours in single precision against `torch.linalg` in single and in double.

A `call` is given `torch.linalg` or `cholsolve.torch` and a batch of matrices. The loss is a fixed
random combination of the entries of its result.
"""

import numpy as np

from cholsolve.measure.inputs import adjoint, normal
from tests.support.tensors import cholsolve, tensor, torch

EPS = np.finfo("float32").eps


def unitary(count, n, dtype, seed=0):
    return np.linalg.qr(normal(np, (count, n, n), dtype, seed))[0]


def with_eigenvalues(values, dtype="float64", count=16):
    q = unitary(count, len(values), dtype)
    return q * values @ adjoint(q)


def with_singular_values(values, shape, dtype="float64", count=16):
    left, right = (
        unitary(count, n, dtype, seed)[..., : len(values)] for seed, n in enumerate(shape)
    )
    return left * values @ adjoint(right)


def single(a):
    return a.astype("complex64" if a.dtype.kind == "c" else "float32")


def gradient(call, a, linalg=cholsolve.torch):
    a = tensor(a, requires_grad=True)
    result = call(linalg, a)
    weights = normal(np, tuple(result.shape), "complex128" if result.is_complex() else "float64", 7)
    return torch.autograd.grad((result * tensor(weights)).real.sum(), a)[0].numpy(force=True)


def relative_errors(found, true):
    return np.linalg.norm(found - true, axis=(-2, -1)) / np.linalg.norm(true, axis=(-2, -1))


def assert_gate(call, a):
    """On a batch that PyTorch gets to 1%. Either library may be lucky with one matrix, so the worst
    errors are compared."""
    a = single(a)
    true = gradient(call, a.astype(np.result_type(a, "float64")), torch.linalg)
    theirs = relative_errors(gradient(call, a, torch.linalg), true)
    good = theirs < 0.01
    assert good.mean() >= 0.75, "the input does not test the gate"
    ours = relative_errors(gradient(call, a), true)
    assert ours[good].max() <= max(10 * theirs[good].max(), 100 * EPS)


def assert_rates(call, a, true=None, reliable=True):
    """On a family of 1,000 matrices or more. No finite gradient is over 10% wrong where PyTorch's
    is within 1%, but for 1 matrix in 1,000. And 99 in 100 are within 1% if PyTorch's are, or if the
    family is said to be `reliable`. `true` gives the gradients where PyTorch cannot."""
    a = single(a)
    double = a.astype(np.result_type(a, "float64"))
    true = gradient(call, double, torch.linalg) if true is None else true(double)
    theirs, ours = (
        relative_errors(gradient(call, a, linalg), true)
        for linalg in (torch.linalg, cholsolve.torch)
    )
    assert len(a) >= 1000
    assert np.mean((ours > 0.1) & (theirs < 0.01)) <= 0.001
    if reliable or np.mean(theirs < 0.01) >= 0.99:
        assert np.mean(ours < 0.01) >= 0.99


def assert_nan(call, a):
    assert np.isnan(gradient(call, a)).all()
