"""Forward mode, `torch.vmap` and `torch.compile` after `cholsolve.torch.enable`."""

import pytest

from tests.support.drop_in import (
    CALLS,
    OLDER_SPELLINGS,
    WITHOUT_GRADIENT,
    assert_near,
    both,
    counting,
    determined,
    enabled,
    gradients,
    layouts,
    listed,
    operands,
    weights,
)
from tests.support.tensors import DEVICE, torch

pytestmark = OLDER_SPELLINGS
linalg = torch.linalg


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    torch.compiler.reset()


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"torch.cholesky", *WITHOUT_GRADIENT}))
def test_forward_mode(name):
    def function(a, b):
        b = b + b.mH if name in ("eigh", "eigvalsh") else b
        results = determined(name, CALLS[name](a + a.mH, b))
        return [x for x in results if x.is_floating_point() or x.is_complex()]

    inputs = operands()
    tangents = tuple(map(weights, inputs))
    with enabled() as plans:
        found = torch.func.jvp(function, inputs, tangents)[1]
    assert plans.call_count > 0
    # On a GPU, the SVD of PyTorch 2.14 fails in forward mode.
    on_cpu = (tuple(x.cpu() for x in group) for group in (inputs, tangents))
    assert_near([x.cpu() for x in found], torch.func.jvp(function, *on_cpu)[1])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", CALLS)
def test_vmap(name):
    a, b = (torch.stack([x, 2 * x], -1) for x in operands())
    function = torch.vmap(lambda a, b: listed(CALLS[name](a, b)), -1)
    found, expected, plans = both(lambda: function(a, b))
    assert plans > 0
    assert layouts(found) == layouts(expected)
    assert_near(determined(name, found), determined(name, expected))


def model(a, b):
    factor = linalg.cholesky(a)
    x = linalg.solve_triangular(factor, b, upper=False) + torch.cholesky_solve(b, factor)
    return 2 * linalg.solve(a, x), linalg.inv(x) + linalg.qr(x).Q, linalg.eigvalsh(a).exp()


def test_compile():
    inputs = [x.requires_grad_() for x in operands(torch.float64)]
    expected, compiled = model(*inputs), torch.compile(model, backend="aot_eager", fullgraph=True)
    with enabled() as plans:
        found = compiled(*inputs)
        assert plans.call_count == 8
        found_gradients = gradients(found, inputs)
        assert plans.call_count > 8
    with counting() as plans:
        assert_near(compiled(*inputs), expected)
    assert plans.call_count == 0
    assert_near(found, expected)
    assert_near(found_gradients, gradients(expected, inputs))


@pytest.mark.slow
def test_inductor():
    """It asserts the strides of each result. With no other arithmetic, it has nothing to build."""

    def function(a, b):
        x = linalg.solve_triangular(linalg.cholesky(a), b, upper=False)
        return linalg.solve(a, x), linalg.inv(x), *linalg.qr(x), linalg.svd(x).S, linalg.eigh(a)[0]

    compiled = torch.compile(function, fullgraph=True)
    found, expected, plans = both(lambda: compiled(*operands(torch.float64)))
    assert plans == 8
    assert_near(found, expected)


def test_dynamo_does_not_trace_into_our_kernels():
    graphs = []

    @torch.compiler.disable(recursive=False)
    def untraced(a):
        return linalg.cholesky(a)

    a = operands()[0]
    function = torch.compile(lambda a: untraced(a), backend=lambda g, _: graphs.append(g) or g)
    found, expected, plans = both(lambda: function(a))
    assert (graphs, plans) == ([], 1)
    assert_near(found, expected)


@pytest.mark.slow
@pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
def test_on_a_gpu_inductors_graphs_take_a_call_with_scratch():
    def function(a, b):
        return linalg.solve_ex(linalg.cholesky_ex(a).L, b).result + 1

    a, b = operands(torch.float64)
    expected, compiled = function(a, b), torch.compile(function, mode="reduce-overhead")
    with enabled():
        for _ in range(3):  # It warms up, records and replays.
            assert_near(compiled(a, b), expected)
