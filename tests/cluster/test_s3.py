"""Run folders on S3, against moto's server on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from itertools import chain, repeat
from pathlib import Path
from unittest.mock import patch

import pytest
from pyarrow import fs
from typer.testing import CliRunner

import gridrun
from gridrun.cli import app
from gridrun.errors import InputError, SweepError
from gridrun.evaluation.keys import TrialKey
from gridrun.store import lease, location, parts
from gridrun.store.location import locate
from gridrun.store.lock import has_writer, sole_writer
from gridrun.store.tables import RAISED
from gridrun.store.writer import Writer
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

URL = "s3://results/my runs/first"
PORT = 5555


def start_s3():
    """It ends with the namespaces."""
    import boto3

    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{PORT}",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
    )
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(PORT)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    wait_until(listening)
    boto3.client("s3").create_bucket(Bucket="results")
    return server


def shorten_leases():
    # S3 gives times in whole seconds.
    lease.RENEW_SECONDS, lease.EXPIRY_SECONDS = 0.5, 3


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def kill_and_resume(folder, experiment, expression):
    start_s3()
    os.chdir(folder)
    os.environ["PYTHONPATH"] = str(ROOT)
    sweep = start_gridrun("run", experiment, "--out", URL, "--cpus", 1)
    wait_until(lambda: n_finished(locate(URL)))
    assert gridrun.load(URL).status().running
    sweep.kill()
    sweep.communicate()
    assert gridrun.load(URL).status().remaining > 0

    Path("open").touch()
    shorten_leases()
    command("resume", f"{URL}/", "--cpus", 1)
    assert command("status", URL).startswith("Ended: 40 of 40")
    assert command("query", URL, "SELECT count(*) n FROM best", "--format", "csv") == "n\n2\n"
    assert "0 to run, 40 done" in command("run", experiment, "--out", URL, "--dry-run")
    assert command("report", URL) == f"{URL}/report.html\n"
    command("predict", URL, expression, "--out", f"{URL}/predicted.csv", "--cpus", 1)
    assert {path.name for path in Path().iterdir()} == {experiment.name, "open"}
    Path("copy").mkdir()
    fs.copy_files(str(locate(URL).key), "copy", source_filesystem=locate(URL).filesystem)


@pytest.mark.slow
@pytest.mark.usefixtures("without_ray")
def test_a_sweep_to_s3_survives_a_kill_and_every_command_reads_it(data, tmp_path):
    paced = {"paced": {"use": "tests.sweep.methods.Paced", "folder": str(tmp_path)}}
    grid = GRID | {"k": "1..5", "learners": ["ridge", paced]}
    experiment = write_experiment(tmp_path, data, grid=grid, split={"folds": 2})
    run_isolated(kill_and_resume, tmp_path, experiment, data["expression"])
    assert {"report.html", "predicted.csv"} <= {path.name for path in (tmp_path / "copy").iterdir()}
    assert_same_tables(tmp_path / "copy", gridrun.run(experiment, tmp_path / "local").folder)


def contend():
    start_s3()
    shorten_leases()
    folder, listing = locate(URL), lease.Lease._others
    with sole_writer(folder), pytest.raises(InputError, match="Another sweep"), sole_writer(folder):
        pass

    # A newcomer's look at the claims comes back only after its watch is over.
    delays = chain([0, lease.EXPIRY_SECONDS], repeat(0))
    with sole_writer(folder) as confirm:
        with (
            patch.object(lease.Lease, "_others", lambda s: time.sleep(next(delays)) or listing(s)),
            pytest.raises(InputError, match="Another sweep"),
            sole_writer(folder),
        ):
            pass
        confirm()

    asleep = lease.Lease(folder)
    asleep._released.set()
    assert asleep.acquire(print)
    with sole_writer(folder) as confirm:
        # A renewal that was under way when it fell asleep.
        asleep.claim.write_bytes(b"")
        with pytest.raises(SweepError, match="took over"):
            asleep.confirm()
        asleep.release()
        confirm()
    assert not has_writer(folder)

    (locate("s3://results/thesis") / "draft.tex").write_bytes(b"")
    with (
        pytest.raises(InputError, match=r"holds draft\.tex"),
        sole_writer(locate("s3://results/thesis")),
    ):
        pass
    with pytest.raises(InputError, match="s3://typo/run"), sole_writer(locate("s3://typo/run")):
        pass
    with pytest.raises(InputError, match="s3://results/nothing is not a run folder"):
        gridrun.load("s3://results/nothing")


@pytest.mark.slow
def test_one_writer_at_a_time_and_only_in_a_folder_of_its_own():
    run_isolated(contend)


def outlast_silence():
    server, said = start_s3(), []
    location.SILENCE_SECONDS = 1
    key = TrialKey("1", "pca", 2, "ridge", 0)
    with sole_writer(locate(URL)) as confirm:
        writer = Writer(locate(URL), confirm, said.append)
        server.send_signal(signal.SIGSTOP)
        writer.add_failure(key.columns(), RAISED, "kept")
        wait_until(lambda: writer.flush_if_due() or said, seconds=60)
        server.send_signal(signal.SIGCONT)
        writer.finish()
    [part] = parts.committed(locate(URL))
    return said, part.read("failures")["message"].to_pylist()


@pytest.mark.slow
def test_a_server_that_stops_answering_is_noticed_and_no_row_is_lost():
    said, rows = run_isolated(outlast_silence)
    assert said[0].startswith(f"Cannot save to {URL}")
    assert "works again" in said[-1]
    assert rows == ["kept"]


@pytest.mark.parametrize(
    "url", ["s3://", "s3://key:secret@bucket/run", "s3://b1/../b2", "gs://b/r"]
)
def test_a_url_that_cannot_be_a_run_folder_is_refused(url):
    with pytest.raises(InputError, match="s3://") as refusal:
        gridrun.load(url)
    assert "secret@" not in str(refusal.value)
