"""Run folders on S3, against moto's server on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyarrow import fs

import gridrun
from gridrun.errors import InputError, SweepError
from gridrun.store import lease
from gridrun.store.location import locate
from gridrun.store.lock import sole_writer
from tests.cluster.namespaces import run_isolated
from tests.support import GRID, assert_same_tables, start_gridrun, wait_until, write_experiment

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
    subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    wait_until(listening)
    boto3.client("s3").create_bucket(Bucket="results")


def command(*arguments):
    process = start_gridrun(*arguments)
    return (*process.communicate(), process.returncode)


def finished():
    return gridrun.load(URL).status().finished if (locate(URL) / "manifest.json").exists() else 0


def kill_and_resume(folder, experiment):
    start_s3()
    os.chdir(folder)
    sweep = start_gridrun("run", experiment, "--out", URL, "--cpus", 1)
    wait_until(lambda: finished() > 0)
    assert gridrun.load(URL).status().running
    sweep.kill()
    sweep.communicate()
    assert gridrun.load(URL).status().remaining > 0

    _, said, status = command("resume", f"{URL}/")
    assert status == 0, said
    assert command("status", URL)[0].startswith("Ended: 1,120 of 1,120")
    assert command("query", URL, "SELECT count(*) n FROM best", "--format", "csv")[0] == "n\n8\n"
    assert "0 to run, 1,120 done" in command("run", experiment, "--out", URL, "--dry-run")[0]
    assert command("report", URL)[0] == f"{URL}/report.html\n"
    assert [path.name for path in Path().iterdir()] == [experiment.name]
    Path("copy").mkdir()
    fs.copy_files(str(locate(URL).key), "copy", source_filesystem=locate(URL).filesystem)


@pytest.mark.slow
@pytest.mark.usefixtures("without_ray")
def test_a_sweep_to_s3_survives_a_kill_and_every_command_reads_it(data, tmp_path):
    grid = GRID | {"drugs": "all", "k": "1..70"}
    experiment = write_experiment(tmp_path, data, grid=grid, split={"repeats": 2})
    run_isolated(kill_and_resume, tmp_path, experiment)
    assert (tmp_path / "copy" / "report.html").exists()
    assert_same_tables(tmp_path / "copy", gridrun.run(experiment, tmp_path / "local").folder)


def contend():
    start_s3()
    lease.RENEW_SECONDS, lease.EXPIRY_SECONDS = 1, 5
    folder = locate(URL)
    with sole_writer(folder), pytest.raises(InputError, match="Another sweep"), sole_writer(folder):
        pass

    asleep = lease.Lease(folder)
    asleep._released.set()
    assert asleep.acquire(print)
    with sole_writer(folder) as confirm:
        time.sleep(lease.EXPIRY_SECONDS)
        confirm()
    with pytest.raises(SweepError, match="took over"):
        asleep.confirm()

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


@pytest.mark.parametrize(
    "url", ["s3://", "s3://key:secret@bucket/run", "s3://b1/../b2", "gs://b/r"]
)
def test_a_url_that_cannot_be_a_run_folder_is_refused(url):
    with pytest.raises(InputError, match="s3://") as refusal:
        gridrun.load(url)
    assert "secret@" not in str(refusal.value)
