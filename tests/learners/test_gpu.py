"""The networks on a GPU and through oneDNN, and the choice of device."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gridrun.learners import dense, multi_omics_net, neural_net, torch_device
from gridrun.learners.base import Fold, Scorer
from gridrun.learners.multi_omics_net import MultiOmicsNet
from gridrun.learners.neural_net import NeuralNet
from gridrun.reducers import autoencoder
from gridrun.reducers.autoencoder import Autoencoder

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

SMALL = {"embedding": 8, "widths": (32,), "head_widths": (32,), "pretraining_epochs": 10}
TYPES = ["expression"] * 30 + ["mutation"] * 10
MODELS = {
    "network": NeuralNet(layers=2),
    "network-paper": NeuralNet(3, "tanh", **neural_net.PAPER_RECIPE, max_epochs=30),
    "autoencoder": Autoencoder(3, widths=(32,), max_epochs=20),
    "autoencoder-paper": Autoencoder(3, **autoencoder.PAPER_RECIPE, max_epochs=20),
    "multi_omics": MultiOmicsNet(TYPES, **SMALL, max_epochs=8),
    "multi_omics-pca": MultiOmicsNet(TYPES, "pca", **SMALL, max_epochs=8),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def simulated():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(150, 3))
    X = 2 + factors @ rng.normal(size=(3, 40)) + rng.normal(size=(150, 40))
    return X, factors + 0.3 * rng.normal(size=factors.shape)


def outputs(model):
    X, Y = simulated()
    if isinstance(model, MultiOmicsNet):
        Y[::4, 1] = np.nan
    model = pickle.loads(pickle.dumps(model.fit(X, Y[:, 0] if isinstance(model, NeuralNet) else Y)))
    return model.transform(X) if isinstance(model, Autoencoder) else model.predict(X)


def gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.fixture
def any_size_on_gpu(monkeypatch):
    monkeypatch.setattr(dense, "GPU_FROM", 0)


@pytest.mark.parametrize(
    ("model", "n_features", "expected"),
    [
        (NeuralNet(layers=3), 500, False),
        (NeuralNet(layers=3), 17_419, True),
        (NeuralNet(layers=3, **neural_net.PAPER_RECIPE), 25, False),
        (NeuralNet(layers=1, **neural_net.PAPER_RECIPE), 500, True),
        (Autoencoder(500), 17_419, False),
        (Autoencoder(10, **autoencoder.PAPER_RECIPE), 17_419, True),
        (MultiOmicsNet(), 17_419, False),
        (MultiOmicsNet(encoder="pca"), 17_419, False),
        (MultiOmicsNet(**multi_omics_net.PAPER_RECIPE), 17_419, True),
    ],
)
def test_only_large_networks_want_a_gpu(model, n_features, expected):
    assert model.uses_gpu(640, n_features) == expected


@needs_gpu
@each_model
def test_a_small_network_leaves_the_gpu_alone(model):
    before = gpu_allocations()
    outputs(model)
    assert gpu_allocations() == before


@needs_gpu
@each_model
def test_gpu_agrees_with_cpu_and_repeats_exactly(model, monkeypatch):
    monkeypatch.setattr(dense, "GPU_FROM", math.inf)
    expected, epochs, before = outputs(model), model.n_epochs_, gpu_allocations()
    monkeypatch.setattr(dense, "GPU_FROM", 0)

    first, again = outputs(model), outputs(model)

    assert gpu_allocations() > before
    assert model.n_epochs_ == epochs
    assert_allclose(first, expected, atol=1e-3 * expected.std())
    assert_array_equal(first, again)


@needs_gpu
@pytest.mark.usefixtures("any_size_on_gpu")
def test_batch_mates_change_only_rounding():
    X, Y = simulated()
    folds = [Fold(X[:n], Y[:n, 0], X[n : n + 9]) for n in (70, 79, 95)]
    settings = itertools.product((1, 3), ("tanh", "elu"), (0.1, 0.3))
    grid = [{"layers": n, "activation": name, "dropout": rate} for n, name, rate in settings]
    model = NeuralNet(batch_size=32)

    together, alone = model.scorer(folds).predict(grid, 0), Scorer(model, folds).predict(grid, 0)

    assert_allclose([h.predictions for h in together], [h.predictions for h in alone], atol=1e-4)


@needs_gpu
@pytest.mark.usefixtures("any_size_on_gpu")
@each_model
def test_fits_give_their_gpu_memory_back(model):
    outputs(model)
    held = torch.cuda.memory_reserved()
    for _ in range(3):
        outputs(model)
    assert torch.cuda.memory_reserved() <= held < 200 * 2**20


@pytest.mark.skipif(not torch_device.HAS_ONEDNN, reason="oneDNN is not used on this machine")
@each_model
def test_onednn_changes_only_rounding(model, monkeypatch):
    expected = outputs(model)
    monkeypatch.setattr(torch_device, "ONEDNN_FROM", 0)
    assert_allclose(outputs(model), expected, atol=1e-3 * expected.std())
