"""The checks of `python -m cholsolve check` for some dtypes, for compute-sanitizer to watch."""

import sys

from cholsolve.dispatch import placement
from cholsolve.measure.check import suite


def main(dtypes: list[str]) -> int:
    device = placement.host_device()
    if placement.why_no_gpu() is None:
        import cupy

        cupy.cuda.set_allocator(None)  # The pool's slack would hide small overruns.
    checks = [check for check in suite.checks_for(device) if check.dtype in dtypes]
    misses = [f"{o.check.name}: {o.failure}" for o in suite.run(checks, device) if o.failure]
    print(*misses, f"{len(checks)} checks, {len(misses)} wrong", sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
