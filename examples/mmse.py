"""An MMSE equalizer for a MIMO receiver: a channel for each frequency, shared by many symbols."""

from backend import on_gpu, xp

import cholsolve

frequencies, symbols = (3300, 140) if on_gpu else (12, 14)
receivers, transmitters, noise = 16, 4, 0.05
random = xp.random.default_rng(0)


def gaussian(*shape: int) -> xp.ndarray:
    parts = random.standard_normal((2, *shape), dtype="float32")
    return (parts[0] + 1j * parts[1]) * 0.5**0.5


def nearest_symbol(values: xp.ndarray) -> xp.ndarray:
    return (xp.sign(values.real) + 1j * xp.sign(values.imag)) * 0.5**0.5


channel = gaussian(frequencies, 1, receivers, transmitters)
sent = nearest_symbol(gaussian(frequencies, symbols, transmitters, 1))
received = cholsolve.gemm(channel, sent) + noise**0.5 * gaussian(frequencies, symbols, receivers, 1)

# (H^H H + noise I)^-1 H^H y. Each factor is broadcast over its symbols, and never copied.
gram = cholsolve.gemm(channel, channel, trans_a="C") + noise * xp.eye(transmitters, dtype="float32")
estimate = cholsolve.cho_solve(
    cholsolve.cholesky(gram), cholsolve.gemm(channel, received, trans_a="C")
)
print(f"symbol errors: {int((nearest_symbol(estimate) != sent).sum())} of {sent.size}")
