"""Gives the emulator's streams CUDA's graph capture, and each thread a current one, on import."""

import contextlib
import contextvars
from dataclasses import dataclass, field
from typing import NamedTuple

from cholsolve.emulator import device, streams
from cholsolve.emulator.library import EmulatorError


@dataclass
class Graph:
    """Captured work. Like a CUDA graph it holds addresses, and owns only what it is given."""

    origin: object
    streams: list
    steps: list  # Each is a stream, and its work or an event.
    kept: list = field(default_factory=list)

    def launch(self, stream):
        replays = {captured: Stream(stream.in_flight) for captured in self.streams}
        replays[self.origin] = stream
        events = {}
        for captured, step in self.steps:
            replay = replays[captured]
            if not isinstance(step, CapturedEvent):
                step(replay)
            elif id(step) in events:
                replay.wait_event(events[id(step)])
            else:
                events[id(step)] = replay.record()


class CapturedEvent(NamedTuple):
    after: frozenset
    graph: Graph


class Stream(streams.Stream):
    _graph = _last_captured = None

    def submit(self, work):
        if self._graph is None:
            return work(self)
        self._graph.steps.append((self, work))
        self._last_captured = object()
        self._after.add(self._last_captured)

    def record(self):
        if self._graph is None:
            return super().record()
        self._graph.steps.append(
            (self, event := CapturedEvent(frozenset(self._after), self._graph))
        )
        return event

    def wait_event(self, event):
        graph = event.graph if isinstance(event, CapturedEvent) else None
        if self._graph is not None and graph is not self._graph:
            raise EmulatorError("a capturing stream waits for an event from outside its graph")
        super().wait_event(event)
        if graph is not None:
            if self._graph is None:
                self._graph = graph
                graph.streams.append(self)
            graph.steps.append((self, event))

    def synchronize(self):
        if self._graph is not None:
            raise EmulatorError("the host synchronizes with a stream during its capture")
        super().synchronize()

    def is_capturing(self):
        return self._graph is not None

    def begin_capture(self):
        self._graph = Graph(self, [self], [])

    def end_capture(self):
        graph = self._graph
        if graph is None:
            raise EmulatorError("end_capture without begin_capture")
        loose_ends = {stream._last_captured for stream in graph.streams} - {None} - self._after
        for stream in graph.streams:
            stream._graph = stream._last_captured = None
        if loose_ends:
            raise EmulatorError("a stream that joined the capture was never waited for")
        return graph


def _upload(emulator, array, upload=device.Emulator.upload):
    if emulator.current_stream().is_capturing():
        raise EmulatorError("a copy from the host during capture")
    return upload(emulator, array)


_current = contextvars.ContextVar("current", default=(None, None))


@contextlib.contextmanager
def _using(emulator, stream):
    token = _current.set((emulator, stream))
    try:
        yield
    finally:
        _current.reset(token)


def _current_stream(emulator):
    owner, stream = _current.get()
    return stream if owner is emulator else emulator._default_stream


device.Stream, device.Emulator.upload = Stream, _upload
device.Emulator.using, device.Emulator.current_stream = _using, _current_stream
device.Emulator.keep_for_graph = lambda _, stream, resources: stream._graph.kept.append(resources)
