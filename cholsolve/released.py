"""The names by which pickles and exported programs of earlier releases look for things.

Every public name now has the `__module__` under which users import it, so these never grow.
"""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Under `cholsolve`: the module that is named, where its names are now, and those names.
_MOVED = (
    ("api.eigen", "", "eig eigh eigvals eigvalsh EigResult EighResult"),
    ("api.factors", "", "cho_logdet cho_update"),
    ("api.inverse", "", "cho_inverse inv inv_triangular"),
    ("api.jitter", "", "cholesky_jitter JitterResult"),
    ("api.solve", "", "cho_solve"),
    ("api.triangular", "", "solve_triangular"),
    ("dask.decompositions", ".dask", None),
    ("dask.systems", ".dask", None),
    ("torch.functions", ".torch", None),
)
# PyTorch operators that are gone, each with the operation and the options that it stood for.
OPERATORS = {"qr_r": ("qr", {"mode": "r"})}


def _find(home: str, names: list[str], name: str) -> Any:
    # Tools ask every module for all sorts of names, and must not thereby import PyTorch or Dask.
    if name not in names:
        raise AttributeError(name)
    return getattr(importlib.import_module(home), name)


def register(functions: list[str]) -> None:
    for old, home, names in _MOVED:
        module = sys.modules.setdefault(f"cholsolve.{old}", ModuleType(f"cholsolve.{old}"))
        find = partial(_find, f"cholsolve{home}", names.split() if names else functions)
        vars(module)["__getattr__"] = find
