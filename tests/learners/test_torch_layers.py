"""Skipping silent units must not change what a network learns."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from gridrun.learners import multi_omics_net, torch_layers, torch_training
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.torch_adam import SleepingAdam
from gridrun.reducers.autoencoder import PAPER_RECIPE, Autoencoder
from tests.reducers.test_autoencoder import literal_codes, simulated


@pytest.fixture
def moved(monkeypatch):
    """Every layer counts as wide. Gives how many units fell asleep and woke."""
    counts = {"sleep": 0, "wake": 0}

    def counting(name, method):
        def count(self, rows):
            counts[name] += len(rows)
            method(self, rows)

        return count

    monkeypatch.setattr(torch_layers, "SLEEPING_FROM", 0)
    for name in counts:
        monkeypatch.setattr(SleepingAdam, name, counting(name, getattr(SleepingAdam, name)))
    return counts


@pytest.fixture
def _doubles(monkeypatch):
    """In float32, rounding can tip a ReLU the other way, which Adam then magnifies."""

    def to_device(array, device):
        return torch.tensor(array, dtype=torch.int64 if array.dtype.kind == "i" else torch.float64)

    for module in (torch_layers, torch_training):
        monkeypatch.setattr(module, "to_device", to_device)


@pytest.mark.parametrize("size", [1, 1e-6, 1e-7, 1e-9], ids="gradients of {}".format)
def test_a_row_that_slept_is_where_adam_takes_it_without_gradients(size):
    rng, n_units = np.random.default_rng(0), 150
    plain = torch.zeros(n_units, 3, dtype=torch.float64)
    reference = torch.optim.Adam([plain], lr=0.01, eps=1e-7)
    adam = SleepingAdam([plain.clone()], 0.01)
    for n_steps in (1, 1, 2, 5, 30, 300, 3):
        wanted = torch.tensor(rng.random(n_units) < 0.4)
        adam.wake((wanted[adam.units[adam.n_awake :]]).nonzero()[:, 0] + adam.n_awake)
        adam.sleep((~wanted[adam.awake_units]).nonzero()[:, 0])
        assert set(adam.awake_units.tolist()) == set(np.flatnonzero(wanted))
        for _ in range(n_steps):
            plain.grad = torch.tensor(rng.normal(0, size, plain.shape)) * wanted[:, None]
            reference.step()
            adam.step([plain.grad[adam.awake_units]])
    adam.wake(torch.arange(adam.n_awake, n_units))

    assert_allclose(adam.whole[0], plain[adam.units], atol=1e-6 * plain.abs().max().item())


def test_an_autoencoder_whose_units_sleep_and_wake_matches_plain_torch(moved):
    X, _ = simulated(100, 400)
    expected, epochs = literal_codes(X, [400, 80, 16, 3], relu_output=True, learning_rate=0.001)

    model = Autoencoder(k=3, **PAPER_RECIPE).fit(X)

    assert moved["sleep"] > 80
    assert moved["wake"] > 0
    assert expected.std(axis=0).min() > 0.01
    assert_allclose(model.transform(X), expected, rtol=1e-3, atol=1e-3)
    assert model.n_epochs_ == epochs


@pytest.mark.usefixtures("_doubles")
def test_a_multi_omics_net_predicts_new_lines_as_without_sleep(moved, monkeypatch):
    X, factors = simulated(120, 300)
    options = multi_omics_net.PAPER_RECIPE | {"widths": (64, 16), "embedding": 8}
    model = MultiOmicsNet(**options, pretraining_epochs=10, max_epochs=8)
    predicted = model.fit(X[:100], factors[:100]).predict(X[100:])
    assert moved["sleep"] > 64

    monkeypatch.setattr(torch_layers, "SLEEPING_FROM", np.inf)
    expected = model.fit(X[:100], factors[:100]).predict(X[100:])
    assert expected.std(axis=0).min() > 0.001
    assert_allclose(predicted, expected, atol=1e-8)


@pytest.mark.usefixtures("_doubles")
@pytest.mark.parametrize(
    "options", [{"max_epochs": 5}, {"min_gain": 5, "patience": 9}], ids=["last", "earlier"]
)
def test_sleeping_units_end_with_the_weights_of_the_kept_epoch(moved, monkeypatch, options):
    X, _ = simulated(100, 400)
    model = Autoencoder(k=3, **PAPER_RECIPE, **options)
    layers = model.fit(X).encoder_
    assert moved["sleep"] > 40

    monkeypatch.setattr(torch_layers, "SLEEPING_FROM", np.inf)
    for ours, dense in zip(layers, model.fit(X).encoder_, strict=True):
        assert_allclose(ours.weights, dense.weights, atol=1e-8)
        assert_allclose(ours.bias, dense.bias, atol=1e-8)


@pytest.mark.usefixtures("moved")
def test_a_network_in_which_every_unit_sleeps_still_trains():
    model = Autoencoder(k=1, widths=(3,), standardise=False, max_epochs=12, patience=12)
    assert (model.fit_transform(np.zeros((10, 6))) == 0).all()
    assert model.n_epochs_ == 12
