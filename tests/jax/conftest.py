"""Tests of cholsolve.jax, on two devices of JAX's CPU platform."""

import pytest


@pytest.fixture(autouse=True)
def _jax_gets_its_kernels_back():
    """With x64, so that an array keeps the dtype which a test gives it."""
    import jax

    import cholsolve.jax

    with jax.enable_x64():
        yield
    cholsolve.jax.disable()
