"""BoTorch's side of the `robust` comparison."""

import torch
from botorch.models.robust_relevance_pursuit_model import RobustRelevancePursuitSingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.mlls import ExactMarginalLogLikelihood

import common
from common import tensor


def build(x, y):
    return RobustRelevancePursuitSingleTaskGP(x, y, input_transform=Normalize(x.shape[-1]))


def fit(x, y, test_x, test_y):
    x, y = tensor(x), tensor(y)

    @torch.no_grad()
    def describe(model):
        error = common.rmse(model.posterior(tensor(test_x)).mean, test_y)
        model.train()
        inputs = model.train_inputs[0]
        mll = ExactMarginalLogLikelihood(model.likelihood, model)
        value = mll(model(inputs), model.train_targets, model.transform_inputs(inputs)).item() * len(y)
        support = model.likelihood.noise_covar.support
        found = sum(row % 10 == 3 for row in support)
        return f"log posterior {value:.2f}, RMSE {error:.4f}, {found} found in a support of {len(support)}"

    return lambda: common.fit(build(x, y)), describe


def predict(x, y, test_x, support):
    model, queries = build(tensor(x), tensor(y)), tensor(test_x).unsqueeze(-2)
    noise = model.likelihood.noise_covar
    noise.expand_support(support)
    noise.raw_rho.data.fill_(0.9)
    model.eval()

    @torch.no_grad()
    def work():
        posterior = model.posterior(queries)
        return posterior.mean, posterior.variance

    return work
