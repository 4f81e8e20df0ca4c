"""Points the functions of the CUDA runtime and driver at the methods of a Python object.

CuPy copies their addresses, once, from the capsules that two Cython modules of cuda.bindings
export. Changing the capsules before that leaves CuPy itself untouched.
"""

import ctypes
import pkgutil
import re
import sys
import threading

from cuda.bindings import cydriver, cyruntime


class _Late:
    """Part of cuda.bindings, which also copies the addresses when it is imported."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, name):
        return getattr(pkgutil.resolve_name(f"cuda.bindings.{self._name}"), name)


runtime = _Late("runtime")
Status = _Late("runtime:cudaError_t")  # The driver's numbers are the same, for all used here.

_INT = re.compile(r"(unsigned )?int|enum \w+|cudaError_t|CUresult|CUfunction_attribute")
_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_point_at = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


class CudaError(Exception):
    """Raised with the status to return, and a message."""


class _LastError(threading.local):
    """No exception can cross C, so its text becomes CUDA's description of the status."""

    def __init__(self):
        self.name, self.text = ctypes.create_string_buffer(100), ctypes.create_string_buffer(4000)

    def catching(self, driver, name):
        def call(*arguments, is_finalizing=sys.is_finalizing):
            if is_finalizing():  # The driver's modules may be gone.
                return 0
            try:
                getattr(driver, name)(*arguments)
            except BaseException as error:  # ctypes would print it, and report success.
                status = error.args[0] if isinstance(error, CudaError) else Status.cudaErrorUnknown
                self.name.value, self.text.value = status.name.encode(), repr(error).encode()[:3999]
                return status
            return 0

        return call

    def cudaGetErrorName(self, status):
        return ctypes.addressof(self.name)

    def cudaGetErrorString(self, status):
        return ctypes.addressof(self.text)

    def cuGetErrorName(self, status, out):
        word_at(out).value = ctypes.addressof(self.name)
        return 0

    def cuGetErrorString(self, status, out):
        word_at(out).value = ctypes.addressof(self.text)
        return 0

    def cudaGetLastError(self):
        return 0


int_at, word_at = ctypes.c_int.from_address, ctypes.c_size_t.from_address


def redirect(driver):
    """A method gets each argument as an int, and raises to fail. A missing one fails by name."""
    assert "cuda.bindings.runtime" not in sys.modules
    last = _LastError()
    for name, capsule in (cyruntime.__pyx_capi__ | cydriver.__pyx_capi__).items():
        # Such as "cudaError_t (void **, size_t)".
        types = [text.strip() for text in re.split("[(,]", _signature_of(capsule).decode()[:-1])]
        if hasattr(last, name) or types[0] in ("cudaError_t", "CUresult"):
            widths = [
                ctypes.c_int if _INT.fullmatch(t) else ctypes.c_size_t for t in types if t != "void"
            ]
            callback = ctypes.CFUNCTYPE(*widths)(getattr(last, name, last.catching(driver, name)))
            # Never freed: CuPy still calls CUDA while Python shuts down.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
            _point_at(capsule, ctypes.cast(callback, ctypes.c_void_p))
