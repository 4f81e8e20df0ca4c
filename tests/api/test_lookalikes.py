"""What is easily passed for a dense array gets a message that says what to pass."""

import collections
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import cholsolve
import cholsolve.scipy
from cholsolve.grad import vjp

A = np.array([[4.0, 2], [2, 10]])
MASKED = np.ma.masked_equal(A, 2)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


def places(entry):
    """Each name under which an entry point takes an array, with a call that passes one there."""
    linalg, a = cholsolve, A
    if entry == "vjp":
        return {
            "factor": lambda x: vjp(linalg.cho_solve, x, a),
            "b": lambda x: vjp(linalg.solve, a, x),
            "the cotangent": lambda x: vjp(linalg.cholesky, a)[1](x),
        }
    if entry == "scipy":
        return {
            "a": linalg.scipy.svd,
            "c": lambda x: linalg.scipy.cho_solve((x, True), a),
            "b": lambda x: linalg.scipy.solve_triangular(a, x, check_finite=False),
        }
    if entry != "plain":
        module = pytest.importorskip(entry, reason=f"{entry} is not installed")
        linalg = pytest.importorskip(f"cholsolve.{entry}")
        a = module.tensor(A) if entry == "torch" else A
    calls = {
        "a": linalg.cholesky,
        "factor": lambda x: linalg.cho_solve(x, a),
        "b": lambda x: linalg.solve(a, x),
    }
    return calls if entry == "dask" else calls | {"out": lambda x: linalg.cholesky(a, out=x)}


def assert_refused(entry, operand, message, kinds=(TypeError, ValueError)):
    for name, call in places(entry).items():
        with pytest.raises(kinds[0], match=f"^{name}.*{message}") as caught:
            call(operand)
        assert all(isinstance(pickle.loads(pickle.dumps(caught.value)), kind) for kind in kinds)


ENTRIES = ["plain", "vjp", "torch", "dask"]


@pytest.mark.parametrize("entry", ENTRIES)
def test_sparse_matrices(entry):
    for kind in scipy.sparse.csr_matrix, scipy.sparse.coo_array, scipy.sparse.dok_array:
        assert_refused(entry, kind(A), r"sparse.*\.toarray\(\)")


def test_a_sparse_matrix_of_cupyx(gpu):
    import cupyx.scipy.sparse

    operand = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(A))
    assert_refused("plain", operand, r"\.toarray\(\)")


@pytest.mark.parametrize("entry", ENTRIES)
def test_results(entry):
    for result, advice in [
        (cholsolve.cholesky_ex(A), r"pass its \.factor$"),
        (cholsolve.cholesky_jitter(A), r"pass its \.factor$"),
        (cholsolve.solve_ex(A, A), r"pass its \.result$"),
        (cholsolve.qr(A), r"pass its \.Q or \.R$"),  # Which would stack into a batch of two.
        (np.linalg.qr(A), r"pass its \.Q or \.R$"),
        (cholsolve.eigh(A), r"\.eigenvectors$"),
        (cholsolve.lu_factor(A), r"\.lu, or give all of it to lu_solve"),
        (scipy.linalg.lu_factor(A), r"shapes \(2, 2\) and \(2,\).*pass the member"),
    ]:
        assert_refused(entry, result, advice)


@pytest.mark.parametrize("entry", ENTRIES)
def test_pytorchs_results_and_sparse_tensors(entry, torch):
    a = torch.tensor(A)
    assert_refused(entry, torch.linalg.cholesky_ex(a), r"pass its \.L$")
    assert_refused(entry, torch.linalg.qr(a), r"pass its \.Q or \.R$")
    kind = NotImplementedError if entry == "torch" else TypeError
    assert_refused(entry, a.to_sparse(), r"\.to_dense\(\)", [kind])


def test_lu_solve_takes_no_other_result():
    with pytest.raises(TypeError, match=r"\(factor, info\).*use cho_solve"):
        cholsolve.lu_solve(cholsolve.cholesky_ex([A, A]), A)  # Its info would pass for pivots.


def test_lu_solve_and_pytorchs_pivots(torch):
    import cholsolve.torch as ct

    a = torch.tensor(A)
    with pytest.raises(TypeError, match="pivots - 1"):
        cholsolve.lu_solve(torch.linalg.lu_factor(a), A)
    with pytest.raises(TypeError, match="use cho_solve"):
        ct.lu_solve(ct.cholesky_ex(torch.stack([a, a])), a)

    def solves(a):
        return [ct.lu_solve(factor(a), a) for factor in (ct.lu_factor, torch.linalg.lu_factor)]

    found = torch.compile(solves, backend="eager", fullgraph=True)(a)
    np.testing.assert_allclose(found, [np.eye(2)] * 2, atol=1e-15)


@pytest.mark.parametrize("entry", ["plain", "vjp", "dask"])
def test_a_tensor_that_requires_a_gradient(entry, torch):
    class OnCuda(torch.Tensor):
        def __dlpack_device__(self):
            return 2, 0

    a = torch.tensor(A, requires_grad=True)
    for operand in a, torch.nn.Parameter(a), a.as_subclass(OnCuda), [a, a]:
        assert_refused(entry, operand, r"cholsolve\.torch", (RuntimeError, BufferError, TypeError))


def test_under_no_grad_such_a_tensor_is_an_array(torch):
    a = torch.tensor(A, requires_grad=True)
    with torch.no_grad():
        assert cholsolve.cholesky(a).tolist() == [[2, 0], [1, 3]]


@pytest.mark.parametrize("entry", ["plain", "vjp", "dask", "scipy"])
def test_masked_entries(entry):
    for operand, where in [
        (MASKED, ""),
        (np.ma.array(A, mask=[[0, 1], [0, 0]]), ""),  # In a triangle that is not read.
        ([A, MASKED], r"\[1\]"),
        (collections.deque([A, MASKED]), r"\[1\]"),
        ([[A, A], (A, MASKED)], r"\[1\]\[1\]"),
        ([A, list(MASKED)], r"\[1\]\[0\]"),
        ([list(row) for row in MASKED], r"\[0\]\[1\]"),
    ]:
        assert_refused(entry, operand, rf"{where} has masked entries.*\.filled\(")


def test_masked_pivots():
    lu, piv = cholsolve.lu_factor(A)
    for lu_solve in cholsolve.lu_solve, cholsolve.scipy.lu_solve:
        with pytest.raises(ValueError, match="piv has masked entries"):
            lu_solve((lu, np.ma.masked_equal(piv, 0)), A)


def test_a_mask_that_hides_nothing_is_harmless():
    a, out = np.ma.masked_invalid(A), np.ma.array(np.zeros((2, 2)), mask=False)
    assert cholsolve.cholesky(a, out=out) is out
    factors = out, cholsolve.scipy.cholesky(a, lower=True), vjp(cholsolve.cholesky, [[a]])[0][0, 0]
    assert [factor.tolist() for factor in factors] == [[[2, 0], [1, 3]]] * 3


def test_a_list_that_holds_itself():
    (endless := []).append(endless)
    with pytest.raises(ValueError, match="dimension"):
        cholsolve.cholesky(endless)


def test_chunks_that_are_sparse_or_masked():
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    import cholsolve.dask as cd

    with pytest.raises(ValueError, match=r"a has sparse chunks.*toarray"):
        cd.cholesky(da.from_array(A).map_blocks(scipy.sparse.csr_matrix))
    # The masked tile is only ever read joined to its neighbour.
    a = da.from_array(np.arange(1.0, 10).reshape(3, 3), chunks=1)
    a = a.map_blocks(np.ma.masked_equal, 7, meta=np.empty((0, 0)))  # Which does not tell.
    with pytest.raises(ValueError, match="masked entries"):
        cd.solve_triangular(a, np.ones(3), upper=False).compute(scheduler="sync")


def test_an_operand_that_converts_to_a_masked_array():
    class Variable:
        def __array__(self, dtype=None, copy=None):
            return MASKED

    for entry in "plain", "vjp", "scipy":
        assert_refused(entry, Variable(), "has masked entries")
    with pytest.raises(ValueError, match=r"a\[0\]\[1\] has masked entries"):
        cholsolve.det([[A, Variable()]])


def test_masked_chunks_on_every_route():
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    import cholsolve.dask as cd

    def chunked(a, hidden):
        mask = np.zeros(a.shape, bool)
        mask.flat[a.shape[-1]] = hidden
        return da.ma.masked_array(da.from_array(a, chunks=2), mask)

    square, tall = np.kron(A, A), np.vander(np.arange(8, dtype="float32"), 2)
    for name, call, a in [
        ("a", cd.cholesky, square),
        ("factor", cd.cho_logdet, square),
        ("b", lambda b: cd.solve_triangular(square, b, upper=False), square),
        ("a", cd.inv, np.stack([A] * 3)),
        ("a", cd.pinv, tall),
        ("a", cd.pinv, tall.T),
        ("a", lambda a: da.asarray(cholsolve.cholesky(a)), square),
    ]:
        with pytest.raises(ValueError, match=f"^{name} has masked entries"):
            call(chunked(a, True)).compute(scheduler="sync")
    factor = cd.cholesky(chunked(square, False)).compute(scheduler="sync")
    assert type(factor) is np.ndarray
    np.testing.assert_allclose(factor, np.linalg.cholesky(square))


def test_ordinary_sequences_are_still_arrays():
    Pair = collections.namedtuple("Pair", "first second")
    for a in ((4, 2), (2, 10)), (A[0], [2, 10]), Pair(A, A), (A, A), np.ma.array(A, mask=False):
        assert (cholsolve.cholesky(a) == [[2, 0], [1, 3]]).all()
    assert cholsolve.solve(np.eye(2), Pair(np.float64(1), 2)).tolist() == [1, 2]


def test_no_other_library_is_imported():
    program = (
        "import sys, cholsolve, cholsolve.grad; "
        "print(*{'scipy', 'torch', 'dask', 'cupy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
