"""The dtypes that operands may have."""

import numpy as np
import torch

NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in (
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float32", "float64", "complex64", "complex128"),
    )
}
TORCH_DTYPES = {ours: theirs for theirs, ours in NUMPY_DTYPES.items()}
