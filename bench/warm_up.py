"""Fill CuPy's kernel cache for one dtype: `python -m bench.warm_up DTYPE SECONDS`.

The inputs and residuals need many of CuPy's own kernels. Nothing is timed here, so they can be
compiled on all cores at once, and not one by one in the benchmark's time.
"""

import argparse
import time

from cholsolve.measure.benchmark.headline import HEADLINE
from cholsolve.measure.case import Problem
from cholsolve.measure.cases import CASES, prepare
from cholsolve.measure.gpu import find_machine
from cholsolve.tuning.table import DTYPES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.warm_up", description=__doc__)
    parser.add_argument("dtype", choices=DTYPES)
    parser.add_argument("seconds", type=float, help="start no route after this long")
    parser.add_argument("--rehearse", action="store_true", help="try the steps without a GPU")
    options = parser.parse_args()

    deadline, machine = time.monotonic() + options.seconds, find_machine(options.rehearse)
    for op in sorted(CASES, key=lambda op: op != HEADLINE):
        case = prepare(machine, Problem(op, options.dtype, 2, 8, 2))
        for route in case.routes:
            if time.monotonic() > deadline:
                return
            if route.kind == "vendor" and not route.gated:
                residual = case.residual(case.result(route))
                print(f"{op}, {route.name}: residual {residual:.1e}")


if __name__ == "__main__":
    main()
