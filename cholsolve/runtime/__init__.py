"""Views, plans, the compiler and the devices that run plans."""

# The words in which the layers above describe their work.
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.device import Device
from cholsolve.runtime.plan import Argument, Grid, Plan, Scalar, Stream, Workspace
from cholsolve.runtime.view import DType, View, ceil_div
