"""The paper's protocol against its results, and target matching against a curated list."""

import re

import numpy as np
import pandas as pd
import pytest

from benchmarks.papers import local_data
from gridrun.data.loading import load_panel
from gridrun.evaluation.keys import TrialKey
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
from gridrun.experiment.plan import make_plan
from gridrun.experiment.reading import read_experiment
from gridrun.reducers.gene_index import GeneIndex
from gridrun.reducers.target_matching import TargetMatcher
from tests.support import ROOT

DABRAFENIB, LINIFANIB, ERLOTINIB = "1373", "277", "1"


@pytest.fixture(scope="module")
def study(real_data):
    overrides = [*local_data("koras2020"), "grid.drugs=[1]"]
    experiment = read_experiment(ROOT / "experiments" / "koras2020.yaml", overrides)
    return make_plan(experiment, load_panel(experiment.data)).study


@pytest.fixture(scope="module")
def published(real_data):
    table = pd.read_csv(real_data / "reference" / "koras_published.csv", dtype={"drug_id": str})
    return table[table["result_type"] == "paper_mean"]


def five_splits(study, drug_id, reducer, learner):
    """The mean test r, and the features by their absolute mean importance."""
    keys = [TrialKey(drug_id, reducer, None, learner, repeat) for repeat in range(5)]
    trials = [run_trial(study, key, LocalFits()) for key in keys]
    importances = pd.concat(pd.DataFrame(rows["importances"]) for rows in trials)
    ranked = importances.groupby("feature")["importance"].sum().abs().sort_values(ascending=False)
    r = np.nanmean([rows["trials"]["test_pearson"][0] for rows in trials])
    print(f"{drug_id} {reducer} {learner}: r = {r:.3f}, led by {', '.join(ranked.index[:3])}")
    return r, list(ranked.index)


def test_the_genome_wide_elastic_net_matches_the_paper(study, published):
    rows = published.query("feature_set == 'GW' and learner == 'EN'")
    ours = [
        five_splits(study, d, "genome_wide", "elastic_net_genome_wide")[0] for d in rows.drug_id
    ]
    distance = np.median(np.abs(ours - rows["test_pearson"]))
    print(f"median distance from the paper over {len(rows)} drugs: {distance:.3f}")
    assert distance < 0.05


@pytest.mark.parametrize("learner", ["elastic_net_restricted", "random_forest"])
def test_the_braf_mutation_predicts_dabrafenib(study, learner):
    r, features = five_splits(study, DABRAFENIB, "targets", learner)
    assert r == pytest.approx(0.7, abs=0.06)
    assert features[0] == "BRAF_mut"


def test_flt3_expression_leads_in_the_papers_model_of_linifanib(study):
    # Its r is not checked: a handful of lines respond, and r follows how many are test lines.
    assert five_splits(study, LINIFANIB, "targets", "random_forest")[1][0] == "FLT3"


def test_erlotinibs_pathways_are_about_as_large_as_the_papers(study, published):
    index = GeneIndex.of(study.knowledge["pathway_genes"])
    genes, n_expression = index.neighbours(["EGFR"]), len(index.of_type("expression"))
    # The paper measured nearly every gene's expression, and had 13 tissues.
    columns = len(genes) + sum(column >= n_expression for column in index.columns(genes)) + 13
    [expected] = published.query(f"drug_id == '{ERLOTINIB}' and feature_set == 'PG'").n_features
    print(f"{columns} columns against {expected:.0f}")
    assert columns == pytest.approx(expected, rel=0.2)


def test_aliases_find_more_curated_targets_than_exact_symbols(real_data):
    folder = real_data / "data"
    symbols = set(pd.read_csv(folder / "ids/gene_identifiers_20191101.csv.gz").hgnc_symbol.dropna())
    drugs = pd.read_csv(folder / "gdsc/screened_compounds_rel_8.4.csv").merge(
        pd.read_csv(folder / "gdsc/drug_gene_targets.csv"), left_on="DRUG_ID", right_on="Drug ID"
    )
    drugs = drugs.dropna(subset="Gene Target").fillna({"TARGET": ""})
    curated = {
        (d, g) for d, text in enumerate(drugs["Gene Target"]) for g in re.findall(r"[^;\s]+", text)
    }

    def precision_and_recall(name, match):
        found = {(d, gene) for d, text in enumerate(drugs["TARGET"]) for gene in match(text)}
        precision, recall = (len(found & curated) / len(pairs) for pairs in (found, curated))
        print(
            f"{name}: precision {precision:.3f}, recall {recall:.3f}, "
            f"a gene for {len(dict(found))} of {len(drugs)} drugs"
        )
        return precision, recall

    exact = precision_and_recall(
        "exact", lambda text: symbols & set(map(str.strip, text.split(",")))
    )
    ours = precision_and_recall("aliases", lambda text: TargetMatcher(symbols).match(text).genes)
    # A family, such as "microtubules", stands for more genes here than in the curated list.
    assert ours[0] > 0.8
    assert ours[1] > 0.9 > exact[1]
