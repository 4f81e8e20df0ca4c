"""`python -m cholsolve`."""

import sys

from cholsolve.cli.factor import gaussian_process_kernel
from cholsolve.cli.main import main

__all__ = ["gaussian_process_kernel", "main"]

if __name__ == "__main__":
    sys.exit(main())
