"""Streams, events and graphs. Launches run at once, in program order; what the streams
leave unordered is passed to the race checker."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from cholsolve.emulator.library import EmulatorError

Serials = tuple[int, int]  # A launch, as the range of its blocks' serial numbers.


@dataclass
class Graph:
    """Captured work. Like a CUDA graph it holds addresses, and owns only what it is given."""

    origin: "Stream"
    streams: list["Stream"]
    steps: "list[tuple[Stream, Callable[[Stream], None] | Event]]"
    kept: list[object] = field(default_factory=list)

    def launch(self, stream: "Stream") -> None:
        replays = {captured: Stream(stream.in_flight) for captured in self.streams}
        replays[self.origin] = stream
        events: dict[int, Event] = {}
        for captured, step in self.steps:
            replay = replays[captured]
            if not isinstance(step, Event):
                step(replay)
            elif id(step) in events:
                replay.wait_event(events[id(step)])
            else:
                events[id(step)] = replay.record()


class Event(NamedTuple):
    after: frozenset[object]
    graph: Graph | None
    in_flight: set[Serials]

    @property
    def done(self) -> bool:
        return self.after.isdisjoint(self.in_flight)


class Stream:
    """As much of `cupy.cuda.Stream` as the runtime and its tests use."""

    def __init__(self, in_flight: set[Serials]) -> None:
        self.in_flight = in_flight  # The device's launches that the host has not waited for.
        self._after: set[object] = set()  # What this stream's next launch is ordered after.
        self._graph: Graph | None = None
        self._last_captured: object = None

    def concurrent(self) -> list[Serials]:
        return sorted(self.in_flight - self._after)

    def submit(self, work: Callable[["Stream"], None]) -> None:
        if self._graph is None:
            work(self)
        else:
            self._graph.steps.append((self, work))
            self._last_captured = object()
            self._after.add(self._last_captured)

    def ran(self, launch: Serials) -> None:
        self.in_flight.add(launch)
        self._after.add(launch)

    def record(self) -> Event:
        event = Event(frozenset(self._after), self._graph, self.in_flight)
        if self._graph is not None:
            self._graph.steps.append((self, event))
        return event

    def wait_event(self, event: Event) -> None:
        if self._graph is not None and event.graph is not self._graph:
            raise EmulatorError("a capturing stream waits for an event from outside its graph")
        self._after |= event.after
        if event.graph is not None:
            if self._graph is None:
                self._graph = event.graph
                event.graph.streams.append(self)
            event.graph.steps.append((self, event))

    def synchronize(self) -> None:
        if self._graph is not None:
            raise EmulatorError("the host synchronizes with a stream during its capture")
        self.in_flight -= self._after
        self._after.clear()

    def is_capturing(self) -> bool:
        return self._graph is not None

    def keep_for_graph(self, resources: object) -> None:
        assert self._graph is not None
        self._graph.kept.append(resources)

    def begin_capture(self) -> None:
        self._graph = Graph(self, [self], [])

    def end_capture(self) -> Graph:
        graph = self._graph
        if graph is None:
            raise EmulatorError("end_capture without begin_capture")
        loose_ends = {stream._last_captured for stream in graph.streams} - {None} - self._after
        for stream in graph.streams:
            stream._graph = stream._last_captured = None
        if loose_ends:
            raise EmulatorError("a stream that joined the capture was never waited for")
        return graph
