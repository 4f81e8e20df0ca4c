"""Locks and helper threads that still work in a forked child and while Python shuts down."""

import contextlib
import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar, TypeVarTuple, cast

_Result = TypeVar("_Result")
_Item = TypeVar("_Item")
_Key = TypeVarTuple("_Key")


class Lock:
    """A reentrant lock that a forked child finds free, since its holder is not there to free it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def once(function: Callable[[*_Key], _Result]) -> Callable[[*_Key], _Result]:
    """Like `functools.cache`, but threads that arrive together share one call and its result."""
    results: dict[Hashable, _Result] = {}
    lock = Lock()

    @functools.cache  # Only for speed: a hit then runs no Python.
    def cached(*key: *_Key) -> _Result:
        with lock:
            if key not in results:
                results[key] = function(*key)
            return results[key]

    return cast(Callable[[*_Key], _Result], functools.update_wrapper(cached, function, updated=()))


def map_in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`map` on all cores. A ThreadPoolExecutor would refuse once the main thread has ended."""
    items = list(items)
    waiting, results = deque(enumerate(items)), {}

    def work() -> None:
        # An item that fails is run again below, so that the caller gets its exception.
        with contextlib.suppress(Exception):
            while True:
                at, item = waiting.popleft()
                results[at] = function(item)

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # From Python 3.12, no thread starts during exit.
            for _ in range(min(len(items), len(os.sched_getaffinity(0))) - 1):
                (helper := threading.Thread(target=work)).start()
                helpers.append(helper)
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.join()
    return [results[at] if at in results else function(item) for at, item in enumerate(items)]


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """For native code with locks of its own, such as NVRTC's, which a child would inherit held.

    Threads may be inside together, but may not nest it.
    """
    busy = threading.Lock()
    with busy:
        with _forking:
            _busy.add(busy)
        yield


def _before_fork() -> None:
    _forking.acquire()
    for busy in list(_busy):
        with busy:
            pass


def _in_child() -> None:
    _forking.release()
    for lock in _locks:
        lock._lock = threading.RLock()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
_busy: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()
_forking = threading.Lock()
os.register_at_fork(before=_before_fork, after_in_parent=_forking.release, after_in_child=_in_child)
