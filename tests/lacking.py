"""Skips the tests that need what a machine may lack: an optional package, or a large card."""

import importlib.util
import sys
from unittest import mock

import pytest

OPTIONAL = {"dask", "distributed", "expecttest", "gpytorch", "matplotlib", "sklearn", "torch"}
OPTIONAL |= {"cffi", "jax", "tinygp"}
# The free GiB that a test needs on a card, by the first of these that is a part of its name.
LARGE = {"test_a_batch_past_2_to_the_31": 19, "past_2_to_the_31": 9}


def _absent(error):
    """Why to skip, if `error` comes from importing an optional package that is not installed."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError):
            package = (error.name or "").partition(".")[0]
            if package in OPTIONAL and not importlib.util.find_spec(package):
                return f"{package} is not installed"
        error = error.__cause__
    return None


def _skipping(report, call, node):
    if report.failed and call.excinfo and (reason := _absent(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, f"Skipped: {reason}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _skipping(report, report.call, collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _skipping((yield), call, item)


def stand_in_for_hypothesis():
    """Without it only the property-based tests are skipped, and not the files that hold them."""
    if importlib.util.find_spec("hypothesis"):
        return
    hypothesis, skip = mock.MagicMock(), pytest.mark.skip(reason="hypothesis is not installed")
    hypothesis.given.return_value = skip
    hypothesis.settings.return_value = hypothesis.example.return_value = lambda test: test
    for name in "", ".strategies", ".extra", ".extra.numpy":
        sys.modules[f"hypothesis{name}"] = hypothesis


def require_card_memory(name):
    needed = next((size for part, size in LARGE.items() if part in name), 0)
    if needed:
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()
        if cupy.cuda.runtime.memGetInfo()[0] < needed * 2**30:
            pytest.skip(f"needs {needed} GiB free on the card")
