"""The way from a call to its launches: signatures, binding and its cache, and placement."""

# The words in which the layers above declare and call operations.
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import Failure
from cholsolve.dispatch.operation import OPERATIONS, Describe, Operation, Options
from cholsolve.dispatch.options import choose, flag, transposes
from cholsolve.dispatch.prepared import Job
from cholsolve.dispatch.signature import INT32, Array, Core, DType, Outputs, Shape, Signature
