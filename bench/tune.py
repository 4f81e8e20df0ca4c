"""Time each row's candidates on this card, and write the winners to the package: `make tune`."""

import sys

from bench.rehearsal import StoppedWatch, find_machine, parser_for
from cholsolve.measure.tuner import Stopwatch, rows_in_order, tune
from cholsolve.tuning import measured
from cholsolve.tuning.active import default_table
from cholsolve.tuning.table import DTYPES


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("tune", __doc__)
    parser.add_argument("--seconds", type=float, default=300, help="start no row after this long")
    parser.add_argument("--op", nargs="+", choices=sorted({r.operation for r in rows_in_order(90)}))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    options = parser.parse_args(arguments)

    machine = find_machine(options.rehearse)
    sm = machine.device.sm
    rows = [row for row in rows_in_order(sm) if row.dtype in options.dtype]
    if options.op:
        rows = [row for op in options.op for row in rows if row.operation == op]
    package = measured.path_for(sm)
    files = [package, options.results / package.name]
    files = [options.results / "rehearsal-rows.json"] if options.rehearse else files
    stopwatch = StoppedWatch if options.rehearse else Stopwatch
    tune(machine, default_table(sm), rows, files, seconds=options.seconds, stopwatch=stopwatch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
