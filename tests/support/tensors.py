"""The cases of `gradients` on tensors, and what `torch.linalg` makes of them."""

import pytest

from tests.support.gradients import has_singular_vectors, loss, members, without_phases

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

import cholsolve.torch  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(array, requires_grad=False):
    return torch.tensor(array, device=DEVICE, requires_grad=requires_grad)


def leaves(case, *dtypes):
    return [tensor(x, requires_grad=True) for x in case.inputs(*dtypes)]


def ours(case, *inputs):
    return getattr(cholsolve.torch, case.function)(*inputs, **case.options)


def gradients(case, result, inputs, **options):
    return torch.autograd.grad(loss(case, result, tensor), inputs, **options)


def smooth(case):
    """The case as a function of unconstrained inputs, with no arbitrary phase in its results."""

    def function(a, *others):
        results = members(ours(case, (a + a.mH) / 2 if case.matrix == "hermitian" else a, *others))
        if case.function in ("eig", "eigh"):
            results[1] = results[1] * results[1][..., :1, :].conj()
        if has_singular_vectors(case):
            results = without_phases(*results)
        return tuple(x for x in results if x.dtype != torch.int32)

    return function


def theirs(case, a, b=None):
    options, linalg, upper = case.options, torch.linalg, bool(case.upper)
    if case.matrix == "triangular":
        unit = int(options.get("unit_diagonal", False))
        a = (a.triu(unit) if upper else a.tril(-unit)) + unit * torch.eye(a.shape[-1]).to(a)
    elif case.matrix == "hermitian":
        a = (a + a.mH) / 2
    if case.function.startswith("cho_"):
        a = a.mH @ a if upper else a @ a.mH

    def op(x, trans):
        x = x.conj() if trans == "C" else x
        return x if trans == "N" or x.ndim == 1 else x.mT

    def solve(a, b):
        if b.ndim == 1:
            return solve(a, b[:, None])[..., 0]
        # With equal batches, PyTorch cannot take `b` for a batch of vectors.
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return linalg.solve(a.expand(*batch, -1, -1), b.expand(*batch, -1, -1))

    match case.function:
        case "cholesky" | "cholesky_ex":
            return getattr(linalg, case.function)(a, upper=upper)
        case "cho_solve" | "solve" | "solve_ex" | "solve_refined":
            return solve(a, b)
        case "cho_inverse" | "inv_triangular" | "inv":
            return linalg.inv(a)
        case "sqrtmh" | "logmh" | "expmh" | "powmh":
            w, v = linalg.eigh(a)
            f = w ** options["p"] if "p" in options else getattr(w, case.function[:-2])()
            return v * f[..., None, :] @ v.mH
        case "cho_logdet":
            return linalg.slogdet(a).logabsdet
        case "solve_triangular" if options["left"]:
            return solve(op(a, options["trans"]), b)
        case "solve_triangular":
            x = solve(op(a, options["trans"]).mT, op(b, "T"))
            return x if b.ndim == 1 else x.mT
        case "gemm":
            return options["alpha"] * (op(a, options["trans_a"]) @ op(b, options["trans_b"]))
        case "svd" if not has_singular_vectors(case):
            return linalg.svdvals(a)
        case "polar":
            w, s, vh = linalg.svd(a, full_matrices=False)
            v = w if options["side"] == "left" else vh.mH
            return w @ vh, v * s[..., None, :] @ v.mH
        case "lstsq":
            columns = b[:, None] if b.ndim == 1 else b
            x = linalg.pinv(a) @ columns
            residuals = ((columns - a @ x).abs() ** 2).sum(-2)
            s = linalg.svdvals(a).expand(*x.shape[:-2], -1)
            s = s[..., :0] if options.get("method") == "qr" else s
            return x[..., 0] if b.ndim == 1 else x, residuals, linalg.matrix_rank(a).int(), s
        case "qr" if options.get("mode") == "r":
            return linalg.qr(a).R
    return getattr(linalg, case.function)(a, **options)
