"""The peers of `src/bin/exact.rs`."""

import math

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from common import default_model, fit, log_posterior, quality, rmse, tensor

NOISE = math.exp(-5)


def botorch_matern(x, y, lengthscale):
    kernel = ScaleKernel(MaternKernel(2.5, ard_num_dims=len(x[0])))
    kernel.outputscale, kernel.base_kernel.lengthscale = 1.0, lengthscale
    return SingleTaskGP(tensor(x), tensor(y), covar_module=kernel)


def botorch_objective(x, y, lengthscale):
    model = botorch_matern(x, y, lengthscale).train()
    mll = ExactMarginalLogLikelihood(model.likelihood, model)

    def work():
        model.zero_grad()
        mll(model(*model.train_inputs), model.train_targets).backward()

    return work


def botorch_fit(x, y, test_x, test_y):
    x, y = tensor(x), tensor(y)
    return lambda: fit(default_model(x, y)), quality(test_x, test_y)


def botorch_predict(x, y, lengthscale, queries):
    model, queries = botorch_matern(x, y, lengthscale).eval(), tensor(queries).unsqueeze(1)

    @torch.no_grad()
    def work():
        posterior = model.posterior(queries)
        return posterior.mean, posterior.variance

    return work


def sklearn_matern(x, y, lengthscale):
    matern = kernels.Matern([lengthscale] * len(x[0]), nu=2.5)
    kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel(NOISE)
    return GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(x, y)


def sklearn_objective(x, y, lengthscale):
    model = sklearn_matern(x, y, lengthscale)
    theta = model.kernel_.theta
    return lambda: model.log_marginal_likelihood(theta, eval_gradient=True, clone_kernel=False)


def sklearn_fit(x, y, test_x, test_y):
    x, y = np.array(x), np.array(y)
    kernel = kernels.RBF([0.2 * math.sqrt(x.shape[1])] * x.shape[1]) + kernels.WhiteKernel(NOISE)
    return (
        lambda: GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y),
        lambda model: f"RMSE {rmse(model.predict(test_x), test_y):.4f}",
    )


def sklearn_predict(x, y, lengthscale, queries):
    model, queries = sklearn_matern(x, y, lengthscale), np.array(queries)
    return lambda: model.predict(queries, return_std=True)


def tinygp_objective(x, y, lengthscale):
    import jax
    import jax.numpy as jnp
    import tinygp

    jax.config.update("jax_enable_x64", True)
    x, y = jnp.array(x), jnp.array((y - np.mean(y)) / np.std(y))

    def loss(theta):
        matern = tinygp.kernels.Matern52(distance=tinygp.kernels.L2Distance())
        inputs, noise = x * jnp.exp(-theta[3:]), jnp.exp(theta[1])
        process = tinygp.GaussianProcess(jnp.exp(theta[0]) * matern, inputs, diag=noise, mean=theta[2])
        return -process.log_probability(y)

    evaluate = jax.jit(jax.value_and_grad(loss))
    theta = jnp.array([0.0, math.log(NOISE), 0.0] + [math.log(lengthscale)] * x.shape[1])

    def work():
        return jax.block_until_ready(evaluate(theta))

    work.compiles = True
    return work


def nubo_fit(x, y):
    from nubo.models import GaussianProcess, fit_gp

    x, y = tensor(x), tensor(y)[:, 0]

    def work():
        model = GaussianProcess(x, y, GaussianLikelihood())
        fit_gp(x, y, model, model.likelihood, lr=0.1, steps=200)
        return model

    return work, lambda model: f"log likelihood {log_posterior(model):.3f}"
