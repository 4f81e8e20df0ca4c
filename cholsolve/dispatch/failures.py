"""The exceptions for matrices that failed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cholsolve.errors import LinAlgError, NotPositiveDefiniteError


class Failure(NamedTuple):
    kind: type[LinAlgError]
    problem: str  # Completes "the matrix ...", and may have a {pivot}.

    def raise_for(self, info: NDArray[np.int32]) -> None:
        """Raise if any matrix failed."""
        if not (failures := np.count_nonzero(info)):
            return
        index = tuple(int(i) for i in np.unravel_index(np.argmax(info != 0), info.shape))
        message = self.problem.format(pivot=info[index])
        if index:
            where = index[0] if len(index) == 1 else index
            message = f"at batch index {where} {message}; {failures} of {info.size} failed"
        error = self.kind(f"the matrix {message}")
        vars(error)["info"] = info  # Pickled with the exception, like any attribute.
        raise error


def not_positive(when: str) -> Failure:
    problem = f"is not positive definite{when}: pivot {{pivot}} is zero, negative, NaN or infinite"
    return Failure(NotPositiveDefiniteError, problem)


NOT_POSITIVE = not_positive("")
SINGULAR = Failure(LinAlgError, "is singular: pivot {pivot} is zero")
NOT_CONVERGED = Failure(LinAlgError, "holds NaN or Inf, or its eigenvalues did not converge")
_B_FAILED = NOT_POSITIVE._replace(problem=f"is paired with a b that {NOT_POSITIVE.problem}")


class _EitherMatrix(Failure):
    """`info` is the pivot at which B failed, or -1 for any other failure. B is blamed first."""

    def raise_for(self, info: NDArray[np.int32]) -> None:
        if not info.any():
            return
        try:
            _B_FAILED.raise_for(np.maximum(info, 0))
        except LinAlgError as error:
            vars(error)["info"] = info
            raise
        super().raise_for(info)


EITHER_MATRIX = _EitherMatrix(*NOT_CONVERGED)
