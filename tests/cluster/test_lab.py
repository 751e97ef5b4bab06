"""docs/lab-cluster.yaml under a real `ray up`. The tests share one cluster; the last ends it."""

import json
import re
import shlex
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gridrun
from tests.cluster.hosts import ADDRESSES, HOME, USER, Lab
from tests.support import ROOT, assert_same_tables, wait_until, write_experiment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_ray")]

# With all that a shell, ssh or rsync might read as more than text.
FOLDER = """runs/it's "$HOME"; `id` [a]*"""
CLUSTER = ("--cluster", "lab.yaml")
SERVER = ("--address", "http://127.0.0.1:8265")
N_TRIALS = 16


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        lab.start()
        text = (ROOT / "docs/lab-cluster.yaml").read_text()
        for value in (*ADDRESSES.values(), USER, lab.key):
            text = re.sub(r"(?m)^([^#\n]*)EDIT-ME", rf"\g<1>{value}", text, count=1)
        (lab.checkout / "lab.yaml").write_text(text)
        launcher(lab, "up", "--disable-usage-stats")
        yield lab
    finally:
        lab.close()


def succeed(done):
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def launcher(lab, *arguments):
    """It keeps its state where gridrun does not look, as if the laptop had restarted since."""
    state = {"RAY_TMPDIR": lab.home("laptop") / ".ray"}
    succeed(lab.run("ray", *arguments, "--yes", "lab.yaml", env=state))


def gridrun_on(lab, *arguments, **options):
    return lab.run(sys.executable, "-m", "gridrun", *arguments, **options)


def refusal(done, status=2):
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def printed_commands(lab, done):
    """Functions that paste into a shell what the command has printed."""
    found = re.findall(r"(?m)^  (\w+): +(gridrun .*)$", done.stdout)
    program = f'gridrun() {{ {shlex.quote(sys.executable)} -m gridrun "$@"; }}'
    return {
        label.lower(): lambda line=line: lab.run("bash", "-c", f"{program}; {line}")
        for label, line in found
    }


def experiment(lab, data, name, **changes):
    shutil.copy(Path(__file__).with_name("gated.py"), lab.checkout)
    learner = {"gated": {"use": "gated.py:Gated", "name": name}}
    grid = {"drugs": "all", "reducers": ["variance", "pca"], "k": [2, 5], "learners": [learner]}
    return write_experiment(
        lab.checkout, data, f"{name}.yaml", grid=grid | changes, split={"folds": 2}
    )


@contextmanager
def closed_gate(lab):
    gate = lab.home("worker") / "gate"
    gate.mkdir(exist_ok=True)
    (gate / "closed").touch()
    try:
        yield gate
    finally:
        (gate / "closed").unlink(missing_ok=True)


def test_submit_stop_resume_query_and_pull_give_the_tables_of_a_local_run(lab, data, tmp_path):
    file, copy = experiment(lab, data, "first"), lab.checkout / FOLDER
    with closed_gate(lab) as gate:
        submitted = succeed(gridrun_on(lab, "submit", file, *CLUSTER, "--out", FOLDER))
        assert "only on the head" in submitted.stdout
        paste = printed_commands(lab, submitted)
        wait_until((gate / "first.waiting").exists, seconds=600)

        again = gridrun_on(lab, "submit", file, *CLUSTER, "--out", f"./{FOLDER}/")
        assert "A job is writing to" in refusal(again)
        succeed(paste["pull"]())
        during = set(pd.read_parquet(copy / "trials").trial_id)
        assert "Finished trials are saved" in succeed(paste["stop"]()).stdout

    followed = paste["follow"]()
    assert "The job was stopped" in refusal(followed, 130)
    # The driver had time to handle the signal.
    assert "Stopping." in followed.stderr
    stopped = re.match(r"Stopped: (\d+) of 16 trials", succeed(paste["status"]()).stdout)
    assert 0 < len(during) <= int(stopped[1]) < N_TRIALS

    assert f"{stopped[1]} done before" in succeed(paste["resume"]()).stderr
    assert succeed(paste["follow"]()).stdout.startswith("Ended: 16 of 16 trials finished")
    succeed(paste["pull"]())
    local = gridrun.run(file, tmp_path / "local", quiet=True)
    assert_same_tables(copy, local.folder)
    assert not list(lab.home("head").rglob(".gridrun-pull-*"))

    sql = """SELECT count(*) AS "n $x", '$(id); `id` ''é'' \\' AS text, sum(k) AS k FROM trials;"""
    answer = succeed(gridrun_on(lab, "query", FOLDER, sql, "--format", "json", *CLUSTER))
    assert json.loads(answer.stdout) == [{"n $x": 16, "text": "$(id); `id` 'é' \\", "k": 56}]


def test_a_job_that_dies_at_once_is_reported(lab, data):
    file = experiment(lab, data, "doomed")
    (lab.home("head") / "no-memory").touch()
    try:
        # By its whole path, and by the short one below.
        submitted = gridrun_on(lab, "submit", file, *CLUSTER, "--out", f"{HOME}/runs/doomed")
        assert "killed by signal 9" in refusal(submitted, 1)
    finally:
        (lab.home("head") / "no-memory").unlink()
    followed = refusal(gridrun_on(lab, "follow", "runs/doomed", *CLUSTER), 1)
    assert followed.endswith("Go on with: gridrun resume runs/doomed --cluster lab.yaml")
    mistyped = refusal(gridrun_on(lab, "stop", "runs/domed", *CLUSTER))
    assert "Did you mean 'runs/doomed'?" in mistyped


def test_other_versions_and_changed_settings_are_named(lab, data, tmp_path):
    shutil.copytree(lab.checkout / "gridrun", tmp_path / "gridrun")
    with (tmp_path / "gridrun/reducers/pca.py").open("a") as source:
        source.write("# Changed.\n")
    (tmp_path / "optuna-1.0.dist-info").mkdir()
    (tmp_path / "optuna-1.0.dist-info/METADATA").write_text("Name: optuna\nVersion: 1.0\n")
    file = experiment(lab, data, "other")
    command = [sys.executable, "-P", "-m", "gridrun", "submit", file, *CLUSTER]
    message = refusal(lab.run(*command, env={"PYTHONPATH": tmp_path}))
    assert re.search(r"optuna \S+ instead of 1.0; .* reducers/pca.py\. .*ray up lab.yaml", message)

    gridrun.run(file, lab.home("head") / "runs/other", quiet=True)
    changed = lab.run(
        *command, "--any-versions", "--set", "split.seed=1", env={"PYTHONPATH": tmp_path}
    )
    assert "The cluster's versions are used" in changed.stderr
    assert re.search("On the cluster: .*split.seed was 0 and is now 1", refusal(changed))


def test_the_job_server_is_on_loopback_and_needs_the_token(lab, tmp_path):
    listening = succeed(lab.run("ss", "-Hltn", "sport = :8265", on="head")).stdout
    assert [line.split()[3] for line in listening.splitlines()] == ["127.0.0.1:8265"]
    request = f"import urllib.request as r; r.urlopen('{SERVER[1]}/api/jobs/')"
    assert "HTTP Error 401" in lab.run(sys.executable, "-c", request, on="head").stderr
    tokenless = gridrun_on(lab, "status", "runs/any", *CLUSTER, env={"HOME": tmp_path})
    assert "token for the head of lab.yaml is missing or wrong" in refusal(tokenless)


def test_an_unreachable_head_is_reported(lab):
    text = (lab.checkout / "lab.yaml").read_text()
    # Nothing has this address on the lab's own network.
    (lab.checkout / "gone.yaml").write_text(text.replace(ADDRESSES["head"], "10.77.0.9"))
    message = refusal(gridrun_on(lab, "status", "runs/any", "--cluster", "gone.yaml"))
    assert "Cannot reach the head of gone.yaml: ssh: connect to host 10.77.0.9" in message


def test_two_jobs_share_a_job_server_one_exceeds_an_upload_and_one_writes_to_s3(
    lab, data, simulation, tmp_path
):
    lines = simulation.expression.index
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(115_000, len(lines))), columns=lines)
    wide.insert(0, "gene", [f"G{number}" for number in range(len(wide))])
    wide.to_parquet(tmp_path / "wide.parquet", use_dictionary=False, compression=None)
    wide_data = data | {"expression": str(tmp_path / "wide.parquet")}
    files = {
        "wide": experiment(lab, wide_data, "wide", drugs=1, reducers="variance", k="1..8"),
        "small": experiment(lab, data, "small"),
    }
    folders = {"wide": "runs/wide", "small": "s3://results/a run"}
    lab.start_s3("results")
    # The head's loopback, as through a forwarded port. gridrun itself uses no ssh here.
    with closed_gate(lab) as gate, lab.forwarding(8265):
        submitted = {
            name: succeed(
                gridrun_on(lab, "submit", file, *SERVER, "--out", folders[name], "--cpus", 1)
            )
            for name, file in files.items()
        }
        wait_until(lambda: all((gate / f"{name}.waiting").exists() for name in files), seconds=600)
        (gate / "closed").unlink()
        for done in submitted.values():
            assert succeed(printed_commands(lab, done)["follow"]()).stdout.startswith("Ended")
    assert int(re.search(r"Sending (\d+) MiB", submitted["wide"].stderr)[1]) > 100
    assert "--out s3://" in submitted["wide"].stdout
    assert "only on the head" not in submitted["small"].stdout

    # Without the cluster.
    succeed(gridrun_on(lab, "pull", folders["small"]))
    results = {"wide": lab.home("head") / "runs/wide", "small": lab.checkout / "runs/a run"}
    for name, file in files.items():
        assert_same_tables(results[name], gridrun.run(file, tmp_path / name, quiet=True).folder)


def test_the_worker_has_no_inputs_or_results_and_ray_down_ends_the_cluster(lab):
    names = {path.name for path in (lab.folder / "worker").rglob("*")}
    assert "raylet.out" in names
    assert not {name for name in names if name.endswith((".piece", ".npz", ".parquet", ".zip"))}
    assert not names & {"runs", "manifest.json", "gated.py", "expression.txt"}

    assert "raylet" in lab.processes("head")
    launcher(lab, "down")
    wait_until(lambda: not lab.processes("head") & {"raylet", "gcs_server"})
    message = refusal(gridrun_on(lab, "status", FOLDER, *CLUSTER))
    assert "No Ray job server answers at the head of lab.yaml" in message
