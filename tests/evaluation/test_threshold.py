import numpy as np
import pytest
from scipy.stats import norm

from gridrun.evaluation.threshold import sensitivity_threshold


def literal_threshold(values, bandwidth=0.5):
    """The definition on a fine grid, with the rule that set the boundary."""
    grid = np.arange(values.min(), values.max(), bandwidth / 200)
    z = (grid[:, None] - values) / bandwidth
    bell = norm.pdf(z)
    density, slope, curvature = (part.mean(axis=1) for part in (bell, -z * bell, (z**2 - 1) * bell))
    mode = grid[density.argmax()]
    allowed = (grid < mode) & (density < 0.8 * density.max()) & (norm.cdf(z).mean(axis=1) > 0.05)
    boundaries = {
        "flat": grid[:-1][allowed[:-1] & (slope[:-1] * slope[1:] < 0)],
        "shoulder": grid[:-1][allowed[:-1] & (curvature[:-1] < 0) & (curvature[1:] > 0)],
        "smallest": [values.min()],
    }
    rule = next(rule for rule, found in boundaries.items() if len(found))
    resistant = values[(values >= max(boundaries[rule])) & (values <= mode)]
    return norm.ppf(0.05, mode, np.median(mode - resistant)), rule


def mixture(sensitive_centre, n_sensitive):
    def bell(centre, spread, count):
        return norm.ppf((np.arange(count) + 0.5) / count, centre, spread)

    return np.concatenate([bell(3, 0.8, 500), bell(sensitive_centre, 0.5, n_sensitive)])


@pytest.mark.parametrize(
    ("values", "rule"),
    [(mixture(-2, 100), "flat"), (mixture(0.9, 110), "shoulder"), (mixture(-2, 10), "smallest")],
)
def test_matches_the_definition_under_each_rule(values, rule):
    expected, used = literal_threshold(values)
    assert used == rule
    assert sensitivity_threshold(values) == pytest.approx(expected, abs=0.015)


def test_a_separate_sensitive_group_is_below_it_and_does_not_move_it():
    threshold = sensitivity_threshold(mixture(-4, 100))
    assert mixture(-4, 100)[500:].max() < threshold
    # The median distance to the mode is 0.6745 standard deviations.
    assert threshold == pytest.approx(3 - 1.645 * 0.6745 * 0.8, abs=0.02)


def test_follows_a_change_of_units():
    values = mixture(-2, 100)
    assert sensitivity_threshold(values / 20 + 7, bandwidth=0.025) == pytest.approx(
        sensitivity_threshold(values) / 20 + 7
    )


def test_ignores_order_and_missing_values():
    values = mixture(-2, 100)
    shuffled = np.random.default_rng(0).permutation([*values, np.nan, np.inf, -np.inf])
    assert sensitivity_threshold(shuffled) == sensitivity_threshold(values)


@pytest.mark.parametrize("wild", [-1e12, 1e12])
def test_one_wild_value_barely_moves_it(wild):
    values = mixture(-2, 100)
    assert sensitivity_threshold([*values, wild]) == pytest.approx(
        sensitivity_threshold(values), abs=0.015
    )


@pytest.mark.parametrize("values", [[0.1], [-2.7] * 50])
def test_equal_values_leave_no_line_sensitive(values):
    assert sensitivity_threshold(values) == values[0]


def test_no_values_give_nan():
    assert np.isnan(sensitivity_threshold([]))
    assert np.isnan(sensitivity_threshold([np.nan]))


@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf])
def test_a_bad_bandwidth_is_refused(bandwidth):
    with pytest.raises(ValueError, match="bandwidth"):
        sensitivity_threshold([1, 2], bandwidth)
