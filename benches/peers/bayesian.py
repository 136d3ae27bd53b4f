"""BoTorch's fully Bayesian and pairwise models."""

import jax
import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models.fully_bayesian import (
    FullyBayesianLinearSingleTaskGP,
    FullyBayesianSingleTaskGP,
    SaasFullyBayesianSingleTaskGP,
)
from botorch.models.fully_bayesian_multitask import SaasFullyBayesianMultiTaskGP
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.models.transforms import Normalize, Standardize
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy.special import ndtri
from scipy.stats import rankdata

from common import rmse, tensor

MODELS = {
    "matern": FullyBayesianSingleTaskGP,
    "saas": SaasFullyBayesianSingleTaskGP,
    "linear": FullyBayesianLinearSingleTaskGP,
}
JUDGED = ("lengthscale", "weight_variance", "outputscale", "noise", "mean", "task_lengthscale")


def unfitted(kind, x, y):
    x, y, outcome = tensor(x), tensor(y), Standardize(1)
    d = x.shape[-1]
    if kind != "multi_task":
        return MODELS[kind](x, y, input_transform=Normalize(d), outcome_transform=outcome)
    features = Normalize(d, indices=list(range(d - 1)))
    return SaasFullyBayesianMultiTaskGP(x, y, d - 1, input_transform=features, outcome_transform=outcome)


@torch.no_grad()
def mixture(model, x):
    """The mean and the variance, in blocks, since a posterior forms its whole covariance."""
    posteriors = [model.posterior(block) for block in x.split(128)]
    return torch.cat([p.mixture_mean for p in posteriors]), [p.mixture_variance for p in posteriors]


def bulk_effective_draws(series):
    """Of the normal scores of the ranks, in two half chains, as gp-models counts them."""
    scores = ndtri((rankdata(series) - 0.375) / (len(series) + 0.25))
    estimate = effective_sample_size(scores.reshape(2, -1))
    most = len(series) * np.log10(len(series))
    return most if estimate <= 0 else min(estimate, most)


def nuts(kind, x, y, test_x, test_y, warmup, samples):
    """The steps of `fit_fully_bayesian_model_nuts`, which itself compiles again on each call."""
    model = unfitted(kind, x, y)

    @jax.jit
    def sample(key):
        kernel = NUTS(model.pyro_model.sample, dense_mass=True, max_tree_depth=6)
        chain = MCMC(kernel, num_warmup=warmup, num_samples=samples, progress_bar=False)
        chain.run(key)
        return chain.get_samples()

    key = jax.random.PRNGKey(0)
    compiled = sample.lower(key).compile()

    def work():
        draws = model.pyro_model.postprocess_mcmc_samples(dict(compiled(key)))
        model.train()
        model.load_mcmc_samples({name: values[::16] for name, values in draws.items()})
        model.eval()
        return draws

    def describe(draws):
        columns = torch.cat([draws[name].reshape(samples, -1) for name in JUDGED if name in draws], 1)
        counts = sorted(bulk_effective_draws(column.numpy()) for column in columns.T)
        error = rmse(mixture(model, tensor(test_x))[0], test_y)
        return f"RMSE {error:.4f}, effective draws {counts[0]:.1f} {counts[len(counts) // 2]:.1f}"

    return work, describe


def predict(kind, x, y, test_x, test_y, draws):
    model, points = unfitted(kind, x, y), tensor(test_x)
    draws = {name: tensor(rows).squeeze(-1) for name, rows in draws.items()}
    if "latent_features" in draws:
        draws["latent_features"] = draws["latent_features"].unflatten(-1, (draws["mean"].shape[-1], -1))
    model.load_mcmc_samples(draws)
    model.eval()
    return lambda: mixture(model, points), lambda moments: f"RMSE {rmse(moments[0], test_y):.4f}"


def pairwise(x, comparisons):
    np.random.seed(0)
    return PairwiseGP(tensor(x), torch.tensor(comparisons), input_transform=Normalize(len(x[0])))


def agreement(utility, test_y):
    same = (utility.flatten().diff() > 0) == (tensor(test_y).flatten().diff() > 0)
    return f"{same.double().mean():.3f} in order"


def pairwise_fit(x, comparisons, test_x, test_y):
    def work():
        model = pairwise(x, comparisons)
        return fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))

    def describe(mll):
        model = mll.model.train()
        value = mll(model(*model.train_inputs), model.train_targets).item()
        means = [model.posterior(block).mean for block in tensor(test_x).split(256)]
        return f"log posterior {value:.3f}, {agreement(torch.cat(means), test_y)}"

    return work, describe


def pairwise_predict(x, comparisons, test_x, test_y):
    model, blocks = pairwise(x, comparisons), tensor(test_x).split(256)
    model.covar_module.outputscale = 1.0

    @torch.no_grad()
    def work():
        # In blocks, since a posterior forms and factorises its whole covariance.
        posteriors = [model.posterior(block) for block in blocks]
        return torch.cat([p.mean for p in posteriors]), [p.variance for p in posteriors]

    return work, lambda moments: agreement(moments[0], test_y)
