"""Fits a Gaussian process's length scale, amplitude and noise with torch.optim."""

import math

import torch

import cholsolve.torch as linalg

device = "cuda" if torch.cuda.is_available() else "cpu"
n = 4000 if device == "cuda" else 80
torch.manual_seed(0)
x = 10 * torch.rand(n, dtype=torch.float64, device=device)
y = torch.sin(x) + 0.2 * torch.randn_like(x)
squared_distances = (x[:, None] - x) ** 2

# Their logarithms, so that they stay positive.
parameters = x.new_zeros(3, requires_grad=True)
optimizer = torch.optim.LBFGS([parameters], max_iter=50, line_search_fn="strong_wolfe")


def negative_log_likelihood() -> torch.Tensor:
    """For each point. Leaves its gradient in `parameters.grad`."""
    length, amplitude, noise = parameters.exp()
    covariance = amplitude**2 * torch.exp(-0.5 * squared_distances / length**2)
    factor, _ = linalg.cholesky_jitter(covariance + torch.diag(noise.expand(n) ** 2))
    fit = y @ linalg.cho_solve(factor, y)
    loss = 0.5 * ((fit + linalg.cho_logdet(factor)) / n + math.log(2 * math.pi))
    optimizer.zero_grad()
    loss.backward()
    return loss.detach()


before = optimizer.step(negative_log_likelihood).item()
after = negative_log_likelihood().item()
length, amplitude, noise = parameters.exp().tolist()
print(f"negative log-likelihood for each point: {before:.3f}, then {after:.3f}")
print(f"length scale {length:.2f}, amplitude {amplitude:.2f}, noise {noise:.2f} (truly 0.2)")
