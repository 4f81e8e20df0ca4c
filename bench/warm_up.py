"""Fill CuPy's kernel cache for one dtype: `python -m bench.warm_up DTYPE SECONDS`.

The inputs and residuals need many of CuPy's own kernels. Nothing is timed here, so they can be
compiled on all cores at once, and not one by one in the benchmark's time.
"""

import time

from bench.rehearsal import find_machine, parser_for
from cholsolve.measure.families import BENCHMARKS, HEADLINE, Problem, case_for
from cholsolve.tuning.table import DTYPES


def main() -> None:
    parser = parser_for("warm_up", __doc__)
    parser.add_argument("dtype", choices=DTYPES)
    parser.add_argument("seconds", type=float, help="start no route after this long")
    options = parser.parse_args()

    deadline, machine = time.monotonic() + options.seconds, find_machine(options.rehearse)
    for op in sorted(BENCHMARKS, key=lambda op: op != HEADLINE):
        case = case_for(Problem(op, options.dtype, 2, 8, 2), machine.xp)
        for route in case.rivals(machine):
            if time.monotonic() > deadline:
                return
            if route.kind == "vendor" and not route.gated:
                residual = case.error(route.answer())
                print(f"{op}, {route.name}: residual {residual:.1e}")


if __name__ == "__main__":
    main()
