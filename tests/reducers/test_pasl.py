import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.data.annotations import Knowledge
from gridrun.errors import CannotExist, InputError
from gridrun.reducers.pasl import PASL
from gridrun.reducers.pasl_eigen import leading_component, leading_variances, variance_bound
from gridrun.reducers.submatrix import Submatrix
from tests.reducers import literal


def panel(seed, n_lines=50, n_genes=150):
    """Correlated genes, and overlapping sets from two genes to more than there are lines."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n_lines, 6)) @ rng.normal(0, 0.4, size=(6, n_genes))
    sizes = [*rng.integers(2, 12, size=25), 35, 45, 70, 110]
    sets = [np.sort(rng.choice(n_genes, size, replace=False)) for size in sizes]
    return 6 + shared + rng.normal(size=shared.shape), sets


def named(sets):
    return {f"S{number}": members for number, members in enumerate(sets)}


def assert_matches_the_definition(X, sets, atoms, **options):
    fitting, held = X[:-5], X[-5:]
    reducer = PASL(atoms=atoms, gene_sets=named(sets), **options).fit(fitting)
    D, owners = literal.pasl(fitting, sets, atoms, **options)
    assert reducer.pathways_ == [f"S{owner}" for owner in owners]
    assert_allclose(reducer.components_.toarray(), D[:, reducer.columns_], atol=1e-7)
    assert_allclose(reducer.transform(held), literal.pasl_features(held, fitting, D), atol=1e-5)
    return reducer


@parametrize_with_checks([PASL(gene_sets={"A": (0, 1)}), PASL(1, gene_sets={"A": (0, 1)})])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n_genes", "rank"), [(5, 5), (40, 40), (200, 60), (40, 2), (40, 0)])
def test_leading_components_match_a_full_decomposition(n_genes, rank):
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(2 * n_genes, rank)) @ rng.normal(size=(rank, 60))
    members = np.arange(0, 2 * n_genes, 2)
    gram = genes[members] @ genes[members].T
    expected = np.linalg.eigvalsh(gram)[::-1]
    values = leading_variances(genes, members, 4)
    assert len(values) >= min(4, rank)
    assert_allclose(values, expected[: len(values)], atol=1e-11 * expected[0], rtol=0)
    value, loadings = leading_component(genes, members)
    assert np.linalg.norm(loadings) == pytest.approx(min(rank, 1))
    assert_allclose(gram @ loadings, value * loadings, atol=1e-10 * expected[0], rtol=0)
    assert value == pytest.approx(expected[0])
    assert expected[0] <= variance_bound(genes.astype(np.float32), members) <= 1.001 * expected[0]


@pytest.mark.parametrize(
    "options", [{}, {"threshold": 0.999}, {"threshold": 0.3}, {"box_cox": 1.0}, {"box_cox": 0.05}]
)
@pytest.mark.parametrize("seed", range(2))
def test_matches_the_definition(seed, options):
    assert_matches_the_definition(*panel(seed), atoms=60, **options)


def test_matches_the_definition_with_tied_sets_and_constant_genes():
    X, sets = panel(2)
    X[:, [0, 1, sets[3][0], sets[-1][5]]] = 0.1
    X[:, 11], X[:, 13] = X[:, 10], -X[:, 12]
    sets = [np.array([0, 1]), np.array([12, 13]), np.array([10, 11]), *sets, sets[4], sets[-2]]
    reducer = assert_matches_the_definition(X, sets, atoms=60)
    assert reducer.pathways_.index("S1") + 1 == reducer.pathways_.index("S2")
    assert "S0" not in reducer.pathways_


def test_notices_a_set_whose_eigenvalue_rises():
    u, v, w, x = np.linalg.qr(literal.z_scores(panel(0)[0][:, :4]))[0].T
    # Genes 0 and 1 are uncorrelated until the first atom takes u out of gene 0.
    X = np.column_stack([u + v, u - v, u, u, u, u, u, w, 0.08 * w + x])
    # The repeated set forces a rebuild.
    sets = [[0, 2, 3, 4, 5, 6], [7, 8], [0, 1], [0, 2, 3, 4, 5, 6]]
    reducer = assert_matches_the_definition(np.vstack([X, X[:5]]), sets, atoms=3)
    assert reducer.pathways_ == ["S0", "S2", "S1"]


def test_exhausted_sets_give_fewer_atoms():
    X, _ = panel(0, n_lines=13)
    sets = [np.arange(3), np.arange(10, 50)]
    reducer = assert_matches_the_definition(X, sets, atoms=500)
    assert reducer.n_features_out_ == 3 + 7
    with pytest.raises(CannotExist, match="gives 10 columns"):
        PASL(11, gene_sets=named(sets)).fit(X[:-5])
    with pytest.raises(CannotExist, match="gives 0 columns"):
        PASL(gene_sets=named(sets)).fit(np.ones_like(X))


def test_overlapping_sets_may_give_more_atoms_than_genes():
    sets = [np.array([0, 1]), np.array([1, 2, 3]), np.array([0, 3])]
    reducer = assert_matches_the_definition(panel(0)[0], sets, atoms=500)
    assert 4 < reducer.n_features_out_ < 500


def test_a_smaller_k_is_a_prefix_and_only_the_submatrix_is_read():
    X, sets = panel(0, n_genes=300)
    sets = [members // 2 for members in sets]
    part = Submatrix(X, np.arange(10, 50), np.arange(0, 300, 2))
    whole = PASL(atoms=30, gene_sets=named(sets)).fit_transform(part.take())
    assert_allclose(PASL(4, atoms=30, gene_sets=named(sets)).fit_transform(part), whole[:, :4])


def test_a_pipeline_finds_a_planted_pathway():
    rng = np.random.default_rng(0)
    X, activity = rng.normal(size=(200, 100)), rng.normal(size=200)
    X[:, 30:40] += 2 * activity[:, None]
    genes = [f"G{column}" for column in range(100)]
    pathways = {f"P{start}": [*genes[start : start + 10], "ABSENT"] for start in range(0, 100, 10)}
    arguments = PASL.arguments(Knowledge(genes, {"pathways": pathways}))
    model = make_pipeline(PASL(1, atoms=20, **arguments), LinearRegression())
    assert tuple(arguments) == PASL.supplied
    assert model.fit(X[:150], activity[:150]).score(X[150:], activity[150:]) > 0.9
    assert list(model[0].get_feature_names_out(genes)) == ["P30"]


def test_names_stay_distinct_when_a_set_recurs():
    X, _ = panel(0)
    reducer = PASL(gene_sets={"A": [0, 1, 2]}).fit(X)
    assert list(reducer.get_feature_names_out()) == ["A", "A#2", "A#3"]
    clashing = PASL(gene_sets={"A": [0, 1, 2], "A#2": [3, 4]}).fit(X)
    assert len(set(clashing.get_feature_names_out())) == 5


def test_no_set_with_two_measured_genes_names_the_key():
    with pytest.raises(InputError, match=r"data\.pathways"):
        PASL.arguments(Knowledge(["A", "B"], {"pathways": {"P": ["A", "A", "C"]}}))


@pytest.mark.parametrize("gene_sets", [None, {"A": [1]}, {"A": [0, 150]}, {"A": [-1, 0]}])
def test_unusable_sets_are_refused(gene_sets):
    with pytest.raises(InputError, match="gene_sets should"):
        PASL(gene_sets=gene_sets).fit(panel(0)[0])
