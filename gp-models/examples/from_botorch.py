"""Exports a fitted SingleTaskGP for `from_botorch.rs`: python from_botorch.py model.json

It covers one output, the default kernel, inferred noise, `Normalize` and `Standardize`.
"""

import json
import sys

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood


def flat(values):
    return values.flatten().tolist()


@torch.no_grad()
def export(model, x, y, queries):
    """The raw data, natural parameter values, transform statistics, and predictions to check."""
    outcome, posterior = model.outcome_transform, model.posterior(queries)
    return {
        "x": x.tolist(),
        "y": flat(y),
        "params": {
            "kernel.lengthscale": flat(model.covar_module.lengthscale),
            "mean.constant": flat(model.mean_module.constant),
            "likelihood.noise": flat(model.likelihood.noise),
        },
        "bounds": model.input_transform.bounds.T.tolist(),
        "standardize": [outcome.means.item(), outcome.stdvs.item()],
        "queries": queries.tolist(),
        "mean": flat(posterior.mean),
        "variance": flat(posterior.variance),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    points = (torch.tensor([300.0, 1.0]) + torch.tensor([200.0, 9.0]) * torch.rand(24, 2)).round(decimals=2)
    x, queries = points[:20], points[20:]
    y = (60 + 25 * torch.sin(x[:, :1] / 40) + 8 * x[:, 1:].log() + torch.randn(20, 1)).round(decimals=2)
    model = SingleTaskGP(x, y, input_transform=Normalize(2))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    with open(sys.argv[1], "w") as file:
        json.dump(export(model, x, y, queries), file)
