import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

from gridrun import analysis
from gridrun.analysis.statistics import correlation_p, holm
from tests.analysis.runs import trials


@pytest.fixture
def errors():
    """Rounded, so that some tie."""
    rng = np.random.default_rng(0)
    values = rng.normal([0.0, 0.1, 0.5, 1.5], 0.5, (40, 4)) + rng.normal(size=(40, 1))
    return pd.DataFrame(values.round(1), columns=list("abcd"))


def test_friedman_matches_scipy_with_ties(errors):
    ranking, expected = analysis.friedman(errors), stats.friedmanchisquare(*errors.T.to_numpy())
    assert_allclose([ranking.statistic, ranking.p], [expected.statistic, expected.pvalue])


def test_friedman_on_paper():
    ranking = analysis.friedman(pd.DataFrame([[1, 2, 3]] * 3 + [[2, 1, 3]], columns=list("abc")))
    assert ranking.ranks.to_dict() == {"a": 1.25, "b": 1.75, "c": 3}
    assert ranking.statistic == pytest.approx(12 / (4 * 3 * 4) * (5**2 + 7**2 + 12**2) - 3 * 4 * 4)
    # Demsar's q for three methods is 2.343.
    assert ranking.critical_difference == pytest.approx(2.343 * (12 / 24) ** 0.5, abs=1e-3)
    assert ranking.groups() == [["a", "b"], ["b", "c"]]


def test_identical_methods_do_not_differ():
    same = pd.DataFrame({"a": [1.0, 2, 3], "b": [1.0, 2, 3]})
    assert (analysis.friedman(same).p, analysis.friedman(same).groups()) == (1, [["a", "b"]])
    assert analysis.paired_differences(same).p_holm.tolist() == [1]


def test_paired_differences_match_scipy_and_statsmodels(errors):
    table = analysis.paired_differences(errors)
    for row in table.itertuples():
        gaps = (errors[row.other] - errors[row.method]).to_numpy()
        interval = stats.bootstrap([gaps], np.mean, method="percentile", rng=1).confidence_interval
        assert row.difference == pytest.approx(gaps.mean())
        assert row.difference >= 0
        assert_allclose([row.low, row.high], interval, atol=0.015)
        assert row.p == pytest.approx(stats.wilcoxon(gaps).pvalue)
    assert_allclose(table.p_holm, multipletests(table.p, method="holm")[1])
    pd.testing.assert_frame_equal(table, analysis.paired_differences(errors))


def test_holm_on_paper():
    assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])


def test_too_few_drugs_are_not_tested(errors):
    with pytest.raises(analysis.Unsupported, match="3 drugs"):
        analysis.friedman(errors.head(2))


def test_the_significance_of_r_matches_scipy_and_statsmodels(errors):
    tests = [stats.pearsonr(errors.a[:n], errors.d[:n]) for n in (4, 6, 40)]
    rows = [(str(n), t.statistic, n) for t, n in zip(tests, (4, 6, 40), strict=True)]
    table = analysis.significance(trials("drug_id test_pearson n_test", *rows)).sort_values(
        "n_test"
    )
    assert_allclose(table.p, [t.pvalue for t in tests])
    assert_allclose(table.q, multipletests(table.p, method="fdr_bh")[1])
    assert correlation_p([np.nan, 1, 0.5], [20, 20, 2]).tolist() == [1, 0, 1]


def test_a_negative_r_is_no_success():
    assert not analysis.significance(trials("test_pearson", [-0.9])).significant.any()


def test_the_pathway_test_on_paper():
    table = pd.DataFrame({"test_pearson": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "drug_id": [*"ABCABC"]})
    table = table.assign(target_pathway="p", feature_class=["genome-wide"] * 3 + ["restricted"] * 3)
    [row] = analysis.pathway_tests(table).itertuples()
    # U is 0, with mean 4.5 and variance 3 * 3 * 7 / 12.
    assert row.p_paper == pytest.approx(stats.norm.sf((4.5 - 0.5) / 5.25**0.5))
    assert (row.p, row.n_drugs, row.restricted) == (2 * row.p_paper, 3, 0.5)
