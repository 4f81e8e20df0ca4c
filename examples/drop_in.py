"""Plain PyTorch on cholsolve's kernels: fits a covariance, with error bars from the Hessian."""

import torch
from torch.distributions import MultivariateNormal

import cholsolve.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
cholsolve.torch.enable(cpu=device == "cpu")  # The only line that is not PyTorch's.

order = 200 if device == "cuda" else 3
x = torch.arange(order, dtype=torch.float64, device=device)


def model(parameters: torch.Tensor) -> MultivariateNormal:
    """The parameters are the logarithms of a variance and of a correlation length."""
    variance, length = parameters.exp()
    covariance = variance * torch.exp(-(x[:, None] - x).abs() / length)
    return MultivariateNormal(torch.zeros_like(x), covariance)


def loss(parameters: torch.Tensor) -> torch.Tensor:
    return -model(parameters).log_prob(data).sum()


torch.manual_seed(0)
truth = x.new_tensor([0.5, 0.7])
data = model(truth).sample((100,))

parameters, losses = x.new_zeros(2), []
for _ in range(6):  # Newton's method.
    hessian = torch.func.hessian(loss)(parameters)
    gradient, value = torch.func.grad_and_value(loss)(parameters)
    parameters = parameters - torch.linalg.solve(hessian, gradient)
    losses.append(value)

errors = torch.linalg.inv(hessian).diagonal().sqrt()
print(f"negative log-likelihood: {losses[0]:.2f}, then {losses[-1]:.2f}")
for name, fit, error, true in zip(("variance", "length"), parameters, errors, truth, strict=True):
    print(f"log {name}: {fit:.2f} +- {error:.2f} (truly {true:.2f})")
