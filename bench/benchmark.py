"""Time ours and the vendor's on every shape: `make bench`."""

import math
import sys
import time

from bench.options import parser_for
from bench.shapes import SHAPES
from cholsolve.measure.benchmark.result_file import ResultFile
from cholsolve.measure.benchmark.run import measure, problems
from cholsolve.measure.cases import CASES
from cholsolve.measure.gpu import find_machine
from cholsolve.tuning.table import DTYPES


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("benchmark", __doc__)
    parser.add_argument("--op", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--resume", action="store_true", help="measure only the missing rows")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    options = parser.parse_args(arguments)

    end = time.monotonic() + options.seconds
    machine = find_machine(options.rehearse)
    wanted = problems({op: SHAPES[op] for op in options.op}, options.dtype, options.rehearse)
    results = ResultFile(options.results, machine)
    return measure(machine, results, wanted, options.resume, end - time.monotonic())


if __name__ == "__main__":
    sys.exit(main())
