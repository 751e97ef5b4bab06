"""Sweeps on Ray, started from Python."""

import socket

import pandas as pd
import psutil
import pytest
import ray

import gridrun
from gridrun.evaluation.demand import Demand
from gridrun.learners import LEARNERS
from gridrun.reducers import REDUCERS
from gridrun.sweep import attempts, connection, driver, versions
from tests.support import (
    GRID,
    ROOT,
    assert_same_tables,
    run_in_process,
    start_gridrun,
    write_experiment,
)
from tests.sweep.methods import notes


@pytest.fixture(autouse=True)
def _methods(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setitem(REDUCERS, "watched", "tests.sweep.methods:Watched")
    for name in ("Raising", "Dying", "Greedy", "Meeting", "OnGpu", "OnCpu"):
        monkeypatch.setitem(LEARNERS, name, f"tests.sweep.methods:{name}")


def test_one_worker_two_workers_and_no_ray_give_the_same_tables(data, tmp_path, monkeypatch):
    learners = ["elastic_net", {"random_forest": {"trees": 30}}, "boosting"]
    reducers = ["correlation", "pca", {"random": {"draws": 2}}]
    experiment = {"data": data, "grid": GRID | {"reducers": reducers, "learners": learners}}
    gridrun.run(experiment, tmp_path / "two", cpus=2)
    monkeypatch.setattr(driver, "WAVE_SIZE", 20)
    gridrun.run(experiment, tmp_path / "one", cpus=1)
    monkeypatch.setattr(driver, "run_trials", run_in_process)
    assert len(gridrun.run(experiment, tmp_path / "none").trials) == 36
    assert_same_tables(tmp_path / "one", tmp_path / "two")
    assert_same_tables(tmp_path / "one", tmp_path / "none")


def test_four_cpus_run_four_trials_on_one_shared_matrix(data, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    fits, meeting = tmp_path / "fits", tmp_path / "meeting"
    fits.mkdir(), meeting.mkdir()
    grid = GRID | {
        "k": "1..6",
        "reducers": {"watched": {"folder": str(fits)}},
        "learners": {"Meeting": {"folder": str(meeting)}},
    }
    results = gridrun.run({"data": data, "grid": grid}, tmp_path / "run", cpus=4)
    assert (len(results.trials), len(list(meeting.glob("*.here")))) == (12, 4)
    assert {note["threads"] for note in notes(meeting)} == {1}
    assert notes(fits) == [{"shared": True}] * 6


def test_faults_are_recorded_the_sweep_goes_on_and_resume_retries_them(data, tmp_path, cli, capsys):
    here, folder = {"folder": str(tmp_path)}, tmp_path / "run"
    grid = {
        "drugs": 1,
        "reducers": {"watched": here | {"dies_once": True}},
        "k": 2,
        "learners": ["elastic_net", {"Raising": here}, {"Dying": here}],
    }
    results = gridrun.run({"data": data, "grid": grid}, folder, cpus=2)
    assert capsys.readouterr().out == ""
    assert results.trials.learner.tolist() == ["elastic_net"]
    assert results.failures[["learner", "kind", "message"]].to_numpy().tolist() == [
        ["Dying", "crashed", "its worker died in each of 3 attempts"],
        ["Raising", "error", "RuntimeError: out of order"],
    ]
    (tmp_path / "mended").touch()
    assert cli("resume", folder, "--cpus", 1)[0] == 0
    assert len(results.trials) == 3
    assert pd.read_parquet(folder / "failures").empty


@pytest.mark.slow
def test_the_memory_monitor_costs_only_the_trial_that_takes_too_much(data, tmp_path, monkeypatch):
    total = ray._common.utils.get_system_memory()
    if psutil.virtual_memory().available < 6 << 30:
        pytest.skip("needs 6 GB of free memory")
    limit = ray._private.utils.get_used_memory() + (3 << 30)
    monkeypatch.setenv("RAY_memory_usage_threshold", str(limit / total))
    greedy = {"drugs": 1, "reducers": "pca", "k": 2, "learners": {"Greedy": {"folder": "."}}}
    results = gridrun.run({"data": data, "grid": [greedy, GRID]}, tmp_path / "run", cpus=2)
    assert len(results.trials) == 8
    assert results.failures[["learner", "message"]].to_numpy().tolist() == [
        ["Greedy", "its node ran out of memory in each of 3 attempts"]
    ]


@pytest.mark.slow
def test_trials_state_their_memory_and_one_that_no_node_can_hold_fails_promptly(
    data, tmp_path, monkeypatch, capsys
):
    start = connection._init
    monkeypatch.setattr(connection, "_init", lambda *a, **k: start(*a, **k, _memory=3 << 30))
    needs = {2: 1 << 28, 5: 2 << 30, 9: 1 << 50}
    monkeypatch.setattr(attempts, "trial_demand", lambda _, key: Demand(False, needs[key.k]))
    experiment = {"data": data, "grid": GRID | {"k": [*needs], "reducers": "pca"}}
    results = gridrun.run(experiment, tmp_path / "run", cpus=2)
    assert "Running on 1 of Ray's CPUs, each trial with 2.0 GB of memory" in capsys.readouterr().err
    assert (set(results.trials.k), results.failures.k.tolist()) == ({2, 5}, [9, 9])
    assert "needs 1048576.0 GB of memory, but no node has that" in results.failures.message[0]


@pytest.mark.slow
def test_a_worker_with_other_versions_is_named_and_no_trial_is_blamed(data, tmp_path, monkeypatch):
    ours = versions.installed()
    ours["packages"]["numpy"] = "0.1"
    monkeypatch.setattr(versions, "installed", lambda: ours)
    with (
        connection.ray_session(None, cpus=1),
        pytest.raises(
            gridrun.SweepError, match=r"cannot start: \S+ has .*numpy \S+ instead of 0.1"
        ),
    ):
        gridrun.run({"data": data, "grid": GRID}, tmp_path / "run")
    assert gridrun.load(tmp_path / "run").status().remaining == 8


def test_losing_the_shared_data_stops_the_sweep_and_blames_no_trial(data, tmp_path, monkeypatch):
    ended = driver._Driver.ended

    def kill_exchange(self, *outcome):
        ended(self, *outcome)
        ray.kill(self.exchange)

    monkeypatch.setattr(driver._Driver, "ended", kill_exchange)
    with pytest.raises(gridrun.SweepError, match=r"shared data.*gridrun resume"):
        gridrun.run({"data": data, "grid": GRID}, tmp_path / "run", cpus=1)
    status = gridrun.load(tmp_path / "run").status()
    assert (status.finished > 0, status.failed) == (True, 0)


@pytest.mark.slow
def test_a_running_cluster_is_joined_by_address_and_its_gpu_is_used(data, tmp_path, monkeypatch):
    start = connection._init
    monkeypatch.setattr(connection, "_init", lambda *a, **k: start(*a, **k, num_gpus=1))
    here = {"folder": str(tmp_path)}
    learners = [{"OnGpu": here}, {"OnCpu": here}]
    with connection.ray_session(None, cpus=2):
        gridrun.run({"data": data, "grid": GRID | {"learners": learners}}, tmp_path / "gpu")
        address = ray.get_runtime_context().gcs_address
        experiment = write_experiment(tmp_path, data)
        joined = start_gridrun("run", experiment, "--out", tmp_path / "run", "--address", address)
        _, said = joined.communicate()
    assert joined.returncode == 0, said
    assert len(gridrun.load(tmp_path / "run").trials) == 8
    assert {(n["gpu"], n["given"]) for n in notes(tmp_path)} == {(True, 1), (False, 0)}


def test_a_cluster_that_is_not_there_is_refused_promptly(data, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(gridrun.InputError, match=f"Cannot join Ray at {address}"):
            gridrun.run({"data": data, "grid": GRID}, tmp_path / "run", address=address)
