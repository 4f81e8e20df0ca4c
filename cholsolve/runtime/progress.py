"""Shows slow work on a terminal. A pipe or a log gets nothing."""

import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_DELAY_SECONDS = 1.5  # Work that ends sooner shows nothing.
_TICK_SECONDS = 0.25


class Progress:
    def __init__(self, bar: Any = None) -> None:
        self._bar = bar

    def advance(self) -> None:
        if self._bar is not None:
            with self._bar.get_lock():
                self._bar.n += 1

    def print(self, line: str) -> None:
        """To standard output, above the bar."""
        if self._bar is None:
            print(line, flush=True)
            return
        with self._bar.get_lock():
            self._bar.clear(nolock=True)  # The next tick draws it again.
            print(line, flush=True)


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # A service may have replaced or closed it.
        return False


@contextmanager
def progress(task: str, steps: int | None = None) -> Iterator[Progress]:
    """Without `steps`, only a clock runs."""
    # Even a disabled tqdm starts a thread and takes a lock, which a forked child may find held.
    if steps == 0 or not _on_terminal():
        yield Progress()
        return
    from tqdm import tqdm

    layout = "{desc} {n}/{total} |{bar}| {elapsed}" if steps else "{desc} {elapsed}"
    options: Any = {"bar_format": layout, "delay": _DELAY_SECONDS, "miniters": 0, "leave": False}
    # A new pseudo-terminal, such as a container's, reports no size, and tqdm would draw nothing.
    options |= {"ncols": min(shutil.get_terminal_size().columns - 1, 64), "nrows": 20}
    with tqdm(desc=f"cholsolve: {task}", total=steps, **options) as bar:
        done = threading.Event()

        def tick() -> None:  # One step may take longer than a user will wait in silence.
            while not done.wait(_TICK_SECONDS):
                with bar.get_lock():
                    bar.update(0)

        with suppress(RuntimeError):  # From Python 3.12, no thread starts during exit.
            threading.Thread(target=tick, daemon=True).start()
        try:
            yield Progress(bar)
        finally:
            done.set()
