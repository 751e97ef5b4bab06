"""Analyses and SQL views on simulated runs, against the plain tables and what was planted."""

import pandas as pd
import pytest

import gridrun
from gridrun import analysis
from gridrun.sweep.demo import simulation
from tests.analysis.runs import demo_run
from tests.support import GRID


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return gridrun.load(demo_run(tmp_path_factory.getbasetemp()))


@pytest.fixture(scope="module")
def run(results):
    return analysis.Run(results)


def test_the_views_agree_with_the_analyses(run, results):
    assert set(results.best.trial_id) == set(analysis.best(run.trials).trial_id)
    assert set(results.best_by_k.trial_id) == set(analysis.best(run.trials, ["k"]).trial_id)
    assert results.smallest_k.k.tolist() == analysis.smallest_k(run.trials).k.tolist()
    won = analysis.wins(run.trials, ["reducer", "learner"]).query("wins > 0")
    assert len(results.wins.merge(won)) == len(won) == len(results.wins)
    counted = analysis.marker_frequency(run, "variance").astype({"n_drugs": int})
    assert len(results.markers.query("reducer == 'variance'").merge(counted)) == len(counted) == 20
    assert results.no_gain.empty


def test_sensitive_errors_are_those_of_each_metrics_winner(run, results):
    expected = results.best_by_metric.rename(columns={"metric": "tuning"})
    both = analysis.sensitive_errors(run).merge(expected, on=["drug_id", "tuning"])
    assert len(both) == 12
    assert (both.sensitive == both.test_mse_sensitive).all()
    assert (both.resistant == both.test_mse_resistant).all()


def test_markers_come_with_their_planted_sign(run):
    planted = simulation()
    signs = analysis.marker_signs(run, "correlation").set_index("feature").positive
    for drug, genes in planted.markers.items():
        for gene in genes:
            assert signs[gene] == (planted.expression[gene].corr(planted.ln_ic50[drug]) > 0)


def test_top_features_are_the_planted_genes(run):
    chosen = analysis.favourite(run.using(["correlation"]))
    top = analysis.top_features(run, chosen, 3).groupby("drug_id").feature.agg(set)
    assert top.to_dict() == {drug: set(genes) for drug, genes in simulation().markers.items()}


def test_components_are_not_genes(run):
    assert set(run.trials.reducer) - set(run.gene_selecting.reducer) == {"pca"}


def test_random_genes_components_and_unordered_sets_are_no_markers(run, results):
    assert set(results.markers.reducer) == {"correlation", "variance"}
    assert "random" not in set(run.explained.reducer)
    for reducer in "random", "pca", "genome_wide", "targets":
        with pytest.raises(analysis.Unsupported, match=reducer):
            analysis.marker_frequency(run, reducer)
    with pytest.raises(analysis.Unsupported, match="not at random"):
        analysis.marker_signs(run, "random")


@pytest.mark.usefixtures("without_ray")
def test_random_genes_are_no_markers_under_another_label(data, tmp_path):
    reducers = [{"chance": {"use": "random", "draws": 2}}, "correlation"]
    results = gridrun.run({"data": data, "grid": GRID | {"reducers": reducers}}, tmp_path)
    assert set(results.markers.reducer) == {"correlation"}


def test_the_largest_coefficients_are_the_planted_genes(run):
    top = analysis.marker_signs(run, "correlation", top=3)
    assert set(top.feature) == {gene for genes in simulation().markers.values() for gene in genes}
    assert set(top.of_drugs) == {6}


def test_type_shares_sum_to_one_and_find_the_planted_mutation(run):
    shares = analysis.type_shares(run)
    assert shares.groupby("top").share.sum().tolist() == pytest.approx([1] * 8)
    assert "mutation" in set(shares.type[shares.top == 2])


def test_targets_win_only_where_a_mutation_was_planted(run):
    gaps = analysis.class_gaps(run)
    assert gaps.drug_id[gaps.winner == "restricted"].tolist() == [simulation().mutation_drug]
    assert (analysis.pathway_paired_tests(run).lead < 0).sum() == 1


def test_claims_are_measured_or_say_what_is_missing(run):
    eckhart = analysis.eckhart_claims(run).set_index("claim").by_cv
    assert eckhart["Correlation beats PCA"] == "100% of 18"
    assert eckhart["Correlation beats IntOGen"].startswith("Not measured. It needs")
    means = run.trials.query("k == 20 and learner == 'boosting'").groupby("reducer").test_mse.mean()
    place = f"boosting {means.rank()['pca']:g}, "
    assert eckhart["PCA's place among reducers at the largest k"].startswith(place)
    koras = analysis.koras_claims(run).set_index("claim").by_cv
    assert koras["Drugs with a gain over the baseline"] == "5 of 5"


@pytest.mark.usefixtures("without_ray")
def test_a_run_stays_at_its_moment_while_the_folder_grows(data, tmp_path):
    def answers(run):
        tables = [analysis.marker_frequency(run, "correlation"), analysis.sensitive_errors(run)]
        return [*tables, analysis.marker_signs(run, "correlation"), analysis.reducer_times(run)]

    run = analysis.Run(gridrun.run({"data": data, "grid": GRID}, tmp_path / "run"))
    before = answers(run)
    gridrun.run({"data": data, "grid": GRID | {"drugs": "all", "k": [3, 9]}}, tmp_path / "run")
    for earlier, later in zip(before, answers(run), strict=True):
        pd.testing.assert_frame_equal(earlier, later)
    assert len(analysis.Run(run.folder).trials) == len(run.trials) + 16


@pytest.mark.usefixtures("without_ray")
def test_repeats_share_a_drugs_count_and_labels_that_never_meet_are_one_learner(data, tmp_path):
    grid = [
        GRID | {"reducers": reducer, "learners": {f"for_{reducer}": {"use": "elastic_net"}}}
        for reducer in ("correlation", "pca")
    ]
    experiment = {"data": data, "grid": grid, "split": {"repeats": 2}}
    run = analysis.Run(gridrun.run(experiment, tmp_path / "run"))
    assert set(run.trials.learner) == {"elastic_net"}
    assert analysis.compare(run.trials, "reducer").n_cells == 8
    assert analysis.marker_frequency(run, "correlation", k=3).n_drugs.sum() == 2 * 3
