"""Keeps memory alive for as long as enqueued work may use it.

CuPy's pool hands freed memory out again only on the stream that allocated it, so ordinary scratch
needs nothing from here.
"""

from cholsolve.runtime.device import Device, Event
from cholsolve.runtime.threads import Lock

# A CUDA graph keeps nothing alive and never says when it dies, so what its launches use stays.
_for_graphs: list[object] = []
_until_done: list[tuple[Event, object]] = []
_lock = Lock()


def keep_for_graph(resources: object) -> None:
    _for_graphs.append(resources)


def keep_until_done(device: Device, arrays: object) -> None:
    """Hold another library's arrays until the current stream is past this point.

    Its allocator knows nothing of our stream, and would reuse a temporary under a running kernel.
    They are let go by a later call of this function.
    """
    stream = device.current_stream()
    if stream.is_capturing():
        keep_for_graph(arrays)
        return
    with _lock:
        _until_done.append((device.record(stream), arrays))
        _until_done[:] = [entry for entry in _until_done if not entry[0].done]
