"""Pickles that the first release wrote still load."""

import pickle

import pytest

RELEASED = {
    "api.cholesky": "cholesky cholesky_ex CholeskyResult",
    "api.eigen": "eig eigh eigvals eigvalsh EigResult EighResult",
    "api.factors": "cho_logdet cho_update",
    "api.gemm": "gemm",
    "api.inverse": "cho_inverse inv inv_triangular",
    "api.jitter": "cholesky_jitter JitterResult",
    "api.lu": "det lu_factor lu_solve slogdet LUResult SlogdetResult",
    "api.qr": "geqrf orgqr qr QRResult ReflectorsResult",
    "api.solve": "cho_solve solve solve_ex SolveResult",
    "api.triangular": "solve_triangular",
    "dask.decompositions": "eig qr",
    "dask.systems": "cholesky solve",
    "torch.functions": "cholesky eigh",
}


@pytest.mark.parametrize(("module", "names"), RELEASED.items(), ids=RELEASED)
def test_functions_and_result_types(module, names):
    if (layer := module.partition(".")[0]) != "api":
        pytest.importorskip(layer, reason=f"{layer} is not installed")
    for name in names.split():
        found = pickle.loads(f"ccholsolve.{module}\n{name}\n.".encode())
        home = "cholsolve" if layer == "api" else f"cholsolve.{layer}"
        assert (found.__name__, found.__module__) == (name, home)
        assert pickle.loads(pickle.dumps(found)) is found
