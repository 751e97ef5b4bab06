import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist, InputError
from gridrun.learners.dense import initial_layers
from gridrun.learners.multi_omics_net import MultiOmicsNet, mean_correlation
from gridrun.reducers.submatrix import Submatrix

TYPES = ["expression"] * 30 + ["mutation"] * 6
ENCODERS = ["autoencoder", "pca", "correlation"]
SMALL = {"embedding": 8, "widths": (32,), "head_widths": (32, 32), "pretraining_epochs": 10}


def simulated(n_lines):
    """Drug 0 follows an expression factor, drug 1 a mutation, and drug 2, like an AUC, both."""
    rng = np.random.default_rng(0)
    factor, mutations = rng.normal(size=n_lines), rng.random((n_lines, 6)) < 0.3
    expression = 6 + np.outer(factor, rng.normal(size=30)) + 0.5 * rng.normal(size=(n_lines, 30))
    Y = np.column_stack([factor, 2 * mutations[:, 0], factor - 2 * mutations[:, 0]])
    Y = (Y + 0.1 * rng.normal(size=Y.shape)) * [1, 1, 0.05] + [-3, 4, 0.9]
    Y[rng.random(Y.shape) < 0.25] = np.nan
    return np.hstack([expression, mutations]), Y


def explained(model, X, Y):
    return 1 - np.nanmean((model.predict(X) - Y) ** 2, axis=0) / np.nanvar(Y, axis=0)


def sequential(rng, widths):
    modules = []
    for weights, _ in initial_layers(rng, widths, "he_uniform"):
        linear = torch.nn.Linear(*weights.T.shape)
        linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.zeros(len(weights))})
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules)


def literal_predictions(X, Y):
    """The paper's recipe in plain torch, at the sizes of SMALL."""
    rng, X, Y = np.random.default_rng(0), torch.tensor(X).float(), torch.tensor(Y).float()
    measured = rng.permutation(np.flatnonzero(~Y.isnan().all(dim=1)))
    training, validation = np.split(measured, [int(len(measured) * 8 / 9)])
    parts = torch.nn.ModuleList()
    for block in (X[:, :30], X[:, 30:]):
        widths = [block.shape[1], 32, 8]
        pair = torch.nn.Sequential(sequential(rng, widths), sequential(rng, widths[::-1]))
        adam = torch.optim.Adam(pair.parameters(), eps=1e-7)
        for _ in range(10):
            for rows in torch.tensor(rng.permutation(len(X))).split(64):
                adam.zero_grad()
                (pair(block[rows]) - block[rows]).square().mean().backward()
                adam.step()
        parts.append(pair[0])
    parts.append(sequential(rng, [16, 32, 32, 3])[:-1])

    def predict(X):
        return parts[2](torch.cat([parts[0](X[:, :30]), parts[1](X[:, 30:])], dim=1))

    def loss(rows):
        return (predict(X[rows]) - Y[rows])[~Y[rows].isnan()].square().mean()

    adam = torch.optim.Adam(parts.parameters(), eps=1e-7)
    best, waited, epochs = np.inf, 0, 0
    while waited < 3 and epochs < 50:
        for rows in torch.tensor(rng.permutation(training)).split(16):
            adam.zero_grad()
            loss(rows).backward()
            adam.step()
        waited, epochs = waited + 1, epochs + 1
        if (now := loss(validation).item()) < best:
            best, waited, kept = now, 0, copy.deepcopy(parts.state_dict())
    parts.load_state_dict(kept)
    return predict(X).detach().numpy()


@parametrize_with_checks([MultiOmicsNet(**SMALL, max_epochs=8, learning_rate=0.01)])
def test_follows_sklearn_conventions(estimator, check):
    check(estimator)


def test_unscaled_recipe_matches_plain_torch():
    X, Y = simulated(80)
    model = MultiOmicsNet(TYPES, standardise=False, **SMALL).fit(X, Y)
    assert_allclose(model.predict(X), literal_predictions(X, Y), atol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_learns_from_both_types_despite_missing_responses(encoder):
    X, Y = simulated(400)
    model = MultiOmicsNet(TYPES, encoder, **SMALL, max_epochs=25).fit(X[:300], Y[:300])
    assert explained(model, X[300:], Y[300:]).min() > 0.7
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_knows_only_the_types_that_it_is_given():
    X, Y = simulated(400)
    model = MultiOmicsNet(**SMALL, max_epochs=25).fit(X[:300, :30], Y[:300])
    from_factor, from_mutation, _ = explained(model, X[300:, :30], Y[300:])
    assert from_factor > 0.7
    assert from_mutation < 0.1


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_copes_with_drugs_and_lines_that_have_no_response(encoder, standardise):
    X, Y = simulated(60)
    Y[:, 1], Y[:40] = np.nan, np.nan
    model = MultiOmicsNet(TYPES, encoder, standardise=standardise, max_epochs=2, **SMALL)

    predictions = model.fit(X, Y).predict(X)

    assert np.isfinite(predictions).all()
    assert_allclose(predictions[:, 1], np.nanmean(Y))
    assert predictions[:, 0].std() > 0


def test_one_drug_keeps_the_shape_that_it_was_given():
    X, Y = simulated(40)
    model = MultiOmicsNet(TYPES, max_epochs=2, **SMALL)
    flat, column = (model.fit(X, y).predict(X) for y in (Y[:, 0], Y[:, :1]))
    assert (flat.shape, column.shape) == ((40,), (40, 1))
    assert_array_equal(flat, column[:, 0])


def test_type_in_which_nothing_varies_is_left_out():
    X, Y = simulated(40)
    X[:, 30:] = 0
    both = MultiOmicsNet(TYPES, max_epochs=2, **SMALL).fit(X, Y)
    alone = MultiOmicsNet(max_epochs=2, **SMALL).fit(X[:, :30], Y)
    assert_allclose(both.predict(X), alone.predict(X[:, :30]))


def test_mean_correlation_matches_pandas():
    X, Y = simulated(50)
    X[:, 3] = 0.1
    X[:, 4] = np.isnan(Y[:, 0])  # Constant wherever the first drug was measured.
    r = pd.DataFrame(np.hstack([X, Y])).corr().iloc[:36, 36:]
    assert_allclose(
        mean_correlation(Submatrix.whole(X), Y), r.abs().fillna(0).mean(axis=1), atol=1e-9
    )


def test_correlation_picks_within_each_type():
    X, Y = simulated(200)
    model = MultiOmicsNet(TYPES, "correlation", embedding=1, max_epochs=1).fit(X, Y)
    (gene,), (mutation,) = (branch.columns for branch in model.branches_)
    assert gene < mutation == 30


def test_seed_alone_decides_the_result():
    X, Y = simulated(40)
    state = torch.get_rng_state()
    models = (MultiOmicsNet(TYPES, max_epochs=2, random_state=s, **SMALL) for s in (1, 1, 2))
    first, again, other = (model.fit(X, Y).predict(X) for model in models)
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_refuses_data_that_it_cannot_use():
    X, Y = simulated(20)
    with pytest.raises(InputError, match="2 entries for 36 columns"):
        MultiOmicsNet(["expression", "mutation"]).fit(X, Y)
    with pytest.raises(CannotExist, match="needs 2 lines"):
        MultiOmicsNet().fit(X, np.full_like(Y, np.nan))
    with pytest.raises(CannotExist, match="No feature varies"):
        MultiOmicsNet().fit(np.ones_like(X), Y)
