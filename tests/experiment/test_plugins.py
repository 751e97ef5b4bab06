import json
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from ray import cloudpickle
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gridrun
from gridrun.data.loading import load_panel
from gridrun.errors import InputError
from gridrun.evaluation.reduction import reductions
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.splits import TEST
from gridrun.evaluation.trial import run_trial
from gridrun.experiment import parse_experiment, read_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners.space import Range
from gridrun.prediction import predict
from tests.evaluation.test_leaks import assert_test_lines_change_no_choice, plans
from tests.support import ROOT, write_experiment

METHODS = """
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gridrun.learners.base import Learner
from gridrun.reducers.base import Selector


class Vandal(RegressorMixin, BaseEstimator):
    def __init__(self, shift, rounds=1, k=0):
        self.shift, self.rounds, self.k = shift, rounds, k

    def fit(self, X, y):
        self.mean_ = y.mean() + self.shift - self.k
        print("chatter")
        X[:], y[:] = 0, 0
        return self

    def predict(self, X):
        return np.full((len(X), 1), self.mean_)


class Blind(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        assert y is None
        return self

    def transform(self, X):
        return X[:, :3] ** 2


@dataclass
class Last(Selector):
    k: int | None = None

    def _rank(self, X, y):
        return np.arange(X.shape[1])[::-1]


class Bare(Learner):
    def __init__(self, size=1):
        self.size = size


class Plain:
    pass


trees = make_pipeline(StandardScaler(), make_pipeline(ExtraTreesRegressor(5, n_jobs=4)))
screened = make_pipeline(SelectKBest(k=20), PCA(), StandardScaler())
genes = make_pipeline(StandardScaler(), SelectKBest())


def by_ridge():
    return SelectFromModel(Ridge())
"""


@pytest.fixture(autouse=True)
def _methods(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(METHODS)
    monkeypatch.chdir(tmp_path)


def plan_of(data, reducer="variance", learner="elastic_net", k=4):
    grid = {"drugs": 1, "reducers": reducer, "k": k, "learners": learner}
    experiment = parse_experiment({"data": data, "grid": grid, "split": {"folds": 2}})
    return make_plan(experiment, load_panel(experiment.data))


def trial(data, *methods, **options):
    plan = plan_of(data, *methods, **options)
    return run_trial(plan.study, *plan.models, LocalFits())


def test_a_selector_and_a_regressor_give_what_scikit_learn_gives(data):
    methods = "sklearn.feature_selection.SelectKBest", {"sklearn.linear_model.Ridge": {"alpha": 3}}
    study, rows = plan_of(data, *methods).study, trial(data, *methods)
    screen, X = study.screen("1", 0), study.panel.matrix
    fitting = screen.split.fitting(TEST)
    expected = make_pipeline(SelectKBest(f_regression, k=4), StandardScaler(), Ridge(3))
    expected.fit(X[fitting], screen.y[fitting])
    assert_allclose(rows["predictions"]["predicted"], expected.predict(X[screen.split.held(TEST)]))
    best = np.argsort(-expected[0].scores_)[:4]
    assert rows["features"]["feature"] == [study.panel.features[column] for column in best]
    assert_allclose(sorted(rows["importances"]["importance"]), sorted(expected[-1].coef_))


@pytest.mark.parametrize(
    ("reducer", "response", "per_k", "kind", "width"),
    [
        ("sklearn.decomposition.TruncatedSVD", False, True, "component", 4),
        ("sklearn.random_projection.SparseRandomProjection", False, True, "component", 4),
        ("sklearn.cluster.FeatureAgglomeration", False, True, "component", 4),
        ("sklearn.cross_decomposition.PLSRegression", True, True, "component", 4),
        ("sklearn.feature_selection.SelectKBest", True, False, "expression", 4),
        ("sklearn.feature_selection.VarianceThreshold", False, False, "expression", None),
        ("mine.py:by_ridge", True, True, "expression", 4),
        ("mine.py:screened", True, True, "component", 4),
        ("mine.py:genes", True, True, "expression", 4),
        ({"mine.Blind": {"uses_response": False}}, False, False, "component", 3),
        ("mine.py:Last", False, False, "expression", 4),
    ],
    ids=str,
)
def test_transformers_are_shared_only_where_that_is_safe(
    data, reducer, response, per_k, kind, width
):
    study, features = plan_of(data, reducer).study, trial(data, reducer)["features"]
    [needs] = [choice.method.needs for choice in study.reducers.values()]
    assert (needs.response, needs.k) == (response, per_k)
    assert features["type"] == [kind] * (width or len(study.panel.features))
    assert (set(features["feature"]) <= set(study.panel.features)) == (kind == "expression")


@pytest.mark.parametrize(
    ("reducer", "learner"),
    [
        ("sklearn.feature_selection.SelectKBest", {"sklearn.svm.SVR": {"C": [0.1, 1]}}),
        ({"sklearn.decomposition.PCA": {"standardise": True}}, "sklearn.linear_model.Ridge"),
        ("sklearn.cross_decomposition.PLSRegression", "mine.py:trees"),
        ("mine.py:screened", "sklearn.tree.ExtraTreeRegressor"),
    ],
    ids=str,
)
def test_no_plugin_learns_from_held_out_lines(all_data, reducer, learner):
    assert_test_lines_change_no_choice(*plans(all_data, reducer, learner, TEST))
    seen = []
    for plan in plans(all_data, reducer, learner, scrambled_part=1):
        fitted = reductions(plan.study, *plan.models, LocalFits())[0][1]
        seen.append(fitted.submatrix(plan.study.split("1", 0).fitting(1), 4).take())
    assert_array_equal(*seen)


def test_a_range_with_a_fraction_at_one_end_is_not_one_of_whole_numbers(data):
    plan = plan_of(
        data, learner=[{"mine.py:Vandal": {"shift": 0, "rounds": {"low": 0.01, "high": 100}}}]
    )
    assert plan.study.learners["Vandal"].space["rounds"] == Range(0.01, 100)


def test_a_search_space_follows_what_the_estimator_allows(data):
    bounds = {"low": 1, "high": 20}
    learners = [
        {"ridge": {"use": "sklearn.kernel_ridge.KernelRidge", "alpha": bounds, "gamma": "1e-3"}},
        {"sklearn.tree.DecisionTreeRegressor": {"max_features": bounds, "max_depth": "2..3"}},
        {"mlp": {"use": "sklearn.neural_network.MLPRegressor", "hidden_layer_sizes": [8, 4]}},
        {"mine.py:Vandal": {"shift": [0, 0.5], "rounds": bounds}},
        {"mine.py:trees": {"pipeline__extratreesregressor__max_depth": [None, 2]}},
    ]
    plan = plan_of(data, learner=learners)
    assert {label: choice.space for label, choice in plan.study.learners.items()} == {
        "ridge": {"alpha": Range(1, 20), "gamma": (0.001,)},
        "sklearn.tree.DecisionTreeRegressor": {
            "max_depth": (2, 3),
            "max_features": Range(1, 20, integer=True),
        },
        "mlp": {"hidden_layer_sizes": ([8, 4],)},
        "Vandal": {"rounds": Range(1, 20, integer=True), "shift": (0, 0.5)},
        "trees": {"pipeline__extratreesregressor__max_depth": (2, None)},
    }
    dumped = json.loads(json.dumps(plan.experiment.model_dump(mode="json")))
    assert parse_experiment(dumped) == plan.experiment


def test_nested_estimators_get_the_trials_seed_and_one_thread(data):
    [choice] = plan_of(data, learner="mine.py:trees").study.learners.values()
    forest = choice.method(random_state=7).fit(np.eye(4), np.arange(4)).estimator_[-1][-1]
    assert (forest.random_state, forest.n_jobs) == (7, 1)


@pytest.mark.parametrize("standardise", [True, False])
def test_an_estimator_may_overwrite_its_input(data, standardise):
    vandal = {"mine.py:Vandal": {"shift": 3, "k": 3, "rounds": [1, 2], "standardise": standardise}}
    rows = trial(data, "variance", vandal)
    assert len(set(rows["candidates"]["cv_mse"])) == 1
    assert rows["trials"]["test_mse"] == pytest.approx(rows["trials"]["baseline_mse"])


@pytest.mark.parametrize(
    ("learner", "total"),
    [
        ("sklearn.tree.DecisionTreeRegressor", 1),
        ({"lightgbm.LGBMRegressor": {"importance_type": "gain", "n_estimators": 2}}, 1),
        ({"lightgbm.LGBMRegressor": {"n_estimators": 2}}, 0),
        ({"sklearn.linear_model.TweedieRegressor": {"link": "log"}}, 0),
        ("sklearn.svm.SVR", 0),
    ],
    ids=str,
)
def test_importances_are_kept_only_where_they_mean_what_the_table_says(data, learner, total):
    importances = trial(data, "variance", learner)["importances"]["importance"]
    assert np.abs(importances).sum() == pytest.approx(total)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("learners=[sklarn.svm.SVR]", "no module 'sklarn'"),
        ("learners=[sklearn.svm.SRV]", "has no 'SRV'. Did you mean 'SVR'"),
        ("learners=[sklearn.svm.SVC]", "is a classifier"),
        ("learners=[sklearn.cluster.KMeans]", "List it under `reducers`"),
        ("learners=[mine.py:genes]", "List it under `reducers`"),
        ("learners=[sklearn.pipeline.Pipeline]", "Build it in a Python file"),
        ("learners=[{sklearn.svm.SVR: {c: 1}}]", "unknown option 'c'. Did you mean 'C'"),
        ("learners=[{sklearn.svm.SVR: {C: [1, -1]}}]", "C is -1, but should be a float in"),
        ("learners=[{sklearn.svm.SVR: {kernel: gauss}}]", "'rbf'"),
        ("learners=[{sklearn.svm.LinearSVR: {random_state: 1}}]", "leave out random_state"),
        ("learners=[mien.py:Vandal]", "Did you mean 'mine.py'"),
        ("learners=[mine.py]", "mine.py:MyModel"),
        ("learners=[mine.py:Vandel]", "Did you mean 'Vandal'"),
        ("learners=[mine.py:Vandal]", "shift has no default"),
        ("learners=[mine.py:Plain]", "no scikit-learn estimator"),
        ("learners=[mine.py:Bare]", "'size' a type annotation"),
        ("learners=[mine.py:Last]", "List it under `reducers`"),
        ("learners=[syntax.py:X]", "syntax.py, line 2: SyntaxError"),
        ("learners=[needy.py:X]", "needy.py, line 1: ModuleNotFoundError"),
        ("reducers=[sklearn.manifold.TSNE]", "no `transform`"),
        ("reducers=[{sklearn.decomposition.PCA: {n_components: 2}}]", "leave out n_components"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, data, tmp_path, entry, words):
    (tmp_path / "syntax.py").write_text("x = 1\ndef (")
    (tmp_path / "needy.py").write_text("import not_installed")
    experiment = write_experiment(tmp_path, data)
    status, out, error = cli("run", experiment, "--out", "run", "--set", f"grid.{entry}")
    assert (status, out, len(error.splitlines())) == (2, "", 1)
    assert words in error
    assert not (tmp_path / "run").exists()


def grid_of(*learners):
    return {"drugs": 1, "reducers": "variance", "k": 3, "learners": list(learners)}


@pytest.mark.usefixtures("without_ray")
def test_edited_code_is_refused_but_other_line_endings_are_not(data, tmp_path):
    experiment = write_experiment(tmp_path, data, grid=grid_of("mine.py:trees"))
    gridrun.run(experiment, "run", quiet=True)
    (tmp_path / "mine.py").write_bytes(METHODS.replace("\n", "\r\n").encode("utf-8-sig"))
    gridrun.run(experiment, "run", quiet=True)
    (tmp_path / "mine.py").write_text(METHODS.replace("Regressor(5", "Regressor(6"))
    with pytest.raises(InputError, match=r"the learner trees was .*source_hash") as refusal:
        gridrun.run(experiment, "run", quiet=True)
    assert len(str(refusal.value)) < 300


@pytest.mark.usefixtures("without_ray")
def test_only_commands_that_fit_run_a_folders_code(cli, data, tmp_path):
    mark = tmp_path / "ran"
    (tmp_path / "mine.py").write_text(f"{METHODS}\nopen({str(mark)!r}, 'w').close()")
    gridrun.run(write_experiment(tmp_path, data, grid=grid_of("mine.py:trees")), "run", quiet=True)
    (tmp_path / "mine.py").unlink()
    mark.unlink()
    gridrun.experiment.plugins._executed.cache_clear()
    for command in (["status"], ["query", "FROM best"], ["report"]):
        assert cli(command[0], "run", *command[1:])[0] == 0
    assert not mark.exists()
    assert predict("run", data["expression"], quiet=True).predicted.std() > 0
    assert mark.exists()


@pytest.mark.usefixtures("without_ray")
def test_predict_passes_over_code_that_the_folder_has_lost(cli, data, tmp_path):
    gridrun.run(write_experiment(tmp_path, data, grid=grid_of("mine.py:trees")), "run", quiet=True)
    vandal = grid_of({"mine.py:Vandal": {"shift": 9}})
    for edit, used in ("", "trees"), ("# edited", "Edited"):
        (tmp_path / "mine.py").write_text(METHODS + edit)
        if edit:
            vandal = grid_of({"Edited": {"use": "mine.py:Vandal", "shift": 8}})
        gridrun.run(write_experiment(tmp_path, data, grid=vandal), "run", quiet=True)
        status, out, error = cli("predict", "run", data["expression"])
        assert (status, out[:9]) == (0, "cell_line")
        assert f"variance/3/{used}" in error
        assert ("no longer holds the code or inputs of trees" in error) == bool(edit)


def test_a_worker_without_a_package_fails_only_that_plugins_trials(data, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "here" / "only_here.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path / "here")
    (tmp_path / "needy.py").write_text(f"import only_here\n{METHODS}")
    plan = plan_of(data, learner=[{"needy": {"use": "needy.py:trees"}}, "mine.py:trees"])
    for name in ("needy.py", "mine.py"):
        (tmp_path / name).unlink()
    worker = """
import pickle, sys
from gridrun.evaluation.sharing import LocalFits
from gridrun.evaluation.trial import run_trial
study, keys = pickle.load(sys.stdin.buffer)
for key in keys:
    try:
        print(run_trial(study, key, LocalFits())["trials"]["test_mse"][0])
    except ImportError as error:
        print(error)
"""
    sent = cloudpickle.dumps((plan.study, list(plan.models)))
    output = subprocess.check_output([sys.executable, "-c", worker], input=sent)
    failure, score = output.decode().splitlines()
    assert re.match(r"a worker cannot load needy.py:trees: .*'only_here'", failure)
    here = run_trial(plan.study, list(plan.models)[1], LocalFits())
    assert [float(score)] == pytest.approx(here["trials"]["test_mse"])


def test_the_documented_plugin_resumes_on_ray_without_its_file(data, tmp_path, monkeypatch):
    text = (ROOT / "docs" / "extending.md").read_text()
    code, grid = (re.search(rf"(?s)```{kind}\n(.*?)```", text)[1] for kind in ("python", "yaml"))
    assert len(code.splitlines()) < 20
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "my_methods.py").write_text(code)
    experiment = write_experiment(folder, data, **yaml.safe_load(grid))
    with monkeypatch.context() as patch:
        patch.setattr("gridrun.sweep.driver.run_trials", lambda *_: None)
        planned = gridrun.run(experiment, "run", overrides=["grid.drugs=1"], quiet=True).status()
    labels = read_experiment(experiment).learners
    (folder / "my_methods.py").unlink()
    gridrun.experiment.plugins._executed.cache_clear()

    trials = gridrun.resume("run", cpus=1, quiet=True).trials
    assert len(trials) == planned.remaining
    assert set(trials.learner) == set(labels)
    assert (trials.groupby("learner").test_mse.min() < trials.baseline_mse.min()).all()


@pytest.mark.parametrize(
    ("entry", "label"),
    [("sklearn.linear_model.Ridge", "sklearn.linear_model.Ridge"), ("own.py:Ridge", "Ridge")],
)
def test_set_reaches_the_options_of_a_plugin_named_by_its_path(data, tmp_path, entry, label):
    (tmp_path / "own.py").write_text("from sklearn.linear_model import Ridge")
    grid = {"drugs": 1, "reducers": "pca", "k": 2, "learners": [entry, "ridge"]}
    overrides = [f"grid.learners.{label}.alpha=[1, 2]"]
    experiment = parse_experiment({"data": data, "grid": grid}, overrides, tmp_path)
    assert [own.options for own in experiment.learners.values()] == [{"alpha": [1, 2]}, {}]
