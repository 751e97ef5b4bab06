import pytest

from gridrun.data.loading import load_panel
from gridrun.data.simulated import simulate
from gridrun.evaluation.demand import trial_demand
from gridrun.experiment import parse_experiment
from gridrun.experiment.plan import make_plan
from gridrun.learners import LEARNERS
from gridrun.reducers.autoencoder import PAPER_RECIPE

GB = 1 << 30


@pytest.fixture(scope="module")
def demands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    data = simulate(n_lines=40, n_genes=12_000, n_drugs=1).write(folder)

    def of(reducers, learners):
        grid = {"drugs": 1, "reducers": reducers, "k": 5, "learners": learners}
        experiment = parse_experiment({"data": data, "grid": grid}, folder=folder)
        plan = make_plan(experiment, load_panel(experiment.data))
        return [trial_demand(plan.study, key) for key in plan.models]

    return of


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_asks_for_more_memory_with_more_features(demands, learner):
    narrow, wide = demands(["variance", "genome_wide"], learner)
    assert narrow.memory < GB
    assert wide.memory > narrow.memory
    assert not narrow.gpu


def test_the_published_autoencoder_asks_for_gigabytes_and_a_gpu(demands):
    published = {"published": {"use": "autoencoder", **PAPER_RECIPE}}
    default, large = demands(["autoencoder", published], "elastic_net")
    assert (default.gpu, large.gpu) == (False, True)
    assert default.memory < GB < large.memory
