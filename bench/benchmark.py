"""Time ours and the vendor's on every shape: `make bench`."""

import math
import sys
import time

from bench.rehearsal import find_machine, parser_for, result_file, within_reach
from cholsolve.measure.benchmark.run import measure, problems
from cholsolve.measure.families import BENCHMARKS
from cholsolve.tuning.table import DTYPES


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("benchmark", __doc__)
    parser.add_argument("--op", nargs="+", choices=sorted(BENCHMARKS), default=sorted(BENCHMARKS))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--resume", action="store_true", help="measure only the missing rows")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    options = parser.parse_args(arguments)

    end = time.monotonic() + options.seconds
    machine = find_machine(options.rehearse)
    wanted = within_reach(problems(options.op, options.dtype), machine)
    results = result_file(options.results, machine)
    return measure(machine, results, wanted, options.resume, end - time.monotonic())


if __name__ == "__main__":
    sys.exit(main())
