"""The command as its own process: how it is stopped, and what it leaves behind."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import gridrun
from tests.support import (
    GRID,
    assert_same_tables,
    n_finished,
    start_gridrun,
    wait_until,
    write_experiment,
)

pytestmark = pytest.mark.slow

LONG_GRID = GRID | {"drugs": "all", "k": "1..70"}


@pytest.fixture
def scratch():
    """Short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as name:
        yield Path(name)


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if running(process)]


@pytest.mark.usefixtures("without_ray")
def test_ctrl_c_then_a_kill_then_resume_ends_as_an_unbroken_run(data, tmp_path, scratch):
    # Enough trials to outlast two interruptions on a fast machine.
    experiment = write_experiment(tmp_path, data, grid=LONG_GRID, split={"repeats": 3})
    folder = tmp_path / "my run"
    env = {"TMPDIR": str(scratch)}

    sweep = start_gridrun("run", experiment, "--out", folder, "--cpus", 1, env=env)
    wait_until(lambda: n_finished(folder) > 0)
    family = psutil.Process(sweep.pid).children(recursive=True)
    sockets = [s for process in alive(family) for s in process.net_connections("inet")]
    os.killpg(sweep.pid, signal.SIGINT)
    _, said = sweep.communicate()
    assert sweep.returncode == 130, said
    assert said.endswith(f"Go on with: gridrun resume '{folder}'\n")
    listening = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert (alive(family), list(scratch.iterdir())) == ([], [])

    saved = n_finished(folder)
    sweep = start_gridrun("resume", folder, "--cpus", 1, env=env)
    wait_until(lambda: n_finished(folder) > saved)
    family = psutil.Process(sweep.pid).children(recursive=True)
    sweep.kill()
    sweep.communicate()
    wait_until(lambda: not alive(family) and not list(scratch.iterdir()), seconds=20)
    assert gridrun.load(folder).status().remaining > 0

    sweep = start_gridrun("resume", folder)
    _, said = sweep.communicate()
    assert sweep.returncode == 0, said
    ours = r"[\d,]+(/1,680)? trials|Starting Ray|Running on|Ended: 1,680 of 1,680|Ask more"
    assert [line for line in said.splitlines() if not re.match(ours, line)] == []
    assert_same_tables(folder, gridrun.run(experiment, tmp_path / "unbroken").folder)


@pytest.mark.usefixtures("without_ray")
def test_sigterm_to_every_process_stops_as_cleanly_as_ctrl_c(data, tmp_path, scratch):
    experiment = write_experiment(tmp_path, data, grid=LONG_GRID, split={"repeats": 3})
    env = {"TMPDIR": str(scratch)}
    sweep = start_gridrun("run", experiment, "--out", tmp_path / "run", "--cpus", 1, env=env)
    wait_until(lambda: n_finished(tmp_path / "run") > 0)
    driver = psutil.Process(sweep.pid)
    family = driver.children(recursive=True)
    # As Slurm does at a job's time limit.
    for process in [driver, *family]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _, said = sweep.communicate()
    assert sweep.returncode == 130, said
    assert said.endswith(f"Go on with: gridrun resume {tmp_path / 'run'}\n")
    assert gridrun.load(tmp_path / "run").failures.query("kind != 'skipped'").empty
    wait_until(lambda: not alive(family), seconds=20)
    assert list(scratch.iterdir()) == []


@pytest.mark.usefixtures("without_ray")
def test_a_sweep_keeps_to_the_cpus_that_it_may_use(data, tmp_path):
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    sweep = start_gridrun("run", write_experiment(tmp_path, data), before=pinned, cwd=tmp_path)
    _, said = sweep.communicate()
    assert sweep.returncode == 0, said
    assert "Running on 1 of" in said


@pytest.mark.usefixtures("without_ray")
def test_a_full_disk_stops_the_sweep_and_resume_completes_it(data, tmp_path):
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=400k none disk"
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*isolated, mount], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a small disk here")
    experiment = write_experiment(tmp_path, data, grid=LONG_GRID | {"k": "1..20"})
    script = f'{mount}; "$@"; status=$?; cp -r disk/run .; exit $status'
    before = [*isolated, script, "sh"]
    sweep = start_gridrun("run", experiment, "--out", "disk/run", before=before, cwd=tmp_path)
    _, said = sweep.communicate()
    assert sweep.returncode == 1, said
    assert re.search("No space left on device.*gridrun resume disk/run\n$", said)
    assert "Traceback" not in said
    gridrun.resume(tmp_path / "run")
    assert_same_tables(tmp_path / "run", gridrun.run(experiment, tmp_path / "unbroken").folder)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_demo_finds_its_markers_and_contacts_nobody(tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect", "-o", trace]
    demo = start_gridrun("demo", before=strace, cwd=tmp_path)
    out, said = demo.communicate()
    assert demo.returncode == 0, said
    assert "simulated" in said
    markers = re.findall(r"(?m)^Simudrug-\d +(SIMG.*?)  (SIMG.*)$", out)
    assert len(markers) == 6
    assert all(set(planted.split(", ")) == set(top.split(", ")) for planted, top in markers)
    contacted = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert contacted
    assert contacted <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
