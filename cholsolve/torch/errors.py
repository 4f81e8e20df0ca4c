"""Our errors, as classes that `except torch.linalg.LinAlgError` catches too."""

import torch

from cholsolve import errors


class LinAlgError(errors.LinAlgError, torch.linalg.LinAlgError):  # type: ignore[misc]
    """Both NumPy's and PyTorch's."""


class NotPositiveDefiniteError(errors.NotPositiveDefiniteError, LinAlgError):
    """Both cholsolve's and PyTorch's LinAlgError."""


def for_torch(error: errors.LinAlgError) -> LinAlgError:
    indefinite = isinstance(error, errors.NotPositiveDefiniteError)
    both = (NotPositiveDefiniteError if indefinite else LinAlgError)(*error.args)
    both.__dict__.update(error.__dict__)
    return both.with_traceback(error.__traceback__)
