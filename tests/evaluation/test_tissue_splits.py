import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridrun
from gridrun.evaluation.splits import TEST, UNUSED, Splitter
from tests.support import GRID

SIZES = [90, 70, 60, 50, 45, 40, 30, 30, 25, 20, 20, 15, 12, 10, 8, 5, 3, 1]
TISSUES = np.random.default_rng(0).permutation(np.repeat(np.arange(-1, len(SIZES)), [9, *SIZES]))
EVERY = np.ones(len(TISSUES), bool)
ONE = GRID | {"reducers": "correlation", "k": 3}


def held_out(repeat, **options):
    parts = Splitter(tissues=TISSUES, **options).split(repeat, "1", EVERY).parts
    return sorted(set(TISSUES[parts == TEST].tolist()))


@pytest.mark.parametrize("per_drug", [False, True])
@pytest.mark.parametrize("test_fraction", [0.01, 0.2, 0.3, 0.5, 0.95])
def test_every_part_is_made_of_whole_tissues(test_fraction, per_drug):
    measured = np.arange(len(TISSUES)) % 5 > 0
    splitter = Splitter(test_fraction, per_drug=per_drug, tissues=TISSUES)
    for repeat in range(12):
        parts = splitter.split(repeat, "1", measured).parts
        used = (TISSUES >= 0) & (measured | (not per_drug))
        assert_array_equal(parts != UNUSED, used)
        assert (pd.Series(parts[used]).groupby(TISSUES[used]).nunique() == 1).all()
        assert set(parts[used]) == {TEST, 1, 2, 3, 4, 5}


@pytest.mark.parametrize("test_fraction", [0.2, 0.3, 0.6])
def test_the_test_set_and_the_folds_are_near_their_shares(test_fraction):
    for seed in range(10):
        parts = Splitter(test_fraction, 3, seed, tissues=TISSUES).split(0, "1", EVERY).parts
        test, *folds = np.bincount(parts[parts >= 0]) / sum(SIZES)
        assert test == pytest.approx(test_fraction, abs=0.03)
        assert np.ptp(folds) < 0.1


def test_repeats_test_each_tissue_once_before_any_again():
    first, second = ([held_out(repeat) for repeat in range(n, n + 5)] for n in (0, 5))
    for deal in first, second:
        assert sorted(np.concatenate(deal)) == list(range(len(SIZES)))
    assert sorted(first) != sorted(second)
    alone = [held_out(repeat, test_fraction=0.01) for repeat in range(len(SIZES))]
    assert sorted(alone) == [[tissue] for tissue in range(len(SIZES))]


def test_the_seed_decides_the_tissues():
    assert held_out(0, seed=1) == held_out(0, seed=1) != held_out(0, seed=2)


@pytest.fixture
def run(tmp_path, data, simulation, without_ray):
    def run(tissues=simulation.tissues, grid=ONE, more=None, **split):
        given = data | (more or {})
        if tissues is not None:
            tissues.to_csv(tmp_path / "tissues.csv")
            given["tissues"] = str(tmp_path / "tissues.csv")
        experiment = {"data": given, "grid": grid, "split": split}
        return gridrun.run(experiment, tmp_path / "run", quiet=True)

    return run


def test_a_run_tests_unseen_tissues_and_leaves_out_unknown_ones(run, simulation):
    tissues = simulation.tissues.mask(np.arange(120) < 4)
    results = run(tissues, by="tissue", folds=3, repeats=4, test_fraction=0.25)
    splits = results.splits.merge(results.cell_lines)
    assert splits.groupby(["repeat", "fold"]).tissue.nunique().tolist() == [1] * 16
    assert sorted(splits.cell_line[splits.fold == "test"]) == list(tissues.dropna().index)
    assert "left out 4 lines of unknown tissue (9000001," in " ".join(results.manifest.notes)
    best = results.best_vs_baselines
    assert_array_equal(best.tissue_mean_mse, best.training_mean_mse)
    assert best.within_tissue_pearson.to_numpy() == pytest.approx(best.test_pearson.to_numpy())
    with pytest.raises(gridrun.InputError, match=r'split\.by was "tissue"'):
        run(tissues, folds=3, repeats=4, test_fraction=0.25)


def test_a_drug_with_too_few_tissues_of_its_own_is_skipped(run, data, simulation, tmp_path):
    response = pd.read_csv(data["response"], dtype=str)
    lacking = (response.DRUG_ID == "2") & response.COSMIC_ID.map(simulation.tissues).eq(
        "sim_tissue_1"
    )
    response[~lacking].to_csv(tmp_path / "r.csv", index=False)
    results = run(more={"response": str(tmp_path / "r.csv")}, by="tissue", folds=3, per_drug=True)
    assert results.trials.drug_id.tolist() == ["1"]
    assert results.failures.message.item().startswith("too few tissues")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tissues": None}, "needs the tissue of each line: set data.tissues"),
        ({}, r"needs 6 tissues.* has 4 \(sim_tissue_1.* Set split.folds to 3"),
        ({"more": {"keep_tissues": "sim_tissue_2"}}, r"has 1 \(sim_tissue_2\). Split by cell_line"),
        ({"file": "split.csv"}, "leave out `by`"),
    ],
)
def test_a_split_by_tissue_that_cannot_be_drawn_is_refused(run, options, message):
    with pytest.raises(gridrun.InputError, match=message):
        run(by="tissue", **options)


def test_a_tissue_of_8_lines_with_5_folds_and_k_50_is_skipped_with_the_reason(run, simulation):
    tissues = simulation.tissues.mask(np.arange(120) < 8, "rare")
    results = run(tissues, GRID | {"k": 50}, {"keep_tissues": "rare"})
    assert len(results.cell_lines) == 8
    assert results.trials.empty
    assert results.baselines.empty
    assert results.failures.message.str.startswith("too few measured lines").tolist() == [True] * 4
    assert "too few measured lines" in gridrun.write_report(results).read_text()
