"""The disk cache of compiled kernels and of the emulator's library. It is safe to delete."""

import ctypes
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cholsolve.runtime.threads import once

_CHECKSUM = ".sha256"
_ADVICE = "set CHOLSOLVE_CACHE_DIR to a writable folder"
_unwritten: dict[Path, bytes] = {}  # Files that the folder refused, which serve this process.


class UnwrittenWarning(RuntimeWarning):
    """The cache's folder is full or read-only."""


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

    Read them through `contents_of` or `openable`. A damaged library or cubin can crash whatever
    loads it, so a checksum lies beside them.
    """
    stem = cache_path("", key)
    if stem.with_suffix(_CHECKSUM) in _unwritten or is_whole(suffixes, key):
        return stem
    contents = build()
    paths = (stem.with_suffix(suffix) for suffix in (*suffixes, _CHECKSUM))
    files = dict(zip(paths, (*contents, _checksum(contents)), strict=True))
    try:
        for file, content in files.items():
            with written_atomically(file) as draft:
                draft.write_bytes(content)
    except OSError as error:
        message = f"cannot write compiled kernels to {stem.parent} ({error.strerror}); {_ADVICE}"
        warnings.warn(message, UnwrittenWarning, stacklevel=1)
        _unwritten.update(files)
    return stem


def contents_of(file: Path) -> bytes:
    return _unwritten[file] if file in _unwritten else file.read_bytes()


def openable(file: Path) -> Path:
    """A name under which other libraries can open it."""
    return _in_memory(file) if file in _unwritten else file


@once
def _in_memory(file: Path) -> Path:
    """It is never closed, since loaders take an equal name for an equal file."""
    # conda's Python has no os.memfd_create. The flag is MFD_CLOEXEC.
    descriptor = ctypes.CDLL(None).memfd_create(os.fsencode(file.name), 1)
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(_unwritten[file])
    return Path(f"/proc/self/fd/{descriptor}")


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
