"""The emulator runs launches in the order of their plan. A card may take either stream first."""

from contextlib import contextmanager
from unittest import mock

from cholsolve.runtime.executor import Executable
from cholsolve.runtime.plan import Phase, Wait
from cholsolve.tuning.active import preferring


def reordered(steps, first):
    """The launches and waits, with stream `first` as far ahead as its waits allow."""
    queues = [[], []]
    for place, step in enumerate(steps):
        if not isinstance(step, Phase):
            queues[step.stream].append((place, step))
    eager, lazy = queues[first], queues[1 - first]
    while eager or lazy:
        blocked = not eager or (isinstance(eager[0][1], Wait) and lazy and lazy[0][0] < eager[0][0])
        yield (lazy if blocked else eager).pop(0)[1]


@contextmanager
def stream_first(device, first):
    """Plans that are built in this context run in that order."""
    original = Executable.__init__

    def init(self, plan, device):
        plan.steps = list(reordered(plan.steps, first))
        original(self, plan, device)

    # A table of its own keeps these plans apart from the cached ones.
    with preferring(device.sm, []), mock.patch.object(Executable, "__init__", init):
        yield
