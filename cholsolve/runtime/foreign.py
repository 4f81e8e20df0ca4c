"""Functions of NVIDIA's libraries that CuPy does not wrap."""

import ctypes
from typing import Any

DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}  # cudaDataType
# Parameters after the handle: p for a pointer, i for an int and l for 64 bits.
SYEV_BATCHED = {"XsyevBatched_bufferSize": "piiliplipippl", "XsyevBatched": "piiliplipiplplpl"}


def through_ctypes(library: str, name: str, parameters: str) -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    symbol = ("cusolverDn" if library == "cusolver" else library) + name[0].upper() + name[1:]
    function = ctypes.CDLL(load_nvidia_dynamic_lib(library).abs_path)[symbol]
    kinds: dict[str, Any] = {"p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_int64}
    function.argtypes = [kinds[letter] for letter in f"p{parameters}"]

    def check(status: Any, *_: Any) -> Any:
        if status:
            raise RuntimeError(f"{symbol} returned status {status}")
        return status

    function.errcheck = check
    return function
