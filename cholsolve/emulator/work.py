"""Estimates how long a plan would take the emulator, so that hours are refused at once."""

from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import View

# Moving an element costs the emulator about as much as this many multiply-adds.
ELEMENT_WORK = 50
# How many times an iterative kernel goes over its matrix, by the start of its name.
_SWEEPS = {"syev": 10, "geev": 100, "gesvj": 100}


def require_within(limit: float, work: float) -> None:
    if work > limit:
        raise ValueError(
            f"this call needs more than {limit:.0e} operations, which would take the emulator "
            "hours. Use a GPU"
        )


class MeteredPlan(Plan):
    """Counts for each launch its largest matrix, times the shortest side of any."""

    def __init__(self, slots: int, resident_limit: int, work_limit: float) -> None:
        super().__init__(slots, resident_limit)
        self._work, self._work_limit = 0, work_limit

    def add(self, launch: Launch) -> None:
        super().add(launch)
        sides = [view.shape[-2:] for view in launch.arguments if isinstance(view, View)]
        sides = [pair for pair in sides if len(pair) == 2 and pair != (1, 1)] or [(1, 1)]
        area, depth = max(rows * cols for rows, cols in sides), min(map(min, sides))
        sweeps = _SWEEPS.get(launch.kernel.name.partition("_")[0], 1)
        self._work += launch.grid.matrices * area * sweeps * (depth + ELEMENT_WORK)
        require_within(self._work_limit, self._work)
