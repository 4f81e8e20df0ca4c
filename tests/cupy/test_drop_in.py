"""The way from PyTorch's operators to CuPy, where the stand-in driver can look into it."""

import weakref

import pytest

from tests.support.drop_in import ASYNCHRONOUS, assert_same, enabled, operands
from tests.support.tensors import torch


@pytest.fixture(autouse=True)
def _as_on_a_gpu(driver, monkeypatch):
    monkeypatch.setattr("cholsolve.torch.replacements._on_cpu", lambda a: False)


@pytest.fixture
def blocks(driver, cupy, capture, monkeypatch):
    """The scratch from PyTorch, whose current stream becomes the one that is captured. As in
    the pool of a graph, the memory outlives the tensors."""
    from cholsolve.torch import gpu

    stream, empty, storages, blocks = cupy.cuda.get_current_stream(), torch.Tensor.new_empty, [], []

    def noted(*arguments, **options):
        block = empty(*arguments, **options)
        storages.append(block.untyped_storage())
        if block.dtype == torch.uint8:
            blocks.append(weakref.ref(block))
        return block

    monkeypatch.setattr(gpu.torch._C, "_cuda_getCurrentRawStream", lambda _: stream.ptr)
    monkeypatch.setattr(torch.Tensor, "new_empty", noted)
    return blocks


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_a_call_does_not_synchronize_and_leaves_no_scratch(blocks, capture, name):
    """The driver refuses to synchronize under capture."""
    with enabled() as plans:
        capture(lambda: ASYNCHRONOUS[name](*operands()))
    assert plans.call_count > 0
    assert all(block() is None for block in blocks)


def test_a_captured_call_with_scratch_is_replayed(blocks, capture):
    a = operands()[0]
    with enabled():
        found, replay = capture(lambda: torch.cholesky_inverse(a))
    assert [block() for block in blocks] == [None]
    a *= 2
    replay()
    assert_same("", found, torch.cholesky_inverse(a))


@pytest.mark.parametrize("function", [torch.linalg.eig, torch.linalg.svd])
def test_strides_that_differ_on_a_gpu_are_those_that_compiled_code_expects(function):
    a = operands()[1]
    with torch._subclasses.FakeTensorMode():
        traced = function(torch.empty(a.shape, dtype=a.dtype, device="cuda"))
    with enabled():
        strides = [x.stride() for x in function(a)]
    assert strides == [x.stride() for x in traced] != [x.stride() for x in function(a)]


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_on_a_gpu_lstsq_has_only_gels(shape):
    a, b = (x[:, : shape[0], : shape[1]] for x in operands())
    with enabled() as plans:
        found = torch.linalg.lstsq(a, b)
        torch.linalg.lstsq(a, b, driver="gelsd")
    assert plans.call_count == 1
    assert_same("", found, torch.linalg.lstsq(a, b, driver="gels"))
