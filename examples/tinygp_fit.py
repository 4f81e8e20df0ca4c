"""Plain JAX on cholsolve's kernels: tinygp fits a Gaussian process, and predicts with it."""

import jax
import jax.numpy as jnp
import numpy as np
from tinygp import GaussianProcess, kernels

import cholsolve.jax

on_gpu = jax.default_backend() == "gpu"
cholsolve.jax.enable(cpu=not on_gpu)  # The only line that is not JAX's.
jax.config.update("jax_enable_x64", True)

n = 4000 if on_gpu else 30
random = np.random.default_rng(0)
x = random.uniform(0, 10, n)
y = np.sin(x) + 0.2 * random.standard_normal(n)


def model(parameters: jax.Array) -> GaussianProcess:
    """The parameters are the logarithms of an amplitude, a length and the noise."""
    amplitude, length, noise = jnp.exp(parameters)
    return GaussianProcess(amplitude**2 * kernels.ExpSquared(length), x, diag=noise**2)


def loss(parameters: jax.Array) -> jax.Array:
    return -model(parameters).log_probability(y) / n


def step(parameters: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
    value, gradient = jax.value_and_grad(loss)(parameters)
    return parameters - 0.5 * gradient, value


parameters, losses = jax.lax.scan(step, jnp.zeros(3), length=20)
grid = np.linspace(1, 9, 17)
mean = model(parameters).predict(y, grid)

print(f"negative log-likelihood of a point: {losses[0]:.3f}, then {losses[-1]:.3f}")
print(f"noise: {jnp.exp(parameters[2]):.2f} (truly 0.20)")
print(f"largest error of the mean: {abs(mean - np.sin(grid)).max():.2f}")
