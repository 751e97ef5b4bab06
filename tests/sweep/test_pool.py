"""On a clock and a cluster that the test drives."""

from types import SimpleNamespace

from gridrun.sweep import pool
from gridrun.sweep.capacity import Nodes
from tests.sweep.test_capacity import SMALL


def test_other_jobs_are_blamed_only_once_a_new_node_has_had_time_to_start_trials(monkeypatch):
    world, said = SimpleNamespace(now=0, live=[]), []
    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=lambda: world.now))
    monkeypatch.setattr(Nodes, "survey", lambda embedded: Nodes(world.live, None))
    monkeypatch.setattr(pool, "other_wishes", lambda name: [])
    monkeypatch.setattr(pool, "launch_failure", lambda: None)
    monkeypatch.setattr(pool.ray, "available_resources", dict)
    cpus = pool.Pool(False, None, "exchange", said.append)

    def said_at(now, live):
        world.now, world.live = now, live
        cpus.survey()
        return said[-1]

    assert said_at(100, []).startswith("Waiting: the cluster has no CPUs")
    assert said_at(101, [SMALL]).startswith("Running on 4")
    assert said_at(102 + pool.IDLE_SECONDS, [SMALL]).startswith("Waiting: other jobs")
