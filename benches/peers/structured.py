"""BoTorch's mixed, multi-fidelity, additive and MAP-SAAS models, with the same transforms as ours."""

import timeit

import common
import torch
from botorch.models import MixedSingleTaskGP, SingleTaskMultiFidelityGP, map_saas
from botorch.models.additive_gp import OrthogonalAdditiveGP
from botorch.models.transforms import Normalize, Standardize
from common import tensor


def build(model, x, y, taus):
    d = x.shape[-1]
    all_but_two = Normalize(d, indices=list(range(d - 2)))
    if model == "mixed":
        return MixedSingleTaskGP(x, y, [d - 2, d - 1], input_transform=all_but_two)
    if model.endswith("fidelity"):
        return SingleTaskMultiFidelityGP(
            x, y, iteration_fidelity=d - 2, data_fidelities=[d - 1],
            linear_truncated=model == "multi-fidelity", input_transform=all_but_two,
        )
    if model.endswith("order additive"):
        # Its kernel refuses queries that the data's own range would map outside the unit cube.
        return OrthogonalAdditiveGP(x, y, second_order=model.startswith("second"))
    if model == "single MAP-SAAS":
        return map_saas.get_map_saas_model(
            x, y, input_transform=Normalize(d), outcome_transform=Standardize(1))
    if model == "additive MAP-SAAS":
        gp = map_saas.AdditiveMapSaasSingleTaskGP(x, y, num_taus=len(taus), input_transform=Normalize(d))
        for term, tau in zip(gp.covar_module.kernels, taus):  # it has no option for them
            term.base_kernel._priors["inv_lengthscale_prior"][1].__self__._tau = torch.tensor(tau)
        return gp
    return map_saas.EnsembleMapSaasSingleTaskGP(
        x, y, num_taus=len(taus), taus=torch.tensor(taus), input_transform=Normalize(d))


def moments(gp, x):
    posterior = gp.posterior(x)
    if hasattr(posterior, "mixture_mean"):
        return posterior.mixture_mean, posterior.mixture_variance
    return posterior.mean, posterior.variance


def fit(model, x, y, test_x, test_y, taus):
    x, y = tensor(x), tensor(y)

    @torch.no_grad()
    def describe(gp):
        error = common.rmse(moments(gp, tensor(test_x))[0], test_y)
        return f"log posterior {common.log_posterior(gp):.2f}, RMSE {error:.4f}"

    return lambda: common.fit(build(model, x, y, taus)), describe


def predict(model, x, y, test_x, test_y, taus):
    """The faster of a batch of single points and joint posteriors of 256 points at a time."""
    gp, points = build(model, tensor(x), tensor(y), taus).eval(), tensor(test_x)
    forms = [[points.unsqueeze(-2)], points.split(256)]
    works = [torch.no_grad()(lambda form=form: [moments(gp, part) for part in form]) for form in forms]
    return min(works, key=lambda work: min(timeit.repeat(work, number=1, repeat=2)))


def curves(x, y, grid):
    gp, grid = OrthogonalAdditiveGP(tensor(x), tensor(y)).eval(), torch.tensor(grid)
    return torch.no_grad()(lambda: gp.evaluate_first_order_on_grid(grid))
