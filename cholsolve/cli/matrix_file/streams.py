"""Looks at the start of a stream without using it up, and decompresses one."""

import bz2
import gzip
import io
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any

START_BYTES = 512
PACKINGS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh": ("bzip2", bz2.open),
}
_MOST_IDLE_BYTES = 2**21  # A block of bzip2 has under half of this.


class _Reader(io.RawIOBase):
    """`take(n)` returns up to n bytes, and none only at the end."""

    def __init__(self, take: Callable[[int], bytes]) -> None:
        self._take = take

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def with_start(file: Any) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a buffered file, and all of it. `peek` may see one byte of a pipe."""
    start = io.BytesIO(file.read(START_BYTES))
    return start.getvalue(), io.BufferedReader(_Reader(lambda n: start.read(n) or file.read1(n)))


def unpacked(start: bytes, file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """The same for the contents of a file that may be compressed."""
    for mark, (name, opener) in PACKINGS.items():
        if start.startswith(mark):
            return with_start(_decompressing(file, name, opener))
    return start, file


def _decompressing(packed: IO[bytes], name: str, opener: Callable[[Any], Any]) -> IO[bytes]:
    idle = 0

    def feed(size: int) -> bytes:
        """gzip would skip a name, padding or empty blocks without end."""
        nonlocal idle
        idle += len(data := packed.read(size))
        if idle > _MOST_IDLE_BYTES:
            raise OSError(f"{_MOST_IDLE_BYTES >> 20} MiB of it hold nothing")
        return data

    contents = opener(SimpleNamespace(read=feed))

    def take(size: int) -> bytes:
        nonlocal idle
        idle = 0
        try:
            return bytes(contents.read1(size))
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"its {name} data is damaged: {error}") from error

    return io.BufferedReader(_Reader(take))
