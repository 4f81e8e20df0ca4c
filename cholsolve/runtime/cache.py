"""The disk cache of compiled kernels and of the emulator's library. It is safe to delete."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_path(suffix: str, *key: object) -> Path:
    """Name the file that holds whatever `key` determines."""
    folder = os.environ.get("CHOLSOLVE_CACHE_DIR") or "~/.cache/cholsolve"
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return Path(folder).expanduser().absolute() / f"{digest}{suffix}"


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=path.parent)
    except OSError as error:
        raise OSError(
            f"cannot write compiled kernels to {path.parent} ({error.strerror}); "
            "set CHOLSOLVE_CACHE_DIR to a writable folder"
        ) from error
    with folder:
        draft = Path(folder.name) / path.name
        yield draft
        draft.replace(path)
