"""Gaussian process regression: a likelihood and a fit. Writes gaussian_process.png."""

import math

from backend import on_gpu, to_host, xp
from matplotlib.figure import Figure

import cholsolve

n, noise = 4000 if on_gpu else 150, 0.2
random = xp.random.default_rng(0)
x = 10 * random.random(n) ** 2
y = xp.sin(x) + noise * random.standard_normal(n)
grid = xp.linspace(-1, 13, 200)


def kernel(s: xp.ndarray, t: xp.ndarray) -> xp.ndarray:
    return xp.exp(-0.5 * (s[:, None] - t) ** 2)


covariance = kernel(x, x) + noise**2 * xp.eye(n)
factor, jitter = cholsolve.cholesky_jitter(covariance)
weights = cholsolve.cho_solve(factor, y)
log_likelihood = -0.5 * (y @ weights + cholsolve.cho_logdet(factor) + n * math.log(2 * math.pi))
# The derivative of the likelihood with respect to the noise variance.
slope = 0.5 * (weights @ weights - xp.trace(cholsolve.cho_inverse(factor)))

cross = kernel(x, grid)
mean = cholsolve.gemm(cross, weights, trans_a="T")
deviation = xp.sqrt(1 - (cholsolve.solve_triangular(factor, cross, upper=False) ** 2).sum(axis=0))
print(
    f"log-likelihood {float(log_likelihood):.2f}, slope {float(slope):.2f}, jitter {float(jitter)}"
)

figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.add_subplot(title="Gaussian process fit", xlabel="x", ylabel="y")
spread = 2 * xp.sqrt(deviation**2 + noise**2)  # Of a new observation, which has noise of its own.
band = to_host(grid), to_host(mean - spread), to_host(mean + spread)
axes.fill_between(*band, alpha=0.25, label="95% of new observations")
axes.plot(to_host(x), to_host(y), "k.", markersize=3, label="data")
axes.plot(to_host(grid), to_host(mean), label="mean")
figure.legend(loc="outside lower center", ncols=3)
figure.savefig("gaussian_process.png")
