import numpy as np
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gridrun.errors import CannotExist
from gridrun.learners.prototype import Prototype
from gridrun.reducers.foreign import ForeignReducer

X = np.random.default_rng(0).normal(size=(40, 12))
Y = 3 * X[:, 5] - 3 * X[:, 2]


def fitted(estimator, **options):
    return ForeignReducer.around(Prototype.of(estimator), None)(**options).fit(X, Y)


@pytest.fixture(params=["alone", "in a pipeline"])
def by_lasso(request):
    def by_lasso(**options):
        selector = SelectFromModel(Lasso(0.5), **options)
        return selector if request.param == "alone" else make_pipeline(StandardScaler(), selector)

    return by_lasso


def test_select_from_model_gives_exactly_k_features(by_lasso):
    assert fitted(by_lasso(), k=6).transform(X).shape == (40, 6)


def test_a_threshold_set_in_the_plugins_file_holds(by_lasso):
    assert set(fitted(by_lasso(threshold=0.1)).get_feature_names_out()) == {"x2", "x5"}


@pytest.mark.filterwarnings("ignore:invalid value")
def test_values_that_are_not_finite_reach_no_learner():
    with pytest.raises(CannotExist, match="FunctionTransformer gives a value that is not finite"):
        fitted(FunctionTransformer(np.log)).transform(X)
