"""The optional array `b` of eigh and eigvalsh, through autograd, vmap and tracing."""

import numpy as np
import pytest

import cholsolve
from cholsolve.measure.inputs import normal, positive_definite
from tests.support.tensors import tensor, torch

ct = cholsolve.torch


def pencil(dtype):
    arrays = normal(np, (2, 3, 3), dtype), positive_definite(np, 1, 3, dtype)[0]
    return [tensor(x, requires_grad=True) for x in arrays]


def smooth(a, b):
    a, b = a + a.mH, b + b.mH
    w, v = ct.eigh(a, "U", b=b)
    return w, v * v[..., :1, :].conj(), ct.eigvalsh(a, b=b)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_first_and_second_derivatives(dtype):
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(smooth, pencil(dtype), fast_mode=True, rtol=1e-5)
    assert torch.autograd.gradgradcheck(smooth, pencil(dtype), fast_mode=True, rtol=1e-5)


def test_vmap_and_tracing():
    a, b = pencil("float64")
    expected = smooth(a, b)
    torch.testing.assert_close(torch.vmap(smooth, (0, None))(a, b), expected)
    traced = torch.compile(smooth, backend="eager", fullgraph=True)
    torch.testing.assert_close(traced(a, b), expected)
    torch.compiler.reset()


def test_a_b_that_is_not_definite():
    a, b = pencil("float64")
    with pytest.raises(torch.linalg.LinAlgError, match="a b that is not positive") as caught:
        ct.eigh(a, b=-b)
    assert isinstance(caught.value, cholsolve.NotPositiveDefiniteError)
