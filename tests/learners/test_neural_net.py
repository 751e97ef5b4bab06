import copy
import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import InputError
from gridrun.learners.base import Fold, Scorer
from gridrun.learners.network_plan import Examples
from gridrun.learners.neural_net import PAPER_RECIPE, NeuralNet
from gridrun.learners.space import Problem

SPACE = NeuralNet.default_space(Problem(n_features=5, response_sd=1.0, exhaustive=True))
GRID = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]


def simulated(n_lines, k, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_lines, k))
    return X + 5, 3 + np.abs(X[:, 0]) + 0.5 * X[:, -1] + 0.2 * rng.normal(size=n_lines)


def uneven_folds(k):
    """Two folds fill two batches of 32 unequally, and the third needs another."""
    X, y = simulated(110, k)
    return [Fold(X[:n], y[:n], X[n : n + 9]) for n in (70, 79, 95)]


def literal_fit(model, X, y):
    """Autograd and torch's own layers and optimiser, given the model's random draws."""
    plan = model.plan(Examples(X, y, standardise=False))
    X, y = torch.tensor(X).float(), torch.tensor(y).float()
    linears = torch.nn.ModuleList(torch.nn.Linear(*w.T.shape) for w, _ in plan.layers)
    for linear, (weights, bias) in zip(linears, plan.layers, strict=True):
        linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
    activation = {"tanh": torch.nn.Tanh(), "elu": torch.nn.ELU()}[model.activation]

    def forward(values, places=None):
        for linear, mask in zip(linears, plan.masks, strict=False):
            values = activation(linear(values))
            values = values if places is None else values * torch.tensor(mask.T[places])
        return linears[-1](values)[:, 0]

    def loss(rows, places, penalty):
        squares = sum(linear.weight.square().sum() for linear in linears[:-1])
        return (forward(X[rows], places) - y[rows]).square().mean() + penalty * squares

    adam = torch.optim.Adam(linears.parameters(), lr=model.learning_rate, eps=1e-7)
    best, waited, epochs = np.inf, 0, 0
    while waited < model.patience and epochs < model.max_epochs:
        order = plan.shuffled()
        for start in range(0, len(order), model.batch_size):
            places = slice(start, start + model.batch_size)
            adam.zero_grad()
            loss(order[places], places, model.penalty).backward()
            adam.step()
        now = loss(plan.validation, None, model.penalty * model.stop_on_penalty).item()
        waited, epochs = waited + 1, epochs + 1
        if now < best - model.min_gain:
            best, waited, kept = now, 0, copy.deepcopy(linears.state_dict())
    linears.load_state_dict(kept)
    return forward(X).detach().numpy(), epochs


@parametrize_with_checks([NeuralNet()])
def test_follows_sklearn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("stop_on_penalty", [False, True])
@pytest.mark.parametrize("activation", ["tanh", "elu"])
@pytest.mark.parametrize("layers", [1, 3])
def test_matches_plain_torch(layers, activation, stop_on_penalty):
    X, y = simulated(90, 6)
    X, y = X - 5, y - 4
    model = NeuralNet(layers, activation, 0.3, standardise=False, stop_on_penalty=stop_on_penalty)
    model.set_params(batch_size=32, patience=3, min_gain=0.01)

    expected, epochs = literal_fit(model, X, y)

    assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-4)
    assert model.patience < model.n_epochs_ == epochs < model.max_epochs


@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize("recipe", [{}, PAPER_RECIPE | {"max_epochs": 8}], ids=["default", "paper"])
def test_batched_networks_match_single_ones(k, recipe):
    model, folds = NeuralNet(**recipe).set_params(batch_size=32), uneven_folds(k)

    batched = model.scorer(folds).predict(GRID, stage=0)

    assert len(batched) == 12
    for together, alone in zip(batched, Scorer(model, folds).predict(GRID, 0), strict=True):
        assert together.predictions.shape == (1, 27)
        assert_allclose(together.predictions, alone.predictions, atol=1e-4)
        assert together.seconds > 0


def test_wide_networks_trained_a_few_at_a_time_give_the_same_predictions(monkeypatch):
    scorer = NeuralNet(batch_size=32).scorer(uneven_folds(7))
    together = scorer.predict(GRID, stage=0)
    monkeypatch.setattr("gridrun.learners.network_batch.MAX_STEP_INPUTS", 32 * 7)

    for expected, apart in zip(together, scorer.predict(GRID, stage=0), strict=True):
        assert_allclose(apart.predictions, expected.predictions, atol=1e-4)


def test_any_option_can_differ_between_candidates():
    model, folds = NeuralNet(max_epochs=6), uneven_folds(3)
    candidates = [{}, {"standardise": False}, {"penalty": 1.0}, {"validation_fraction": 0.3}]

    batched = [held.predictions for held in model.scorer(folds).predict(candidates, 0)]

    alone = [held.predictions for held in Scorer(model, folds).predict(candidates, 0)]
    assert_allclose(batched, alone, atol=1e-4)
    assert not any(np.allclose(batched[0], other) for other in batched[1:])


def test_paper_widths_taper_from_k():
    examples = Examples(*simulated(10, 25), standardise=False)
    widths = [NeuralNet(h, **PAPER_RECIPE).plan(examples).recipe.widths for h in (1, 2, 3)]
    assert widths == [(25, 13, 1), (25, 17, 9, 1), (25, 19, 13, 7, 1)]


def test_dropout_drops_its_share_and_keeps_the_mean():
    (mask,) = NeuralNet(dropout=0.3).plan(Examples(*simulated(1000, 2), standardise=True)).masks
    assert (mask == 0).mean() == pytest.approx(0.3, abs=0.02)
    assert mask.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("k", [1, 8])
def test_learns_a_curve_that_a_line_cannot(k):
    X, y = simulated(700, k)
    # The best line explains about 0.38 of the variance.
    assert NeuralNet(layers=2).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.7


def test_response_unit_does_not_matter():
    X, y = simulated(200, 4)
    like_auc = NeuralNet().fit(X, 0.9 + y / 10).predict(X)
    assert_allclose(like_auc, 0.9 + NeuralNet().fit(X, y).predict(X) / 10, atol=1e-5)


def test_constant_data_gives_a_constant():
    X, y = simulated(30, 2)
    assert_array_equal(NeuralNet().fit(X, np.full(30, 0.1)).predict(X), 0.1)
    assert np.isfinite(NeuralNet().fit(np.full_like(X, 0.1), y).predict(X)).all()


def test_seed_alone_decides_the_result():
    X, y = simulated(60, 3)
    state = torch.get_rng_state()
    first, again, other = (NeuralNet(random_state=s).fit(X, y).predict(X) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_refuses_to_drop_every_unit():
    with pytest.raises(InputError, match="dropout is 1"):
        NeuralNet(dropout=1).fit(*simulated(10, 2))


def test_importing_the_estimators_leaves_torch_unloaded():
    code = (
        "import sys, gridrun.learners.neural_net, gridrun.learners.multi_omics_net, "
        "gridrun.reducers.autoencoder; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
