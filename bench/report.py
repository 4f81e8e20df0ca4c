"""Print a result file's summary and draw its chart: `python -m bench.report FILE`."""

import sys
from pathlib import Path

from cholsolve.measure.benchmark.report import finish

if __name__ == "__main__":
    print(*finish(Path(sys.argv[1])), sep="\n")
