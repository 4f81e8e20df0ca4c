"""PyTorch's own sample inputs for its operators, with and without `cholsolve.torch.enable`."""

import functools
import itertools

import pytest

from tests.support.drop_in import (
    ABSENT,
    OLDER_SPELLINGS,
    assert_near,
    assert_same,
    both,
    determined,
    gradients,
    listed,
)
from tests.support.tensors import DEVICE, torch

pytestmark = [pytest.mark.slow, OLDER_SPELLINGS]

NAMES = [
    *("cholesky", "cholesky_solve", "cholesky_inverse", "triangular_solve", "lu", "lu_solve"),
    *("logdet", "qr", "geqrf", "svd", "pinverse"),
    *(
        f"linalg.{name}"
        for name in (
            *("cholesky", "cholesky_ex", "solve_triangular", "solve", "solve_ex", "inv", "inv_ex"),
            *("lu", "lu_factor", "lu_factor_ex", "lu_solve", "det", "slogdet", "qr"),
            *("householder_product", "eigh", "eigvalsh", "eig", "eigvals", "svd", "svdvals"),
            *("pinv", "pinv.singular", "pinv.hermitian", "matrix_rank", "matrix_rank.hermitian"),
            *("lstsq", "lstsq.grad_oriented"),
            *("polar", "matrix_sqrth") * ("linalg_polar" not in ABSENT),
        )
    ),
]
LU = ("lu", "linalg.lu", "linalg.lu_factor", "linalg.lu_factor_ex")


@functools.cache
def operators():
    """Not at collection: the import takes seconds, and freezes the flags of `torch.backends`."""
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name: info for info in op_db}


def is_ours(name, sample):
    tensors = [x for x in (sample.input, *sample.args) if isinstance(x, torch.Tensor)]
    if name in LU:
        pivot = sample.kwargs.get("pivot", sample.args[0] if sample.args else True)
        if not pivot or sample.input.shape[-2] != sample.input.shape[-1]:
            return False
    return all(x.numel() for x in tensors)


def compare(name, info, sample, tolerance, make_out):
    inputs = [x for x in (sample.input, *sample.args) if getattr(x, "requires_grad", False)]

    def call(**out):
        return info(sample.input, *sample.args, **sample.kwargs, **out)

    def with_gradients():
        result = call()
        return result, gradients(determined(name, result), inputs) if inputs else ()

    @torch.no_grad()
    def with_out():
        out = tuple(map(make_out, listed(expected[0])))
        call(out=out if len(out) > 1 else out[0])
        return out

    found, expected, plans = both(with_gradients)
    assert_same(name, found[0], expected[0], tolerance)
    assert_near(found[1], expected[1])
    if is_ours(name, sample):
        assert plans > 0
    if info.supports_out and make_out:
        *outs, out_plans = both(with_out)
        assert_same(name, *outs, tolerance)
        # `solve` factors A even when there is no right-hand side.
        assert (out_plans > 0) == is_ours(name, sample) or (
            name in ("linalg.solve", "linalg.solve_ex") and out_plans == 1
        )
    return plans


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ABSENT])
def test_samples(name, dtype, monkeypatch):
    """In double precision every sample, with its gradients. In single precision every fifth.

    Two in five also run with `out`.
    """
    monkeypatch.setenv("CHOLSOLVE_EMULATOR_CHECK", "0")
    info, dtype = operators()[name], getattr(torch, str(dtype))
    double = dtype.to_real() == torch.float64
    torch.manual_seed(0)
    samples = [*info.sample_inputs(DEVICE, dtype, requires_grad=double and info.supports_autograd)]
    if not double:
        samples = [sample for sample in samples if is_ours(name, sample)][::5]
    outs = itertools.cycle(
        [lambda x: x.new_empty(0), None, lambda x: x.new_zeros(x.shape), None, None]
    )
    tolerance = 1000 * torch.finfo(dtype).eps
    assert sum(compare(name, info, sample, tolerance, next(outs)) for sample in samples) > 0
