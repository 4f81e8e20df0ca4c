"""The shapes and dtypes of each operator's results, with which PyTorch traces a program."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cholsolve.api.rules import common_dtype

NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in (
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float32", "float64", "complex64", "complex128"),
    )
}


def results_like(name: str, inputs: tuple[Tensor, ...], options: dict[str, Any]) -> list[Tensor]:
    a, b = inputs[0], inputs[-1]
    numbers = (a, b) if name == "lu_solve" else inputs
    promoted = common_dtype(("",) * len(numbers), *(NUMPY_DTYPES[x.dtype] for x in numbers))
    dtype = getattr(torch, promoted.name)
    if name in ("eig", "eigvals") or any(isinstance(x, complex) for x in options.values()):
        dtype = dtype.to_complex()
    real = dtype.to_real()
    batch, (m, n) = a.shape[:-2], a.shape[-2:]

    def new(*core: int, dtype: torch.dtype = dtype, batch: Any = batch) -> Tensor:
        return a.new_empty((*batch, *core), dtype=dtype)

    def common(*others: Any) -> Any:
        return torch.broadcast_shapes(batch, b.shape[:-2], *others)

    def solution() -> Tensor:
        return new(*b.shape[-2:], batch=common())

    match name:
        case "cholesky" | "cho_inverse" | "inv_triangular" | "inv" | "cofactors":
            return [new(n, n)]
        case "cholesky_ex":
            return [new(n, n), new(dtype=torch.int32)]
        case "cholesky_jitter":
            return [new(n, n), new(dtype=real)]
        case "cho_logdet":
            return [new(dtype=real)]
        case "cho_update":
            return [new(n, n, batch=common())]
        case "cho_solve" | "solve_triangular" | "solve":
            return [solution()]
        case "lu_solve":
            return [new(*b.shape[-2:], batch=common(inputs[1].shape[:-1]))]
        case "solve_ex":
            return [solution(), new(dtype=torch.int32, batch=common())]
        case "solve_by_cholesky":
            return [solution(), new(n, n, dtype=dtype if a.is_complex() else real)]
        case "solve_by_lu":
            lu = new(n, n, dtype=dtype if a.is_complex() else real)
            return [solution(), lu, new(n, dtype=torch.int32)]
        case "gemm":
            columns = () if b.ndim == 1 else (b.shape[-1 if options["trans_b"] == "N" else -2],)
            return [new(m if options["trans_a"] == "N" else n, *columns, batch=common())]
        case "lu_factor":
            return [new(m, n), new(torch.sym_min(m, n), dtype=torch.int32)]
        case "slogdet":
            return [new(), new(dtype=real)]
        case "det":
            return [new()]
        case "qr":
            k = m if options["mode"] == "complete" else torch.sym_min(m, n)
            return [new(m, k), new(k, n)]
        case "qr_r":
            return [new(torch.sym_min(m, n), n)]
        case "geqrf":
            return [new(m, n), new(torch.sym_min(m, n))]
        case "orgqr":
            return [new(m, torch.sym_min(m, n), batch=torch.broadcast_shapes(batch, b.shape[:-1]))]
        case "eigh":
            return [new(n, dtype=real), new(n, n)]
        case "eigvalsh":
            return [new(n, dtype=real)]
        case "eig":
            return [new(n), new(n, n)]
        case "eigvals":
            return [new(n)]
    raise AssertionError(name)
