import numpy as np
import pytest

from gridrun.evaluation.search import Search
from gridrun.learners.base import HeldOut, Learner, Scorer
from gridrun.learners.space import Range


class Bowl(Scorer):
    """Its error is least at a = 7, and it remembers what it was asked."""

    def __init__(self, stages=1):
        super().__init__(Learner(), [])
        self.stages, self.asked = stages, []

    def predict_one(self, candidate, stage):
        self.asked.append((candidate["a"], stage))
        return HeldOut(np.array([[abs(candidate["a"] - 7.0)]]))


def search(method, space, scorer=None, trials=12, seed=0):
    def score(held_out):
        return {"mse": held_out.predictions[:, 0]}

    return Search(method, trials).run(scorer or Bowl(), space, score, seed)


def test_grid_tries_every_combination_once_and_prunes_nothing():
    found = search("grid", {"a": Range(1, 20, integer=True), "b": ("x", None)}, Bowl(stages=3))
    assert [tuple(c.params.values()) for c in found] == [
        (a, b) for a in range(1, 21) for b in ("x", None)
    ]
    assert not any(candidate.pruned for candidate in found)


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_a_space_within_the_budget_is_searched_whole(method):
    assert [c.params["a"] for c in search(method, {"a": (1, 5, 7)})] == [1, 5, 7]


@pytest.mark.parametrize("method", ["tpe", "random", "grid"])
def test_a_lone_candidate_goes_straight_to_the_last_stage(method):
    scorer = Bowl(stages=3)
    [only] = search(method, {"a": Range(5, 5, integer=True)}, scorer)
    assert (only.scores["mse"], only.pruned, scorer.asked) == ([2], False, [(5, 2)])


@pytest.mark.parametrize(("log", "median"), [(True, 10**5), (False, 5 * 10**7)])
def test_random_search_draws_whole_numbers_on_the_scale_of_their_range(log, median):
    found = search("random", {"a": Range(100, 10**8, log, integer=True)}, trials=200)
    drawn = [candidate.params["a"] for candidate in found]
    assert len(set(drawn)) == 200
    assert median / 4 < np.median(drawn) < 4 * median


def test_random_search_draws_without_replacement():
    found = search("random", {"a": tuple(range(13))})
    assert len({candidate.params["a"] for candidate in found}) == 12


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_the_budget_and_the_seed_decide_the_candidates(method):
    first, again, other = (
        [c.params["a"] for c in search(method, {"a": Range(1, 99, log=True)}, seed=seed)]
        for seed in (0, 0, 1)
    )
    assert len(first) == 12
    assert first == again != other


def test_tpe_closes_in_on_the_minimum():
    distances = [c.scores["mse"][0] for c in search("tpe", {"a": Range(0, 100)}, trials=60)]
    assert np.median(distances[40:]) < np.median(distances[:40]) / 2


def test_tpe_prunes_poor_candidates_and_completes_the_best():
    scorer = Bowl(stages=3)
    found = search("tpe", {"a": tuple(range(12))}, scorer)
    assert [c.params["a"] for c in found if not c.pruned] == [7]
    assert [sum(stage == s for _, stage in scorer.asked) for s in range(3)] == [12, 1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_only_the_best_of_tpes_candidates_reaches_the_last_stage(seed):
    scorer = Bowl(stages=3)
    found = search("tpe", {"a": Range(0, 100)}, scorer, trials=30, seed=seed)
    best = min(found, key=lambda candidate: abs(candidate.params["a"] - 7))
    assert sum(stage == 1 for _, stage in scorer.asked) > 1
    assert [a for a, stage in scorer.asked if stage == 2] == [best.params["a"]]
    assert [c for c in found if not c.pruned] == [best]
