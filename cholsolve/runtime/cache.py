"""The disk cache of compiled kernels and of the emulator's library. It is safe to delete."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_CHECKSUM = ".sha256"
_ADVICE = "set CHOLSOLVE_CACHE_DIR to a writable folder"


def cache_path(suffix: str, *key: object) -> Path:
    """Name the file that holds whatever `key` determines."""
    name = os.environ.get("CHOLSOLVE_CACHE_DIR") or "~/.cache/cholsolve"
    try:
        folder = Path(name).expanduser().absolute()
    except RuntimeError:
        raise OSError(f"there is no home folder for compiled kernels ({name}); {_ADVICE}") from None
    return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}{suffix}"


def cached(suffixes: Sequence[str], key: object, build: Callable[[], Sequence[bytes]]) -> Path:
    """The stem of files with these suffixes, whose contents `build` makes if they are not whole.

    A damaged library or cubin can crash whatever loads it, so a checksum lies beside them.
    """
    stem = cache_path("", key)
    if is_whole(suffixes, key):
        return stem
    files = [stem.with_suffix(suffix) for suffix in (*suffixes, _CHECKSUM)]
    contents = build()
    try:
        for file, content in zip(files, (*contents, _checksum(contents)), strict=True):
            with written_atomically(file) as draft:
                draft.write_bytes(content)
    except OSError as error:
        raise OSError(
            f"cannot write compiled kernels to {stem.parent} ({error.strerror}); {_ADVICE}"
        ) from error
    return stem


def is_whole(suffixes: Sequence[str], key: object) -> bool:
    stem = cache_path("", key)
    try:
        checksum, *contents = (stem.with_suffix(s).read_bytes() for s in (_CHECKSUM, *suffixes))
    except OSError:
        return False
    return checksum == _checksum(contents)


def _checksum(contents: Sequence[bytes]) -> bytes:
    return "".join(f"{hashlib.sha256(content).hexdigest()}\n" for content in contents).encode()


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
