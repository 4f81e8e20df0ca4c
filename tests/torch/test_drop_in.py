"""`cholsolve.torch.enable`: plain PyTorch gives the same results, errors and layouts under it."""

import threading
import warnings
from types import SimpleNamespace

import pytest

import cholsolve
from tests.support.drop_in import (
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
    operands,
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
        return [torch._C._dispatch_dump(f"aten::{name}") for name in REPLACEMENTS]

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
        *(torch.inverse, torch.det, torch.slogdet, torch.logdet, torch.lu, torch.qr),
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
            results = replacement(*arguments, **options)
            reached.add(results and name)
            return results

        return noted

    for name, replacement in REPLACEMENTS.items():
        monkeypatch.setitem(REPLACEMENTS, name, noting(name, replacement))
    with enabled():
        for call in CALLS.values():
            out = tuple(x.new_empty(0) for x in listed(call(*operands())))
            call(*operands(), out=out if len(out) > 1 else out[0])
        linalg.lu_solve(*linalg.lu_factor(operands()[1]), operands()[0])
    assert reached == set(REPLACEMENTS)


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


def failing():
    a = operands()[0]
    a[1, 1], a[1, :, 1] = 0, 0
    return a


@pytest.mark.parametrize("name", ["cholesky_ex", "inv_ex", "lu_factor_ex", "solve_ex"])
def test_a_failed_matrix_has_pytorchs_info_and_spares_the_rest(name):
    arguments = [failing()] * (1 + (name == "solve_ex"))
    found, expected, plans = both(lambda: getattr(linalg, name)(*arguments))
    assert plans > 0
    assert found.info.tolist() == expected.info.tolist() == [0, 2]
    assert_near(found[0][0], expected[0][0])
    if name == "lu_factor_ex":
        assert_near(found, expected)
    else:
        assert found[0][1].isnan().any()


def outcome(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = [x.tolist() for x in listed(call(*arguments))]
        except (RuntimeError, IndexError, TypeError) as error:
            result = type(error), str(error).splitlines()[0]
    # PyTorch gives some others only once.
    return str(result), [str(w.message) for w in caught if "was resized" in str(w.message)]


@pytest.mark.parametrize(
    "call",
    [
        linalg.cholesky,
        torch.cholesky,
        linalg.inv,
        linalg.lu_factor,
        lambda a: linalg.solve(a, a),
        lambda a: linalg.cholesky_ex(a, check_errors=True),
        lambda a: linalg.inv_ex(a, check_errors=True),
        lambda a: linalg.lu_factor_ex(a, check_errors=True),
        lambda a: linalg.eig(a * torch.nan),
    ],
)
def test_a_failed_matrix_raises_pytorchs_error(call):
    found, expected, plans = both(lambda: outcome(call, failing()))
    assert plans > 0
    assert found == expected
    assert "Error" in found[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda a: linalg.eigh(a * torch.nan),
        lambda a: linalg.svd(a * torch.nan),
        lambda a: linalg.svdvals(a * torch.nan),
        lambda a: linalg.lstsq(a * torch.nan, a, driver="gels"),
        lambda a: linalg.lstsq(a, a, driver="gels"),
        lambda a: linalg.lstsq(a[:, :2], a[:, :2], driver="gels"),
    ],
)
def test_whether_other_failures_raise_is_up_to_pytorch(call):
    found, expected, plans = both(lambda: outcome(call, failing()))
    assert (found, plans) == (expected, 1)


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


def pivots(a, value=3, dtype=torch.int32):
    return torch.full(a.shape[:-1], value, dtype=dtype, device=a.device)


LEFT_TO_PYTORCH = {
    "LU of a rectangle": lambda a: linalg.lu_factor(a[:, :2]),
    "LU with no pivots": lambda a: linalg.lu_factor(a, pivot=False),
    "a product": lambda a: a @ a,
    "no reflectors": lambda a: linalg.householder_product(a, a[:, 0, :0]),
    "no columns": lambda a: linalg.solve_triangular(a, a[..., :0], upper=True),
    "too few rows": lambda a: linalg.solve_triangular(a, a[:, :2], upper=True),
    "too few columns": lambda a: linalg.solve_triangular(a, a[..., :2], upper=True, left=False),
    "a vector": lambda a: torch.triangular_solve(a[0, 0], a),
    "batches that differ": lambda a: torch.triangular_solve(a.repeat(2, 1, 1), a),
    "two dtypes": lambda a: torch.cholesky_solve(a, a.to(torch.complex64)),
    "two devices": lambda a: linalg.solve_triangular(a, a.cpu().real, upper=True),
    "long pivots": lambda a: linalg.lu_solve(a, pivots(a, dtype=torch.int64), a),
    "too few pivots": lambda a: linalg.lu_solve(a, pivots(a)[0], a),
    "a wide h": lambda a: linalg.householder_product(a[:, :2], a[:, 0, :2]),
    "a long tau": lambda a: linalg.householder_product(a[..., :2], a[:, 0]),
    "one tau for a batch": lambda a: linalg.householder_product(a, a[0, 0]),
    "a mode": lambda a: linalg.qr(a, "raw"),
    "a triangle": lambda a: linalg.eigh(a, "lower"),
    "a driver of the SVD": lambda a: linalg.svd(a, driver="gesvd"),
    "a driver of lstsq": lambda a: linalg.lstsq(a, a, driver="qr"),
    "a cut-off of 0": lambda a: linalg.lstsq(a, a, 0, driver="gelsd"),
    "one rank for a batch": lambda a: linalg.lstsq(a[:1], a, driver="gelsd"),
    "too few observations": lambda a: linalg.lstsq(a, a[:, :2]),
    "one vector for a batch": lambda a: linalg.lstsq(a, a[0, 0]),
    "designs that differ": lambda a: linalg.lstsq(a, a.repeat(2, 1, 1), driver="gels"),
}
if DEVICE == "cpu":  # On a GPU PyTorch does not look at these.
    LEFT_TO_PYTORCH["a pivot too low"] = lambda a: linalg.lu_solve(a, pivots(a, 0), a)
    LEFT_TO_PYTORCH["a pivot too high"] = lambda a: linalg.lu_solve(a, pivots(a, 4), a)
    LEFT_TO_PYTORCH["a singular factor"] = lambda a: torch.cholesky_inverse(0 * a)


@pytest.mark.parametrize("name", LEFT_TO_PYTORCH)
def test_what_is_left_to_pytorch(name):
    found, expected, plans = both(lambda: outcome(LEFT_TO_PYTORCH[name], operands()[0]))
    assert (found, plans) == (expected, 0)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a.real.half(),
        lambda a: a.real.bfloat16(),
        lambda a: a.real.int(),
        lambda a: a[:0],
        lambda a: a[:, :0, :0],
        lambda a: a[0, 0],
        lambda a: a[0, 0, 0],
        lambda a: a[:, :2],
    ],
    ids=["half", "bfloat16", "int", "no matrices", "order 0", "vector", "number", "rectangle"],
)
def test_other_dtypes_and_shapes_are_left_to_pytorch(spoil):
    a = spoil(operands()[0])
    calls = [
        *(linalg.cholesky, torch.cholesky, torch.cholesky_inverse, linalg.inv, linalg.det),
        *(linalg.lu_factor, linalg.eigh, linalg.eigvalsh, linalg.eig, linalg.eigvals),
        *(lambda a, f=f: f(a, a) for f in (torch.cholesky_solve, torch.triangular_solve)),
        lambda a: linalg.solve_triangular(a, a, upper=True),
        lambda a: linalg.lu_solve(a, pivots(a), a),
        lambda a: linalg.householder_product(a, a.sum(-1)),
        *(linalg.qr, torch.geqrf, linalg.svd, lambda a: linalg.lstsq(a, a))
        * (a.shape != (2, 2, 3)),
    ]
    found, expected, plans = both(lambda: [outcome(call, a) for call in calls])
    assert found == expected
    assert plans == 0


@pytest.mark.parametrize("family", ["eigh", "eig"])
def test_an_order_that_we_would_hand_off_is_left_to_pytorch(family, monkeypatch):
    a = operands()[0]
    for largest in 2, 3:
        monkeypatch.setattr(f"cholsolve.algorithms.{family}.LARGEST_ORDER", largest)
        monkeypatch.setattr(f"cholsolve.api.{family}.hand_off", None)
        found, expected, plans = both(lambda: getattr(linalg, family)(a))
        assert_same(family, found, expected)
        assert plans == (largest == 3)


@pytest.mark.parametrize("name", ["linalg.svd", "pinv", "lstsq of least norm", "lstsq"])
def test_an_svd_that_we_would_hand_off_is_left_to_pytorch(name, monkeypatch):
    """The QR of a tall `gels` is ours at any size."""
    for largest in 1, 2:
        limits = SimpleNamespace(LARGEST_ORDER=largest)
        monkeypatch.setattr("cholsolve.torch.replacements.svd_algorithm", limits)
        found, expected, plans = both(lambda: CALLS[name](*operands()))
        assert_same(name, found, expected)
        assert plans == (largest == 2 or name == "lstsq")


@pytest.mark.parametrize(
    "out",
    [
        lambda a: a.new_zeros(5),
        lambda a: a.new_zeros(a.shape, dtype=torch.complex64),
        lambda a: a.new_zeros(a.shape, dtype=torch.int32),
        lambda a: a.new_zeros(1).expand(a.shape),
    ],
    ids=["shape", "precision", "kind", "overlap"],
)
@pytest.mark.parametrize("function", [linalg.inv, torch.cholesky_inverse])
def test_an_out_that_does_not_fit_gets_pytorchs_warning_or_error(function, out):
    a = torch.eye(3, dtype=torch.complex128, device=DEVICE).expand(2, 3, 3)
    found, expected, _ = both(lambda: outcome(lambda: function(a, out=out(a)).abs()))
    assert found == expected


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
