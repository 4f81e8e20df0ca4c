"""The logger `cholsolve`, which gets one DEBUG record for each new kind of call."""

import functools
import logging
from collections.abc import Iterable
from typing import Any

_LOGGER = logging.getLogger("cholsolve")
is_on = functools.partial(_LOGGER.isEnabledFor, logging.DEBUG)


def call(function: str, arrays: Iterable[Any]) -> str:
    """Such as "cholesky(float32[8, 4, 4])", for anything that has a shape and a dtype."""
    kinds = (f"{str(x.dtype).removeprefix('torch.')}{[*x.shape]}" for x in arrays)
    return f"{function}({', '.join(kinds)})"


@functools.lru_cache(maxsize=4096)
def once(message: str) -> None:
    _LOGGER.debug("%s", message)
