"""A pickle names a function or a result type by its module. These are the first release's."""

import sys
from types import ModuleType

from cholsolve.api import cholesky, cholesky_jitter, eig, eigh, solve, trsm

_moved = ModuleType(__name__)
for _module in cholesky, cholesky_jitter, eig, eigh, solve, trsm:
    vars(_moved).update({k: v for k, v in vars(_module).items() if not k.startswith("_")})
for _name in "eigen", "factors", "inverse", "jitter", "triangular":
    sys.modules[f"cholsolve.api.{_name}"] = _moved
vars(solve)["cho_solve"] = cholesky.cho_solve
