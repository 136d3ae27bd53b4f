"""BoTorch's side of the Kronecker comparisons."""

import math

import torch
from botorch.models import KroneckerMultiTaskGP
from botorch.models.higher_order_gp import HigherOrderGP
from botorch.models.latent_kronecker_gp import LatentKroneckerGP
from botorch.models.transforms import Normalize, Standardize
from gpytorch.mlls import ExactMarginalLogLikelihood

import common
from common import rmse, tensor


def build(kind, x, y):
    x, y = tensor(x), tensor([[math.nan if v is None else v for v in row] for row in y])
    (n, m), normalize = y.shape, Normalize(x.shape[-1])
    if kind == "multi_task":
        return KroneckerMultiTaskGP(x, y, input_transform=normalize, outcome_transform=Standardize(m))
    if kind == "higher_order":
        side = math.isqrt(m)
        return HigherOrderGP(x, y.view(n, side, side), input_transform=normalize)
    return LatentKroneckerGP(x, torch.linspace(0, 1, m)[:, None], y, input_transform=normalize)


def score(model):
    """The log posterior over the number of outcomes."""
    mll = ExactMarginalLogLikelihood(model.likelihood, model)
    return mll(model(*model.train_inputs), model.train_targets)


def objective(x, y):
    model = build("multi_task", x, y).train()

    def work():
        model.zero_grad()
        score(model).backward()

    return work


def fit(kind, x, y, test_x, test_y):
    @torch.no_grad()
    def describe(model):
        mean = model.posterior(tensor(test_x)).mean
        if kind == "latent":  # its moments stay on the standardised scale
            mean = model.outcome_transform.untransform(mean.reshape(-1, 1))[0]
        total = score(model.train()).item() * model.train_targets.numel()
        if kind == "multi_task":  # from the density of the Cholesky factor to that of the correlations
            b = model.covar_module.task_covar_module._eval_covar_matrix()
            root = torch.linalg.cholesky(b).diagonal() / b.diagonal().sqrt()
            total -= (torch.arange(len(b) - 1, -1, -1) * root.log()).sum().item()
        return f"log posterior {total:.2f}, RMSE {rmse(mean, test_y):.4f}"

    return lambda: common.fit(build(kind, x, y)), describe


def predict(kind, x, y, test_x, test_y):
    """At the starting parameters, which cost the same as any others. The caches are warm."""
    model, query = build(kind, x, y).eval(), tensor(test_x)

    @torch.no_grad()
    def work():
        posterior = model.posterior(query)
        return posterior.mean, posterior.variance

    return work


def sample(kind, x, y, test_x, test_y):
    model, query = build(kind, x, y).eval(), tensor(test_x[:4])
    return torch.no_grad()(lambda: model.posterior(query).rsample(torch.Size([64])))
