"""BoTorch's side of `src/bin/lists.rs`."""

import io

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.transforms import input as inputs
from botorch.models.transforms import outcome as outcomes
from gpytorch.mlls import SumMarginalLogLikelihood
from gpytorch.priors import LogNormalPrior

from common import default_model, fit, log_posterior, quality, rmse, tensor


def multi_output_fit(x, y, test_x, test_y):
    x, y = tensor(x), tensor(y)
    return lambda: fit(default_model(x, y)), quality(test_x, test_y)


def batch_fit(xs, ys, test_x, test_y):
    x, y = tensor(xs), tensor(ys).unsqueeze(-1)

    def work():
        normalize = inputs.Normalize(x.shape[-1], batch_shape=x.shape[:1])
        return fit(SingleTaskGP(x, y, input_transform=normalize))

    return work, quality([test_x] * len(xs), [test_y] * len(xs))


def model_list(xs, ys):
    return ModelListGP(*(default_model(tensor(x), tensor(y)) for x, y in zip(xs, ys)))


def list_fit(xs, ys, test_x, test_y):
    data = [(tensor(x), tensor(y)) for x, y in zip(xs, ys)]

    def work():
        model = ModelListGP(*(default_model(x, y) for x, y in data))
        fit_gpytorch_mll(SumMarginalLogLikelihood(model.likelihood, model))
        return model

    @torch.no_grad()
    def describe(model):
        error = rmse(model.posterior(tensor(test_x)).mean.T, [test_y] * len(xs))
        return f"log posterior {sum(map(log_posterior, model.models)):.2f}, RMSE {error:.4f}"

    return work, describe


def unit_cube(width):
    return torch.stack([torch.zeros(width), torch.ones(width)])


def warped_fit(x, y, test_x, test_y):
    x, y, width = tensor(x), tensor(y), len(x[0])

    def work():
        priors = {f"concentration{i}_prior": LogNormalPrior(0.0, 0.75**0.5) for i in (0, 1)}
        warp = inputs.Warp(width, list(range(width)), bounds=unit_cube(width), **priors)
        return fit(SingleTaskGP(x, y, input_transform=warp))

    return work, quality(test_x, test_y)


@torch.no_grad()
def moments(model, query):
    posterior = model.posterior(query)
    return posterior.mean, posterior.variance


def predict_jointly(xs, ys, query):
    model, query = model_list(xs, ys), tensor(query)
    return lambda: moments(model, query)


def predict_as_batch(xs, ys, query):
    model, query = model_list(xs, ys), tensor(query).unsqueeze(1)
    return lambda: moments(model, query)


def covariance(xs, ys, query):
    model, query = model_list(xs, ys), tensor(query[:16])
    return torch.no_grad()(lambda: model.posterior(query).distribution.covariance_matrix)


def condition(xs, ys, query):
    model, query, y = model_list(xs, ys), tensor(query), torch.ones(1, len(xs))
    moments(model, query[:1])
    new_x = [query[:1]] * len(xs)
    return torch.no_grad()(lambda: moments(model.condition_on_observations(new_x, y), query[1:2]))


def subset(x, y, query):
    model, query = default_model(tensor(x), tensor(y)).eval(), tensor(query[:1])
    return lambda: moments(model.subset_output([1]), query)


def input_transform(name, x, shifts):
    x, width = tensor(x), len(x[0])
    step = {
        "normalize": lambda: inputs.Normalize(width),
        "log10": lambda: inputs.Log10(list(range(width))),
        "warp": lambda: inputs.Warp(width, list(range(width))),
        "round": lambda: inputs.Round(integer_indices=[0, 1], categorical_features={2: 4}),
        "perturb": lambda: inputs.InputPerturbation(tensor(shifts)),
    }[name]()
    if name == "warp":
        step.concentration0.data.fill_(0.7)
        step.concentration1.data.fill_(1.6)
    step(x)
    step.eval()
    return torch.no_grad()(lambda: step(x))


def outcome_transform(y):
    y = tensor(y)

    def work():
        chain = outcomes.ChainedOutcomeTransform(a=outcomes.Log(), b=outcomes.Standardize(2))
        z, _ = chain(y)
        return chain.eval().untransform(z)

    return work


def saved(model, x, y):
    file = io.BytesIO()
    torch.save({"state": model.state_dict(), "x": x, "y": y}, file)
    return file.getvalue()


def save(x, y):
    x, y = tensor(x), tensor(y)
    model = default_model(x, y).eval()
    return lambda: saved(model, x, y)


def load(x, y):
    x, y = tensor(x), tensor(y)
    contents = saved(default_model(x, y).eval(), x, y)

    def work():
        file = torch.load(io.BytesIO(contents))
        model = default_model(file["x"], file["y"])
        model.load_state_dict(file["state"])
        return moments(model, x[:1])

    return work


def load_by_name(x, y):
    x = tensor(x)
    model = default_model(x, tensor(y)).eval()
    state = model.state_dict()

    def work():
        model.load_state_dict(state)
        return moments(model, x[:1])

    return work
