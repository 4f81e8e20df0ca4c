"""`enable()` puts cholsolve's kernels under CuPy's own linear algebra, for unchanged programs.

cholsolve's own functions take CuPy arrays without it.
"""

from cholsolve.cupy.drop_in import disable, enable

__all__ = ["disable", "enable"]
