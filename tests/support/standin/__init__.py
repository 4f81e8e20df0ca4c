"""A stand-in CUDA driver, over which the unmodified CuPy runs with no GPU. Also a pytest plugin.

It shows that our calls of CuPy are right, and nothing about hardware. See docs/emulator.md.
"""

import functools
import importlib.util
import os
import sys

import numpy as np
import wrapt

from tests.support.standin import bindings, kernels
from tests.support.standin.driver import Driver

_SIZED_FOR_A_CARD = "its size is for a card, and would take the emulator hours"
_CHILDREN = "a child process has no stand-in driver"
# By a part of each test's id.
SKIPPED = {
    "batch_past_2_to_the_31_elements": _SIZED_FOR_A_CARD,
    "test_a_batch_of_large_matrices": _SIZED_FOR_A_CARD,
    "test_a_torch_tensor_on_a_side_stream": "PyTorch's own CUDA streams need a card",
    "test_the_hand_off_to_cusolver": "the stand-in has no cuSOLVER",
    "test_the_benchmark_checks_both": "it hands NumPy a CPU tensor, and here all are CUDA ones",
    "dask/test_cluster.py": _CHILDREN,
}


@functools.cache
def install(*, when_imported=False):
    """Give this process two cards. CuPy is imported now, or left for the program to import."""
    assert "cupy" not in sys.modules, "CuPy takes CUDA's functions when it is imported"
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is compiled for a card, with a runtime of its own.
    bindings.redirect(driver := Driver())
    if when_imported:
        wrapt.register_post_import_hook(functools.partial(_adapt, driver), "cupy")
    else:
        _adapt(driver, importlib.import_module("cupy"))
    return driver


def _adapt(driver, cupy):
    assert cupy.is_available(), f"CuPy {cupy.__version__} bypasses cuda.bindings: use 14.3 or newer"
    driver.module_for_card = cupy.cuda.compiler._compile_module_with_cache
    cupy.cuda.compiler._compile_module_with_cache = kernels.module_for_host
    cupy.random.default_rng = _HostGenerator


class _HostGenerator:
    """CuPy's generator is compiled for a card too. This one has those of its methods that NumPy's
    has, with the same parameters."""

    def __init__(self, seed):
        self._generator = np.random.default_rng(seed)

    def __getattr__(self, name):
        import cupy

        getattr(cupy.random.Generator, name)
        return lambda *a, **k: cupy.asarray(getattr(self._generator, name)(*a, **k))


def pytest_load_initial_conftests():
    """Before tests/conftest.py asks CuPy for a card."""
    driver = install()
    if importlib.util.find_spec("torch"):
        from tests.support.standin import tensors

        tensors.move_to_card(driver)


def pytest_collection_modifyitems(items):
    import pytest

    for item in items:
        for part, reason in SKIPPED.items():
            if part in item.nodeid:
                item.add_marker(pytest.mark.skip(reason=f"{item.nodeid.split('[')[0]}: {reason}"))
