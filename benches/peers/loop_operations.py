"""BoTorch's side of `loop_operations`. Models keep their starting parameters, with warm caches."""

import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.cross_validation import efficient_loo_cv
from botorch.models import SingleTaskGP
from botorch.models.deterministic import AffineDeterministicModel
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf
from botorch.sampling import IIDNormalSampler
from botorch.sampling.pathwise import draw_matheron_paths
from botorch.utils.sampling import draw_sobol_normal_samples

from common import default_model, fit, log_posterior, tensor


def operation(make):
    """Hands `make` a model, the test rows and their outcomes. Its work returns one number to note."""

    def set_up(x, y, test_x, test_y, **options):
        model = default_model(tensor(x), tensor(y)).eval().requires_grad_(False)
        model.posterior(tensor(test_x)[:1]).variance
        return make(model, tensor(test_x), tensor(test_y), **options), lambda entry: f"{entry.item():.5f}"

    return set_up


@operation
def point_gradients(model, x, _):
    x.requires_grad_()

    def work():
        posterior = model.posterior(x)
        torch.autograd.grad(posterior.mean.sum(), x, retain_graph=True)
        return torch.autograd.grad(posterior.variance.sum(), x)[0][0, 0]

    return work


@operation
def add_point(model, x, y):
    def work():
        posterior = model.condition_on_observations(x[:1], y[:1]).posterior(x[:1])
        posterior.variance
        return posterior.mean

    return work


@operation
def joint(model, x, _):
    return lambda: model.posterior(x).distribution.covariance_matrix[0, 0]


def draw(model, x, base):
    return model.posterior(x).rsample_from_base_samples(base.shape[:1], base)


@operation
def samples(model, x, _, base):
    base = tensor(base)
    return lambda: draw(model, x, base)[0, 1]


@operation
def sample_gradients(model, x, _, base):
    base = tensor(base)
    x.requires_grad_()
    return lambda: torch.autograd.grad(draw(model, x, base).square().sum() / len(base), x)[0][0, 0]


@operation
def query_sets(model, x, _, size):
    sets = x.view(-1, size, x.shape[-1])
    return lambda: model.posterior(sets).distribution.covariance_matrix[1, 0, 0]


@operation
def fantasies(model, x, _, base):
    base = tensor(base)
    sampler = IIDNormalSampler(base.shape[:1])
    sampler.register_buffer("base_samples", base)
    new, x = x[: base.shape[1]], x[base.shape[1] :]

    def work():
        posterior = model.fantasize(new, sampler).posterior(x)
        posterior.variance
        return posterior.mean[0, 0]

    return work


@operation
def leave_one_out(model, *_):
    return lambda: efficient_loo_cv(model).posterior.mean.flatten()[0]


@operation
def paths(model, x, _, count):
    return lambda: draw_matheron_paths(model, torch.Size([count]))(x).mean()


@operation
def path_gradient(model, x, _):
    path = draw_matheron_paths(model, torch.Size([]))
    x.requires_grad_()

    def work():
        value = path(x).sum()
        torch.autograd.grad(value, x)
        return value

    return work


@operation
def base_samples(_, x, __):
    return lambda: draw_sobol_normal_samples(len(x), 512, dtype=torch.float64, seed=0)[0, 0]


@operation
def affine(_, x, __):
    model = AffineDeterministicModel(x[0].unsqueeze(-1), torch.tensor([0.01], dtype=torch.float64))

    def work():
        posterior = model.posterior(x)
        posterior.variance
        return posterior.mean[1]

    return work


def step(x, y, raw_samples, starts):
    """A fit from the default start, then the search for the next point of the unit cube."""
    d = x.shape[-1]
    bounds = torch.stack([torch.zeros(d), torch.ones(d)])
    model = fit(SingleTaskGP(x, y, input_transform=Normalize(d, bounds=bounds)))
    improvement = LogExpectedImprovement(model, y.max())
    return model, *optimize_acqf(improvement, bounds, 1, starts, raw_samples, options={"maxiter": 200})


def hartmann_step(x, y, **options):
    x, y = tensor(x), tensor(y)

    def describe(result):
        model, _, value = result
        return f"log posterior {log_posterior(model):.2f}, log EI {value.item():.4f}"

    return lambda: step(x, y, **options), describe
