"""What needs no cluster: requests and replies, pieces of inputs, and the first errors."""

import json
import os
import shlex
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest

import gridrun
from gridrun.cli.output import Format, show
from gridrun.errors import SweepError
from gridrun.store.inputs import stored_panel
from gridrun.sweep import versions
from gridrun.sweep.cluster import head, protocol, uploads
from gridrun.sweep.cluster.remote import RemoteRun
from tests.cluster.namespaces import isolated
from tests.support import GRID, ROOT, write_experiment

AWKWARD = """it's "$HOME"; `id` \\ é\n${PATH}"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GRIDRUN_CACHE", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def folder(data, home, without_ray):
    experiment = {"data": data, "grid": GRID | {"reducers": "variance", "drugs": 1}}
    return gridrun.run(experiment, home / "run", quiet=True).folder


def on_head(capsys, task, **arguments):
    capsys.readouterr()
    head.main(task, json.dumps(arguments))
    return protocol.read_log(capsys.readouterr().out)[1]


def test_text_stays_text_in_a_jobs_shell(folder):
    renamed = folder.rename(folder.with_name(AWKWARD))
    command = protocol.entrypoint("rows", folder=renamed.name, sql=f"SELECT $q${AWKWARD}$q$ AS a")
    env = os.environ | {"PATH": os.path.dirname(sys.executable)}  # noqa: PTH120
    log = subprocess.run(command, shell=True, env=env, capture_output=True, text=True).stdout
    assert protocol.read_log(log) == ([], {"answer": [["a"], [[AWKWARD]]]})


@pytest.mark.parametrize("format_", Format)
def test_an_answer_prints_as_it_would_on_the_head(folder, capsys, format_):
    sql = """
        SELECT *, 1.50 AS price, 'nan'::DOUBLE AS nan, NULL AS gap, [k, 2] AS list,
            {'a': 1.5} AS struct, DATE '2020-01-02' AS day, 2::HUGEINT << 100 AS huge
        FROM trials ORDER BY trial_id
    """
    show(*on_head(capsys, "rows", folder="run", sql=sql)["answer"], format_)
    from_afar = capsys.readouterr().out
    show(*gridrun.load(folder).rows(sql), format_)
    assert from_afar == capsys.readouterr().out


def test_a_half_written_line_of_a_log_waits():
    log = f'Joining Ray.\n{protocol.MARK}{{"started": true}}\n{protocol.MARK}{{"answ'
    assert protocol.read_log(log) == (["Joining Ray."], {"started": True})


def test_an_error_on_the_head_says_how_to_resume_from_here(folder, capsys, monkeypatch):
    next((folder / "trials").iterdir()).write_bytes(b"rotten")

    class Server:
        def __init__(self, *_):
            pass

        def ask(self, task, **arguments):
            protocol.raise_reported(on_head(capsys, task, **arguments))

    monkeypatch.setattr("gridrun.sweep.cluster.jobs.JobServer", Server)
    with pytest.raises(gridrun.InputError, match="`gridrun resume run --address http://head:8265`"):
        RemoteRun("~/run", address="head:8265").status()


def test_a_missing_folder_is_not_taken_for_a_file_in_the_heads_home(folder, capsys):
    assert on_head(capsys, "status", folder="rum")["message"].endswith("Did you mean 'run'?")
    assert on_head(capsys, "status", folder="results/first")["message"].endswith("results at all.")


def test_ctrl_c_while_a_job_is_being_sent_says_how_to_stop_it(capsys):
    run, server = (
        RemoteRun("a", address="head:8265"),
        Mock(**{"start.side_effect": KeyboardInterrupt}),
    )
    with pytest.raises(KeyboardInterrupt):
        run._start(server, "/home/a", "resume")
    assert run.command("stop") in capsys.readouterr().err


def test_inputs_travel_in_pieces_once_and_are_checked(folder, home, monkeypatch):
    monkeypatch.setattr(uploads, "PIECE_BYTES", 10_000)
    panel, outbox = stored_panel(folder), home / "outbox"
    outbox.mkdir()
    names = uploads.pack({"grid": 1}, panel, outbox)
    batches = list(uploads.batches(uploads.missing(names), outbox))
    assert len(batches) > 1
    for batch in batches:
        uploads.receive(batch)
    experiment, arrived = uploads.unpack(names)
    assert (experiment, arrived.hashes) == ({"grid": 1}, panel.hashes)
    assert uploads.missing(uploads.pack({"grid": 1}, panel, outbox)) == []

    store = home / "cache/uploads"
    (store / names[2]).write_bytes(b"rotten")
    with pytest.raises(SweepError, match="Submit again"):
        uploads.unpack(names)
    long_ago = time.time() - uploads.KEPT_SECONDS - 1
    for name in names[:2]:
        os.utime(store / name, (long_ago, long_ago))
    assert uploads.missing(names[1:]) == [names[2]]
    assert not (store / names[0]).exists()


def test_a_file_that_only_the_cluster_still_has_is_no_mismatch():
    here = versions.installed()
    assert "+" not in here["packages"]["torch"]
    assert not versions.differences(here, here | {"code": here["code"] | {"removed.py": "0"}})
    there = {
        "packages": here["packages"] | {"ray": "2.0"},
        "code": here["code"] | {"errors.py": ""},
    }
    assert versions.differences(here, there) == (
        f"ray 2.0 instead of {here['packages']['ray']}; and other code in gridrun's errors.py"
    )


def test_a_printed_command_survives_a_shell():
    command = RemoteRun(f"-{AWKWARD}", address="https://ray.example").command("query", "FROM a;")
    words = ["query", f"./-{AWKWARD}", "FROM a;", "--address", "https://ray.example"]
    assert shlex.split(command) == ["gridrun", *words]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "exp.yaml"], "Give either --cluster"),
        (["follow", "a", "--cluster", "lab.yaml", "--address", "h:1"], "Give either --cluster"),
        (["submit", "exp.yaml", "--cluster", "lob.yaml"], "no cluster file lob.yaml. Did you mean"),
        (["submit", "exp.yaml", "--cluster", "exp.yaml"], "is no file for `ray up`"),
        (["submit", "exp.yaml", "--cluster", ROOT / "cluster.yaml"], "replace EDIT-ME"),
        (["stop", "a", "--cluster", ROOT / "docs/lab-cluster.yaml"], "replace EDIT-ME"),
        (["submit", "exp.yaml", "--cluster", "lab.yaml", "--set", "grid.k=0"], "grid.k"),
        (["submit", "exp.yaml", "--address", "auto"], "give a Ray job server"),
        (["status", "a", "--address", "ray://head:10001"], "give a Ray job server"),
        (["run", "exp.yaml", "--address", "http://head:8265"], "Use `gridrun submit`"),
        (["pull", "a"], "Give --cluster"),
        (["pull", "a", "--address", "http://head:8265"], "--out s3://"),
        (["pull", "a", "--cluster", "lab.yaml", "--out", "s3://bucket/a"], "on this machine"),
    ],
)
def test_bad_input_is_refused_before_any_connection(
    cli, data, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(RemoteRun, "_connect", None)
    write_experiment(tmp_path, data, "exp.yaml")
    (tmp_path / "lab.yaml").write_text("{cluster_name: lab, provider: {type: local}}")
    status, _, errors = cli(*arguments)
    assert status == 2
    assert message in errors


@pytest.mark.parametrize(
    ("hidden", "where", "message"),
    [
        ("aiohttp", ["--address", "127.0.0.1:8265"], "needs the package ray[default]"),
        ("boto3", ["--cluster", "aws.yaml"], "needs the package boto3"),
        pytest.param("", ["--cluster", "aws.yaml"], "credentials", marks=pytest.mark.slow),
        ("", ["--address", "127.0.0.1:8265"], "No Ray job server answers at"),
    ],
)
def test_what_is_missing_is_named(tmp_path, hidden, where, message):
    (tmp_path / "aws.yaml").write_text(
        "{cluster_name: a, provider: {type: aws, region: us-east-1}}"
    )
    program = f"import sys; sys.modules[{hidden!r}] = None; import gridrun.cli; gridrun.cli.main()"
    done = subprocess.run(
        isolated(sys.executable, "-c", program, "status", "runs/a", *where),
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "RAY_AUTH_TOKEN": "any"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert message in line
