"""BoTorch's side of the `variational` comparison."""

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskVariationalGP
from botorch.models.transforms import Normalize, Standardize
from gpytorch.likelihoods import BernoulliLikelihood
from gpytorch.mlls import VariationalELBO

from common import rmse, tensor

LIKELIHOODS = {"gaussian": lambda: None, "bernoulli": BernoulliLikelihood}


def build(x, y, inducing, likelihood="gaussian"):
    return SingleTaskVariationalGP(
        x, y, likelihood=LIKELIHOODS[likelihood](), inducing_points=inducing,
        input_transform=Normalize(x.shape[-1]),
        outcome_transform=None if likelihood == "bernoulli" else Standardize(1),
    )


def step(x, y, inducing, total):
    model = build(tensor(x), tensor(y), tensor(inducing)).train()
    bound = VariationalELBO(model.likelihood, model.model, num_data=total)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    inputs, targets = model.model.train_inputs[0], model.model.train_targets

    def work():
        optimizer.zero_grad()
        (-bound(model.model(inputs), targets)).backward()
        optimizer.step()

    return work


def fit(x, y, test_x, test_y, inducing, likelihood):
    x, y = tensor(x), tensor(y)

    def work():
        model = build(x, y, inducing, likelihood)
        fit_gpytorch_mll(VariationalELBO(model.likelihood, model.model, num_data=len(x)))
        return model

    @torch.no_grad()
    def describe(model):
        posterior = model.posterior(tensor(test_x))
        mean = model.likelihood(posterior.distribution).probs if likelihood == "bernoulli" else posterior.mean
        model.train()
        bound = VariationalELBO(model.likelihood, model.model, num_data=len(x))
        value = bound(model.model(model.model.train_inputs[0]), model.model.train_targets).item() * len(x)
        return f"bound {value:.2f}, RMSE {rmse(mean, test_y):.4f}"

    return work, describe


def predict(x, y, test_x, inducing):
    # One joint posterior is lazy about its covariance, and much faster here than a batch of single points.
    model, queries = build(tensor(x), tensor(y), inducing).eval(), tensor(test_x)

    @torch.no_grad()
    def work():
        posterior = model.posterior(queries)
        return posterior.mean, posterior.variance

    return work
