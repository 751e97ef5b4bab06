"""Sweeps under Ray's autoscaler, whose fake provider starts each node as local processes."""

import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import ray
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

import gridrun
from tests.cluster.namespaces import run_isolated
from tests.support import (
    GRID,
    ROOT,
    assert_same_tables,
    n_finished,
    start_gridrun,
    wait_until,
    write_experiment,
)
from tests.sweep.methods import notes

pytestmark = pytest.mark.slow

N_WORKERS, CPUS_EACH = 3, 2
SLOW = "tests.sweep.methods.Slow"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
STEPS = [
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
]
CONFIG = {
    "cluster_name": "fake",
    "max_workers": N_WORKERS,
    "idle_timeout_minutes": 0.1,
    "upscaling_speed": 9,
    "provider": {
        "type": "external",
        "module": PROVIDER,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{step}_commands": [] for step in STEPS},
    "head_node_type": "ray.head.default",
}


@contextmanager
def autoscaling_cluster(home, cpus_each):
    """As `ray up` leaves a head: without CPUs, and with the cluster's file in the home folder."""
    config = Path(home, "ray_bootstrap_config.yaml")
    worker = {"CPU": cpus_each, "object_store_memory": 100 << 20}
    types = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "cpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": N_WORKERS},
    }
    config.write_text(yaml.safe_dump(CONFIG | {"available_node_types": types}))
    os.environ.update(
        HOME=str(home), PYTHONPATH=str(ROOT), PATH=f"{Path(sys.executable).parent}:{os.defpath}"
    )
    head = {
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_health_check_period_ms": "1000",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    }
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    start = ["ray", "start", "--head", "--num-cpus=0", f"--autoscaling-config={config}"]
    quiet = ["--include-dashboard=false", "--disable-usage-stats", f"--object-store-memory={2**28}"]
    subprocess.run([*start, *quiet], env=os.environ | head, check=True, stdout=subprocess.DEVNULL)
    with ray.init("auto", log_to_driver=False):
        yield


def n_cpus():
    return ray.cluster_resources().get("CPU", 0)


def n_seen(kind, folder):
    return len({note[kind] for note in notes(folder)})


def slow_grid(folder):
    return GRID | {"k": "1..90", "learners": {"slow": {"use": SLOW, "folder": str(folder)}}}


def start_sweep(experiment, out):
    return start_gridrun("run", experiment, "--out", out, "--address", "auto")


def grow_share_and_shrink(folder, data):
    first, second = folder / "first", folder / "second"
    first.mkdir(), second.mkdir()
    endless = write_experiment(first, data, grid=slow_grid(first), split={"repeats": 30})
    short = write_experiment(second, data, grid=slow_grid(second) | {"k": "1..10"})
    with autoscaling_cluster(folder, CPUS_EACH):
        assert n_cpus() == 0
        sweep = start_sweep(endless, first / "run")
        wait_until(lambda: n_seen("worker", first) >= N_WORKERS * CPUS_EACH)
        assert n_seen("node", first) == N_WORKERS

        beside = start_sweep(short, second / "run")
        _, said_beside = beside.communicate(timeout=300)
        assert (beside.returncode, sweep.poll()) == (0, None), said_beside
        sweep.terminate()
        _, said = sweep.communicate(timeout=300)
        wait_until(lambda: n_cpus() == 0)
    return said, said_beside


def test_a_sweep_grows_the_cluster_uses_every_cpu_shares_it_and_lets_it_shrink(data, tmp_path):
    said, said_beside = run_isolated(grow_share_and_shrink, tmp_path, data)
    assert "Waiting: the cluster has no CPUs" in said
    assert "Running on 6 of Ray's CPUs." in said
    assert "Running on 3 of Ray's CPUs, beside 1 other sweep." in said_beside
    assert gridrun.load(tmp_path / "second" / "run").status().finished == 40


def worker_nodes():
    """Their raylets. Only this test's processes are in sight."""
    raylets = {}
    for process in psutil.process_iter(["cmdline"]):
        command = tuple(process.info["cmdline"] or [""])
        if Path(command[0]).name == "raylet" and f"--node_id={FAKE_HEAD_NODE_ID}" not in command:
            # A child has its raylet's command between fork and exec, and a later id.
            raylets.setdefault(command, process)
    return list(raylets.values())


def kill_node(raylet):
    """As a spot instance goes: every process at once."""
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def lose_nodes(folder, experiment):
    chance, out = random.Random(0), folder / "run"
    with autoscaling_cluster(folder, cpus_each=1):
        sweep = start_sweep(experiment, out)
        # Three times every node at once, which is as often as a trial may kill its worker.
        for n_lost in (1, 2, N_WORKERS, N_WORKERS, N_WORKERS):
            wait_until(lambda: len(worker_nodes()) == N_WORKERS)
            done = n_finished(out)
            wait_until(lambda done=done: n_finished(out) > done)
            time.sleep(chance.random())
            assert sweep.poll() is None
            for raylet in chance.sample(worker_nodes(), n_lost):
                kill_node(raylet)
            time.sleep(1)
        (folder / "open").touch()
        _, said = sweep.communicate(timeout=600)
    return sweep.returncode, said


@pytest.mark.usefixtures("without_ray")
def test_killing_nodes_at_random_leaves_every_trial_once_with_unchanged_scores(data, tmp_path):
    paced = {"paced": {"use": "tests.sweep.methods.Paced", "folder": str(tmp_path)}}
    grid = GRID | {"drugs": "all", "k": "1..25", "learners": ["elastic_net", paced]}
    experiment = write_experiment(tmp_path, data, grid=grid)
    status, said = run_isolated(lose_nodes, tmp_path, experiment)
    assert status == 0, said
    assert "other jobs" not in said
    assert_same_tables(tmp_path / "run", gridrun.run(experiment, tmp_path / "unbroken").folder)
