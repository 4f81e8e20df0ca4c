"""Hypothesis strategies for shapes, layouts and dtypes."""

from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from cholsolve.tuning.table import DTYPES
from tests.support.devices import LAYOUTS

layouts, dtypes = st.sampled_from(LAYOUTS), st.sampled_from(DTYPES)
orders = st.integers(1, 40) | st.integers(60, 140)
batches = mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3)
