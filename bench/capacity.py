"""How many processes that use the card a machine can run at once."""

import math
import os
import re
from pathlib import Path

# For each process: CUDA's context, its libraries and PyTorch, and the arrays of a large test.
HOST_BYTES = 3 * 2**30
CARD_BYTES = 2 * 2**30
_PROC, _CGROUP = Path("/proc"), Path("/sys/fs/cgroup")


def _quota(name: str) -> list[int]:
    """A container's limit, which the host's own figures do not show. Empty if there is none."""
    words = (_CGROUP / name).read_text().split() if (_CGROUP / name).exists() else []
    return [] if "max" in words else [*map(int, words)]


def cores() -> int:
    share = _quota("cpu.max")
    count = len(os.sched_getaffinity(0))
    return min(count, math.ceil(share[0] / share[1])) if share else count


def free_host_memory() -> int:
    (kibibytes,) = re.findall(r"MemAvailable: *(\d+)", (_PROC / "meminfo").read_text())
    return min([1024 * int(kibibytes), *_quota("memory.max")])


def processes(free_on_card: int) -> int:
    return max(1, min(cores(), free_host_memory() // HOST_BYTES, free_on_card // CARD_BYTES))
