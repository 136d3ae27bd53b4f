"""What the BoTorch sides of the comparisons share."""

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood


def tensor(rows):
    """Rows as a matrix; a flat list becomes one column."""
    values = torch.tensor(rows, dtype=torch.float64)
    return values.unsqueeze(-1) if values.dim() == 1 else values


def default_model(x, y):
    return SingleTaskGP(x, y, input_transform=Normalize(x.shape[-1]))


def fit(model):
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


@torch.no_grad()
def log_posterior(model):
    """The log marginal likelihood plus the log priors, summed over rows and outputs."""
    model.train()
    mll = ExactMarginalLogLikelihood(model.likelihood, model)
    per_row = mll(model(*model.train_inputs), model.train_targets, *model.train_inputs)
    model.eval()
    return per_row.sum().item() * model.train_targets.shape[-1]


def rmse(predicted, test_y):
    difference = torch.as_tensor(predicted).flatten() - tensor(test_y).flatten()
    return difference.square().mean().sqrt().item()


def quality(test_x, test_y):
    """Describes a fitted exact model by its log posterior and its test error."""

    @torch.no_grad()
    def describe(model):
        error = rmse(model.posterior(tensor(test_x)).mean, test_y)
        return f"log posterior {log_posterior(model):.2f}, RMSE {error:.4f}"

    return describe
