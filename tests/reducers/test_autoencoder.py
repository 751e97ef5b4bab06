import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.errors import CannotExist
from gridrun.learners.dense import initial_layers
from gridrun.reducers import line_space
from gridrun.reducers.autoencoder import PAPER_RECIPE, Autoencoder
from gridrun.reducers.line_space import LineSpace, shared_line_space
from gridrun.reducers.submatrix import Submatrix


def simulated(n_lines, n_genes):
    """Positive expression driven by three factors, and the factors."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_lines, 3))
    noise = rng.normal(size=(n_lines, n_genes))
    return 8 + factors @ rng.normal(size=(3, n_genes)) + noise, factors


def sequential(rng, widths):
    modules = []
    for weights, _ in initial_layers(rng, widths, "glorot_uniform"):
        linear = torch.nn.Linear(*weights.T.shape)
        linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.zeros(len(weights))})
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules)


def literal_codes(X, widths, relu_output, learning_rate):
    rng, X = np.random.default_rng(0), torch.tensor(X).float()
    training, validation = np.split(rng.permutation(len(X)), [int(0.8 * len(X))])
    encoder, decoder = sequential(rng, widths)[:-1], sequential(rng, widths[::-1])
    model = torch.nn.Sequential(encoder, decoder if relu_output else decoder[:-1])
    adam = torch.optim.Adam(model.parameters(), lr=learning_rate, eps=1e-7)
    best, waited, epochs = np.inf, 0, 0
    while waited < 5 and epochs < 100:
        for rows in torch.tensor(rng.permutation(training)).split(64):
            adam.zero_grad()
            (model(X[rows]) - X[rows]).square().mean().backward()
            adam.step()
        now = (model(X[validation]) - X[validation]).square().mean().item()
        waited, epochs = waited + 1, epochs + 1
        if now < best - 0.01:
            best, waited, kept = now, 0, copy.deepcopy(encoder.state_dict())
    encoder.load_state_dict(kept)
    return encoder(X).detach().numpy(), epochs


@parametrize_with_checks([Autoencoder(k=1, widths=(8,), max_epochs=3)])
def test_follows_sklearn_conventions(estimator, check):
    check(estimator)


def test_paper_recipe_matches_plain_torch():
    X, _ = simulated(100, 101)
    expected, epochs = literal_codes(X, [101, 21, 5, 2], relu_output=True, learning_rate=0.001)

    model = Autoencoder(k=2, **PAPER_RECIPE).fit(X)

    assert expected.std(axis=0).min() > 0.01
    assert_allclose(model.transform(X), expected, rtol=1e-3, atol=1e-3)
    assert model.n_epochs_ == epochs


def test_default_matches_plain_torch_on_all_components():
    X, _ = simulated(100, 150)
    scores = LineSpace(Submatrix.whole(X)).transform(Submatrix.whole(X))
    expected, epochs = literal_codes(scores, [99, 256, 4], relu_output=False, learning_rate=0.001)

    model = Autoencoder(k=4).fit(X)

    # Rounding can tip a ReLU the other way, which Adam then magnifies.
    assert_allclose(model.transform(X), expected, atol=0.01 * expected.std())
    assert 5 < model.n_epochs_ == epochs < 100


@pytest.mark.parametrize("shape", [(20, 50), (50, 6)], ids=["wide", "tall"])
def test_line_space_is_a_rotation_of_the_standardised_genes(shape):
    X, _ = simulated(*shape)
    Z, space = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), LineSpace(Submatrix.whole(X))

    scores = space.transform(Submatrix.whole(X))

    assert_allclose(scores @ scores.T * space.scale**2, Z @ Z.T, atol=1e-9)
    assert_allclose(space.transform(Submatrix.whole(X.copy())), scores, atol=1e-9)
    assert scores.var(axis=0, ddof=1).mean() == pytest.approx(1)


def test_finds_planted_factors_in_new_lines():
    X, factors = simulated(300, 400)
    codes = Autoencoder(k=3).fit(X[:200]).transform(X[200:])
    for factor in factors[200:].T:
        assert LinearRegression().fit(codes, factor).score(codes, factor) > 0.9


@pytest.mark.parametrize("recipe", [{}, PAPER_RECIPE], ids=["default", "paper"])
def test_reads_only_its_part_of_a_shared_matrix(recipe):
    X, _ = simulated(60, 80)
    rows, columns = np.arange(0, 60, 2), np.arange(5, 70)
    part, shared = X[np.ix_(rows, columns)], np.full_like(X, np.nan)
    shared[np.ix_(rows, columns)] = part
    model = Autoencoder(k=2, max_epochs=3, **recipe)

    codes = model.fit(Submatrix(shared, rows, columns)).transform(part)

    assert_allclose(codes, model.fit(part).transform(part), atol=1e-6)


def rounds(X, writeable):
    X.flags.writeable, columns = writeable, np.arange(X.shape[1])
    return [
        Submatrix(X, np.delete(np.arange(len(X)), slice(i, None, 3)), columns) for i in range(3)
    ]


def test_each_round_is_rotated_once_for_all_k(monkeypatch):
    X, _ = simulated(30, 50)
    fitted, fit = [], line_space.ScaledPCA.fit
    monkeypatch.setattr(line_space.ScaledPCA, "fit", lambda *a: fitted.append(1) or fit(*a))

    def codes(parts):
        lines = Submatrix(parts[0].matrix, np.arange(30), parts[0].columns)
        models = [Autoencoder(k, max_epochs=2) for k in (1, 2)]
        return np.hstack([model.fit(part).transform(lines) for model in models for part in parts])

    shared = codes(rounds(X.copy(), writeable=False))
    assert len(fitted) == 3
    assert_array_equal(shared, codes(rounds(X, writeable=True)))
    assert len(fitted) == 3 + 6


def test_a_remembered_rotation_serves_only_its_own_data():
    X, _ = simulated(30, 50)
    part, new = rounds(X, writeable=False)[0], Submatrix.whole(X + 1)
    space = shared_line_space(part)

    assert_array_equal(space.transform(new), LineSpace(part).transform(new))
    assert shared_line_space(Submatrix(X, part.rows, part.columns[:40])) is not space
    assert shared_line_space(part) is space
    other = rounds(X * X, writeable=False)[0].matrix
    assert shared_line_space(Submatrix(other, part.rows, part.columns)) is not space


def test_the_oldest_rotations_are_forgotten(monkeypatch):
    parts = rounds(simulated(30, 50)[0], writeable=False)
    monkeypatch.setattr(line_space, "MAX_SHARED_BYTES", 2 * shared_line_space(parts[0]).n_bytes)
    spaces = [shared_line_space(part) for part in parts]
    assert shared_line_space(parts[1]) is spaces[1]
    assert shared_line_space(parts[0]) is not spaces[0]


def test_seed_alone_decides_the_result():
    X, _ = simulated(30, 20)
    state = torch.get_rng_state()
    first, again, other = (Autoencoder(2, random_state=s).fit_transform(X) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_gives_k_named_columns_even_from_fewer_lines():
    X, _ = simulated(5, 20)
    model = Autoencoder(k=8).fit(X)
    assert model.transform(X).shape == (5, 8)
    assert list(model.get_feature_names_out()[[0, -1]]) == ["latent_1", "latent_8"]


@pytest.mark.parametrize(("k", "message"), [(None, "k=all"), (21, "k=21")])
def test_impossible_k_cannot_exist(k, message):
    with pytest.raises(CannotExist, match=message):
        Autoencoder(k).fit(simulated(30, 20)[0])
