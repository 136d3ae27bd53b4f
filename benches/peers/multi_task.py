"""BoTorch's side of the multi-task, contextual and hierarchical comparisons."""

import torch
from botorch.models import MultiTaskGP
from botorch.models.contextual import LCEAGP, SACGP
from botorch.models.contextual_multioutput import LCEMGP
from botorch.models.heterogeneous_mtgp import HeterogeneousMTGP
from botorch.models.hierarchical.conditional_kernel_gp import (
    HierarchicalConditionalKernelGP,
    HierarchicalConditionalKernelMultiTaskGP,
)
from common import fit, log_posterior, rmse, tensor


def dependencies(rules):
    tree = {}
    for rule in rules:
        tree.setdefault(rule["parent"], {})[rule["value"]] = rule["children"]
    return tree


def heterogeneous(x, y, features):
    rows = [x[:, -1] == task for task in range(len(features))]
    xs = [x[own][:, columns] for own, columns in zip(rows, features)]
    return HeterogeneousMTGP(xs, [y[own] for own in rows], None, features, x.shape[-1] - 1)


def decomposition(contexts):
    return {str(index): columns for index, columns in enumerate(contexts)}


MODELS = {
    "icm": lambda x, y: MultiTaskGP(x, y, -1, outcome_transform=None),
    "lcem": lambda x, y: LCEMGP(x, y, -1, outcome_transform=None),
    "heterogeneous": heterogeneous,
    "sac": lambda x, y, contexts: SACGP(x, y, None, decomposition(contexts)),
    "lcea": lambda x, y, contexts: LCEAGP(x, y, None, decomposition(contexts)),
    "hierarchical": lambda x, y, rules: HierarchicalConditionalKernelGP(
        x, y, dependencies(rules), outcome_transform=None
    ),
    "hierarchical_icm": lambda x, y, rules: HierarchicalConditionalKernelMultiTaskGP(
        x, y, -1, dependencies(rules), rank=1, use_saas_prior=False, outcome_transform=None
    ),
}


def queries(model, test_x):
    """Each point as its own batch, so that no joint covariance is formed."""
    x = tensor(test_x)
    if model == "heterogeneous":
        x = torch.cat([x, torch.zeros(len(x), 1)], -1)
    return x.unsqueeze(-2)


def fitting(model, options, x, y, test_x, test_y):
    x, y = tensor(x), tensor(y)

    @torch.no_grad()
    def describe(gp):
        objective = log_posterior(gp)
        if model == "sac":  # it counts the shared prior once more for each context
            base = gp.covar_module.base_kernel
            repeated = base.lengthscale_prior.log_prob(base.lengthscale).sum().item()
            objective -= len(options["contexts"]) * repeated
        error = rmse(gp.posterior(queries(model, test_x)).mean, test_y)
        return f"log posterior {objective:.2f}, RMSE {error:.4f}"

    return lambda: fit(MODELS[model](x, y, **options)), describe


def predicting(model, options, x, y, test_x, test_y):
    gp, points = MODELS[model](tensor(x), tensor(y), **options).eval(), queries(model, test_x)

    @torch.no_grad()
    def work():
        posterior = gp.posterior(points)
        return posterior.mean, posterior.variance

    return work
