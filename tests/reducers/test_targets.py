from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.data.annotations import Knowledge
from gridrun.errors import CannotExist, InputError
from gridrun.reducers.genome_wide import GenomeWide
from gridrun.reducers.signatures import PathwaySignatures, TargetsSignatures
from gridrun.reducers.submatrix import Submatrix
from gridrun.reducers.targets import PathwayGenes, Targets

BY_TYPE = {
    "expression": ["ABL1", "BRAF", "EGFR", "GRB2", "MAP2K1", "RAF1", "TP53"],
    "mutation": ["BCR-ABL_mut", "BRAF_mut", "HLA-A_mut", "KRAS_mut"],
    "copy_number": ["gain_cna1_(BRAF,EZH2)", "gain_cna11", "loss_cna2, loss_cna3_(TP53)"],
    "tissue": ["tissue_lung", "tissue_skin"],
}
FEATURES = [name for names in BY_TYPE.values() for name in names]
TYPES = [kind for kind, names in BY_TYPE.items() for _ in names]
ANNOTATIONS = {
    "segments": {"cna1": ["BRAF", "EZH2"], "cna11": ["EGFR"], "cna2": [], "cna3": ["BRAF", "TP53"]},
    "pathways": {
        "signalling": ["BRAF", "EGFR", "GRB2", "KRAS", "MAP2K1", "MTOR", "RAF1"],
        "RAF": ["BRAF", "KRAS", "RAF1"],
        "MEK": ["BRAF", "MAP2K1"],
        "receptors": ["EGFR", "GRB2"],
        "EGFR mutants": ["EGFR"],
        "large leaf": ["ABL1", "TP53", "A", "B", "C", "D"],
        "tiny leaf": ["ABL1"],
    },
    "signatures": {"BRAF": ["BRAF", "RAF1", "UNMEASURED"], "lone": ["TP53"]},
}
X = np.random.default_rng(0).normal(size=(30, len(FEATURES)))


def knowledge(text, **annotations):
    return Knowledge(FEATURES, ANNOTATIONS | {"compounds": {"1": text}} | annotations, "1", TYPES)


def fitted(reducer, text):
    return reducer.set_params(**reducer.arguments(knowledge(text))).fit(X)


def names(reducer, text):
    """Without the tissues, which come last."""
    found = list(fitted(reducer, text).get_feature_names_out(FEATURES))
    assert found[-2:] == BY_TYPE["tissue"]
    return found[:-2]


@parametrize_with_checks(
    [
        GenomeWide(),
        Targets(columns=(1, 0)),
        PathwayGenes(columns=(0,)),
        TargetsSignatures(min_coherence=-1, columns=(0,), signatures={"both": (0, 1)}),
        PathwaySignatures(columns=(0,)),
    ]
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_genome_wide_changes_nothing():
    assert_array_equal(GenomeWide().fit_transform(X), X)


def test_a_gene_gives_its_expression_mutation_and_segments():
    expected = ["BRAF", "BRAF_mut", "gain_cna1_(BRAF,EZH2)", "loss_cna2, loss_cna3_(TP53)"]
    assert names(Targets(), "BRAF, DNA damage") == expected
    reducer = fitted(Targets(), "BRAF")
    assert_array_equal(reducer.transform(X), X[:, [1, 8, 11, 13, 14, 15]])
    assert reducer.depth(*X.shape) == 6


@pytest.mark.parametrize("text", ["ABL", "ABL1", "BCR-ABL"])
def test_a_fusion_belongs_to_its_partners(text):
    assert names(Targets(), text) == ["ABL1", "BCR-ABL_mut"]


@pytest.mark.parametrize("genes", [["MAP2K1", "KRAS"], "MAP2K1, KRAS"])
def test_the_user_can_add_an_alias(genes):
    assert names(Targets(aliases={"my kinase": genes}), "My kinase") == ["MAP2K1", "KRAS_mut"]


def test_pathway_genes_come_from_the_lowest_level_after_the_targets():
    added = ["MAP2K1", "RAF1", "KRAS_mut"]
    assert names(PathwayGenes(), "BRAF") == names(Targets(), "BRAF") + added


def test_a_tiny_pathway_does_not_make_a_parent_of_one_that_holds_it():
    assert "TP53" in names(PathwayGenes(), "ABL1")


def test_an_unmeasured_target_still_has_a_pathway():
    assert "GRB2" in names(PathwayGenes(), "mTORC1")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ", "none is listed"),
        ("others", "'others' names no gene"),
        ("mTOR", "measurement of MTOR"),
    ],
)
@pytest.mark.parametrize("reducer", [Targets(), TargetsSignatures()])
def test_a_drug_without_a_usable_target_cannot_exist(reducer, text, reason):
    with pytest.raises(CannotExist, match=f"no usable target: .*{reason}"):
        reducer.arguments(knowledge(text))


def test_copy_number_needs_its_segments():
    with pytest.raises(InputError, match=r"Set data\.segments"):
        Targets().arguments(Knowledge(FEATURES, {"compounds": {"1": "BRAF"}}, "1", TYPES))
    with pytest.raises(InputError, match=r"gain_cna1.*data\.segments \(other\)"):
        Targets().arguments(knowledge("BRAF", segments={"other": ["BRAF"]}))
    without = Knowledge(FEATURES[:11], {"compounds": {"1": "BRAF"}}, "1", TYPES[:11])
    assert Targets().arguments(without) == {"columns": [1, 8]}


def test_notes_list_what_stayed_unmatched_for_the_drugs_asked():
    texts = {"1": "BRAF, odd name", "2": "MEK2", "3": "not asked"}
    known = replace(knowledge("", compounds=texts), drug_id=None)
    counted, unmatched, unmeasured = Targets().notes(known, ["1", "2", "4"])
    assert counted.endswith("1 of 3; skipping 2, 4.")
    assert "targets 'odd name'." in unmatched
    assert unmeasured.endswith("genes MAP2K2.")


def test_signatures_follow_the_genes_under_their_own_type_and_name():
    reducer = fitted(PathwaySignatures(min_coherence=-1), "BRAF")
    genes = fitted(PathwayGenes(), "BRAF")
    assert_array_equal(reducer.transform(X)[:, :-1], genes.transform(X))
    assert reducer.get_feature_names_out(FEATURES)[-1] == "BRAF_signature"
    assert reducer.feature_types_out(TYPES) == [*genes.feature_types_out(TYPES), "signature"]


def test_signatures_need_measured_genes():
    with pytest.raises(InputError, match=r"data\.signatures"):
        TargetsSignatures().arguments(knowledge("BRAF", signatures={"lone": ["TP53"]}))


def test_scores_and_coherence_match_the_definition_on_the_fitting_lines():
    rng = np.random.default_rng(1)
    matrix = rng.normal(7, 1, size=(60, 600)) * rng.uniform(0.5, 3, 600)
    matrix[:, :300] += 2 * rng.normal(size=(60, 1))
    fitting = np.arange(40)
    matrix[fitting, 5] = 0.1
    signatures = {"up": range(290), "noise": range(300, 600), "few": [3, 5, 280], "one": [5, 6]}
    reducer = TargetsSignatures(columns=[9], signatures=signatures)
    reducer.fit(Submatrix(matrix, fitting, np.arange(600)))

    scores, coherence = {}, []
    for name in ("up", "noise", "few"):
        genes = matrix[:, [gene for gene in signatures[name] if gene != 5]]
        coherence.append(np.corrcoef(genes[fitting].T)[np.triu_indices(genes.shape[1], 1)].mean())
        scores[name] = ((genes - genes[fitting].mean(0)) / genes[fitting].std(0)).mean(axis=1)
    assert_allclose(reducer.coherence_, [*coherence, np.nan], atol=1e-12)
    assert reducer.kept_ == ["up", "few"]
    expected = np.column_stack([matrix[:, 9], scores["up"], scores["few"]])
    assert_allclose(reducer.transform(matrix), expected, atol=1e-12)


def test_without_a_coherent_signature_only_the_genes_are_left():
    reducer = TargetsSignatures(min_coherence=0.99, columns=[2], signatures={"s": [0, 1]})
    assert_array_equal(reducer.fit_transform(X), X[:, [2]])
