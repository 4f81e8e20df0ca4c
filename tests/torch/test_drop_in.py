"""`cholsolve.torch.enable`: plain PyTorch gives the same results, gradients and layouts."""

import re
import threading
import warnings

import pytest

import cholsolve
from tests import ROOT
from tests.support.drop_in import (
    ABSENT,
    ASYNCHRONOUS,
    CALLS,
    OLDER_SPELLINGS,
    WITHOUT_GRADIENT,
    assert_near,
    assert_same,
    both,
    counting,
    determined,
    enabled,
    gradients,
    listed,
    older,
    operands,
    pivots,
)
from tests.support.tensors import DEVICE, torch

from cholsolve.torch.replacements import REPLACEMENTS  # isort: skip

pytestmark = OLDER_SPELLINGS
linalg, enable, disable = torch.linalg, cholsolve.torch.enable, cholsolve.torch.disable
needs_a_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")


def runs_on_ours(device="cpu"):
    with counting() as plans:
        linalg.cholesky(operands()[0].to(device))
    return plans.call_count == 1


def test_it_nests_and_can_be_called_twice():
    assert not runs_on_ours()
    with warnings.catch_warnings(action="error"), enable():
        assert not runs_on_ours()
        assert runs_on_ours(DEVICE) == (DEVICE == "cuda")
        with enable(cpu=True):
            with enable(cpu=True), enable():
                assert runs_on_ours()
            assert runs_on_ours()
        assert not runs_on_ours()
    with pytest.raises(KeyError), enable(cpu=True):
        raise KeyError
    assert not runs_on_ours(DEVICE)


def test_disable_restores_every_kernel():
    def kernels():
        return [torch._C._dispatch_dump(f"aten::{n}") for n in REPLACEMENTS if n not in ABSENT]

    before = kernels()
    with enable(cpu=True):
        enable(cpu=True)
        assert all(map(str.__ne__, kernels(), before))
        disable()
        assert kernels() == before
        enable(cpu=True)
    assert runs_on_ours()
    disable()
    disable()
    assert kernels() == before


def test_the_manual_names_the_calls_that_a_graph_can_capture():
    rows = re.findall(r"after `enable\(\)` \|(.*)\|.*\|", (ROOT / "docs/pytorch.md").read_text())
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == set(ASYNCHRONOUS)


def test_an_operator_that_pytorch_has_removed_is_passed_over(monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, "symeig", None)
    with enable(cpu=True):
        assert runs_on_ours()


@pytest.mark.parametrize("name", CALLS)
def test_results(name):
    a, b = operands()
    found, expected, plans = both(lambda: CALLS[name](a, b))
    assert plans > 0
    assert_same(name, found, expected)
    assert all(map(torch.equal, (a, b), operands()))


@pytest.mark.parametrize(
    "call",
    [
        *(torch.inverse, torch.det, torch.slogdet, torch.logdet, torch.lu, *older("qr")),
        *(torch.pinverse, linalg.cond, lambda a: linalg.matrix_norm(a, "nuc")),
        lambda a: torch.svd(a, compute_uv=False),
        lambda a: linalg.pinv(a, hermitian=True),
        lambda a: torch.orgqr(a, a[:, 0]),
        lambda a: torch.lu_solve(a, a, pivots(a)),
        lambda a: linalg.tensorsolve(a[0], a[1, 0]),
        torch.inference_mode()(linalg.inv),
        lambda a: linalg.inv(torch.nn.Parameter(a)),
    ],
)
def test_other_spellings_and_kinds_of_tensor(call):
    found, expected, plans = both(lambda: call(operands()[0]))
    assert plans > 0
    assert_same("", found, expected)


def test_results_beyond_one_tile():
    generator = torch.Generator().manual_seed(0)
    b = torch.randn(70, 70, dtype=torch.float64, generator=generator).to(DEVICE)

    def work():
        factor = linalg.cholesky(b @ b.mT + 70 * torch.eye(70).to(b))
        return factor, torch.cholesky_solve(b, factor), *linalg.lu_factor_ex(b), *linalg.inv_ex(b)

    found, expected, plans = both(work)
    assert plans == 4
    assert_same("", found, expected)


@pytest.mark.parametrize("layout", ["empty", "contiguous", "strided", "conjugated"])
@pytest.mark.parametrize("name", CALLS)
def test_out(name, layout):
    a, b = operands()
    results = listed(CALLS[name](a, b))
    make = {
        "empty": lambda x: x.new_empty(0),
        "contiguous": lambda x: x.new_zeros(x.shape),
        "strided": lambda x: x.new_zeros(*x.shape, 2)[..., 1],
        # PyTorch allows that for the first result alone.
        "conjugated": lambda x: x.new_zeros(x.shape).conj() if x is results[0] else x.clone(),
    }[layout]

    def work():
        out = tuple(map(make, results))
        returned = CALLS[name](a, b, out=out if len(out) > 1 else out[0])
        assert all(x is y for x, y in zip(listed(returned), out, strict=True))
        return out

    with enabled() as plans:
        found = work()
    assert plans.call_count > 0
    assert_near(determined(name, found), determined(name, results))
    if layout == "empty":
        assert_same(name, found, work())


def test_the_calls_reach_every_replacement(monkeypatch):
    reached = set()

    def noting(name, replacement):
        def noted(*arguments, **options):
            results = replacement.function(*arguments, **options)
            reached.add(name)
            return results

        return replacement._replace(function=noted)

    for name, replacement in REPLACEMENTS.items():
        monkeypatch.setitem(REPLACEMENTS, name, noting(name, replacement))
    with enabled():
        for call in CALLS.values():
            out = tuple(x.new_empty(0) for x in listed(call(*operands())))
            call(*operands(), out=out if len(out) > 1 else out[0])
        linalg.lu_solve(*linalg.lu_factor(operands()[1]), operands()[0])
    assert reached == set(REPLACEMENTS) - ABSENT


def test_out_may_be_an_input():
    def work():
        a, b = operands()
        linalg.cholesky(a, out=a)
        linalg.solve_triangular(a, b, upper=False, out=b)
        return a, linalg.inv(b, out=b)

    found, expected, plans = both(work)
    assert plans == 3
    assert_same("", found, expected)


def test_inputs_and_results_can_still_be_resized():
    a = operands()[0]
    with enabled():
        results = linalg.cholesky_ex(a)
    assert all(x.untyped_storage().resizable() for x in (a, *results))


@pytest.mark.parametrize("name", [name for name in CALLS if name not in WITHOUT_GRADIENT])
def test_gradients(name):
    inputs = [x.requires_grad_() for x in operands()]
    found, expected, plans = both(lambda: gradients(determined(name, CALLS[name](*inputs)), inputs))
    assert plans > 0
    assert_near(found, expected)


@pytest.mark.parametrize("name", ["cholesky", "solve", "det", "slogdet"])
def test_real_gradients_in_either_layout(name):
    """For a real matrix that is contiguous, PyTorch may factor the transpose."""
    for order in (lambda x: x), (lambda x: x.mT):
        inputs = [order(x).requires_grad_() for x in operands(torch.float64)]
        assert_near(*both(lambda x=inputs: gradients(listed(CALLS[name](*x)), x))[:2])


def test_negative_views():
    a, b = (x.conj().imag for x in (1j * operands()[0], operands()[1]))
    assert a.is_neg()

    def work():
        return linalg.solve_triangular(a, b, upper=True), linalg.cholesky(torch._neg_view(a))

    found, expected, plans = both(work)
    assert plans == 2
    assert_same("", found, expected)


def test_a_conjugate_triangle_is_not_copied():
    a, b = operands()
    with enabled(), torch.autograd.profiler.profile() as profile:
        linalg.solve_triangular(a.mH, b, upper=True)
    copies = [event for event in profile.function_events if event.name == "aten::clone"]
    assert len(copies) == (0 if a.is_cuda else 3)  # The CPU's route copies both, and the result.


def test_the_default_cut_offs_are_pytorchs():
    """Our own `pinv` would keep the second singular value."""
    a = torch.zeros(200, 2, device=DEVICE)
    a[0, 0], a[1, 1] = 1, 150 * torch.finfo(a.dtype).eps
    found, expected, plans = both(lambda: (linalg.pinv(a), linalg.matrix_rank(a)))
    assert (found[0].sum(), found[1], plans) == (1, 1, 2)
    assert_same("", found, expected)


@pytest.mark.parametrize("rcond", [None, 0.05])
@pytest.mark.parametrize("driver", ["gelsd", "GELSS"])
def test_lstsq_of_lower_rank_on_the_cpu(driver, rcond):
    a = torch.tensor([[1, 1, 0], [1, 1, 0], [0, 0, 0.01], [0, 0, 0]], dtype=torch.complex128)
    expected = linalg.lstsq(a, a.sum(1) + 1, rcond, driver=driver)
    with enable(cpu=True), counting() as plans:
        found = linalg.lstsq(a, a.sum(1) + 1, rcond, driver=driver)
    assert (found.rank, plans.call_count) == (1 if rcond else 2, 1)
    assert_same("", found, expected)


def test_threads_may_take_our_route_and_pytorchs_at_once():
    """Autograd runs the backward pass of CUDA tensors in a thread of its own."""
    a = operands()[0].requires_grad_()
    results, start = {}, threading.Barrier(4)

    def work(turn):
        start.wait()
        results[turn] = gradients([linalg.lu_factor(a[:, : 2 + turn % 2]).LU], a)

    def in_threads():
        threads = [threading.Thread(target=work, args=[turn]) for turn in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return [results.pop(turn)[0] for turn in range(4)]

    found, expected, plans = both(in_threads)
    assert_near(found, expected)
    assert plans >= 6


@needs_a_gpu
@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_on_a_gpu_a_call_can_be_captured_and_leaves_no_scratch(name):
    """Capture forbids synchronizing."""
    a, b = operands()
    expected = ASYNCHRONOUS[name](2 * a, 2 * b)
    with enabled() as plans:
        ASYNCHRONOUS[name](a, b)
        plans.reset_mock()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            before = torch.cuda.memory_allocated()
            found = ASYNCHRONOUS[name](a, b)
        assert plans.call_count > 0
    a *= 2
    b *= 2
    graph.replay()
    assert_same(name, found, expected)
    kept = sum(-(-x.untyped_storage().nbytes() // 512) * 512 for x in listed(found))
    assert torch.cuda.memory_allocated() - before <= kept
