import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gridrun.data.annotations import Knowledge
from gridrun.errors import CannotExist, InputError
from gridrun.reducers.intogen import DriverGenes

GENES = ["ACTB", "TP53", "EGFR", "GAPDH", "KRAS"]
X = np.random.default_rng(0).normal(size=(20, 5))


def drivers(*genes):
    table = {"genes": list(genes), "ranked_by": "cohorts"}
    return DriverGenes.arguments(Knowledge(GENES, {"drivers": table}))


@parametrize_with_checks([DriverGenes(drivers=(1, 0))])
def test_estimator_contract(estimator, check):
    check(estimator)


def test_keeps_measured_drivers_in_the_tables_order():
    arguments = drivers("KRAS", "BRAF", "TP53", "KRAS", "EGFR")
    reducer = DriverGenes(**arguments).fit(X)
    assert tuple(arguments) == DriverGenes.supplied
    assert list(reducer.get_feature_names_out(GENES)) == ["KRAS", "TP53", "EGFR"]
    assert_array_equal(reducer.transform(X), X[:, [4, 1, 2]])
    assert reducer.depth(*X.shape) == 3


def test_a_pipeline_recovers_a_response_made_of_drivers():
    y = X[:, 4] - 2 * X[:, 1]
    model = make_pipeline(DriverGenes(2, **drivers("KRAS", "TP53", "EGFR")), LinearRegression())
    assert model.fit(X, y)[-1].coef_ == pytest.approx([1, -2])


def test_more_genes_than_drivers_cannot_exist():
    with pytest.raises(CannotExist, match="gives 2 columns"):
        DriverGenes(3, **drivers("KRAS", "TP53")).fit(X)


def test_no_gene_in_common_names_the_key():
    with pytest.raises(InputError, match=r"ENSG01.*ACTB.*data\.drivers"):
        drivers("ENSG01")


@pytest.mark.parametrize("columns", [(), (0, 5), (-1,)])
def test_columns_outside_the_matrix_are_refused(columns):
    with pytest.raises(InputError, match="n_features=5"):
        DriverGenes(drivers=columns).fit(X)
