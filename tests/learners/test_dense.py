import numpy as np
import pytest

from gridrun.learners.dense import hold_out, initial_layers


@pytest.mark.parametrize(
    ("scheme", "variance", "limit"),
    [
        ("glorot_uniform", 2 / 400, (6 / 400) ** 0.5),
        ("he_uniform", 2 / 300, (6 / 300) ** 0.5),
        ("he_normal", 2 / 300, np.inf),
    ],
)
def test_weights_start_with_the_published_spread(scheme, variance, limit):
    ((weights, bias),) = initial_layers(np.random.default_rng(0), [300, 100], scheme, bias=0.5)
    assert weights.shape == (100, 300)
    assert (weights**2).mean() == pytest.approx(variance, rel=0.03)
    assert np.abs(weights).max() <= limit * (1 + 1e-6)
    assert (bias == 0.5).all()


@pytest.mark.parametrize(
    ("n_rows", "fraction", "n_held"), [(50, 0.2, 10), (2, 0.9, 1), (3, 0.01, 1)]
)
def test_hold_out_uses_every_row_once(n_rows, fraction, n_held):
    training, validation = hold_out(np.random.default_rng(0), n_rows, fraction)
    assert len(validation) == n_held
    assert sorted([*training, *validation]) == list(range(n_rows))
