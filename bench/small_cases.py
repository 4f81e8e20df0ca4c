"""Every kernel once on small, ragged input, for compute-sanitizer to watch."""

import sys

from cholsolve.api import placement
from cholsolve.measure.config_gate import gate
from cholsolve.tuning.active import default_table


def main(dtypes: list[str]) -> int:
    device = placement.host_device()
    if placement.why_no_gpu() is None:
        import cupy

        cupy.cuda.set_allocator(None)  # The pool's slack would hide small overruns.
    rows = {(r.dtype, r.config): r for r in default_table(device.sm).rows if r.dtype in dtypes}
    misses = [row for row in rows.values() if not gate(device, row, row.config) <= 1]
    print(*misses, f"{len(rows)} configurations, {len(misses)} wrong", sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
