import csv
import io
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import pandas as pd
import pytest

import gridrun
from gridrun.store.lock import sole_writer
from tests.support import GRID, write_experiment

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def run(cli, data, tmp_path, monkeypatch):
    """`gridrun run` into a relative folder with an awkward name."""
    monkeypatch.chdir(tmp_path)
    experiment = write_experiment(tmp_path, data, grid=GRID | {"k": [2, 5, 90]})

    def run(*overrides, flags=()):
        settings = [word for override in overrides for word in ("--set", override)]
        return cli("run", experiment, "--out", FOLDER, *settings, *flags)

    return run


FOLDER = "it's [a] run*"


def test_a_dry_run_counts_the_work_and_writes_nothing(run, tmp_path):
    status, out, _ = run("search.method=grid", flags=["--dry-run"])
    assert status == 0
    assert "12 trials on 2 drugs: 10 to run, 0 done before, 2 cannot exist" in out
    assert "up to 11,020 models" in out
    assert "above the 75 features that pca gives" in out
    assert re.search(r"Expect about [\d.e-]+ core-hours", out)
    assert not (tmp_path / FOLDER).exists()


def test_status_counts_trials_and_gives_reasons(run, cli):
    status, out, _ = run()
    assert (status, "Simudrug-2" in out) == (0, True)
    _, out, _ = cli("status", FOLDER)
    assert "10 of 12 trials finished" in out
    assert "2 skipped, 0 failed, 0 to go" in out
    assert "above the 75 features" in out


def test_a_larger_grid_runs_only_the_new_trials(run, all_data):
    run()
    before = gridrun.load(FOLDER).trials
    more = ["grid.drugs=[1, 2, 3]", "grid.k=[2, 5, 7]", f"data.pathways={all_data['pathways']}"]
    assert "28 trials to run" in run(*more, "split.repeats=2")[2]
    results = gridrun.load(FOLDER)
    assert len(results.trials.merge(before)) == len(before)
    assert not results.features.duplicated().any()
    run()
    assert set(results.splits.repeat) == {0, 1}


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("split.folds=3", "split.folds was 5 and is now 3"),
        ("search.method=grid", 'search.method was "tpe" and is now "grid"'),
        ("grid.learners={elastic_net: {alpha: 1}}", "the learner elastic_net was"),
        ("data.measure=auc", "data.measure"),
        ("data.response=changed.csv", "the data differs in response"),
    ],
)
def test_a_change_that_would_mix_results_is_refused(run, data, tmp_path, override, named):
    response = pd.read_csv(data["response"])
    response.loc[0, "LN_IC50"] += 0.001
    response.to_csv("changed.csv", index=False)
    run()
    manifest = (tmp_path / FOLDER / "manifest.json").read_bytes()
    status, _, error = run(override)
    assert (status, len(error.splitlines())) == (2, 1)
    assert named in error
    assert (tmp_path / FOLDER / "manifest.json").read_bytes() == manifest


def test_an_annotation_may_change_until_a_reducer_has_read_it(run, all_data):
    first, second = (f"data.pathways={all_data[key]}" for key in ("pathways", "signatures"))
    assert run(first)[0] == 0
    assert run(second, "grid.reducers=pasl", "grid.k=2")[0] == 0
    status, _, error = run(first)
    assert (status, "the data differs in pathways" in error) == (2, True)


def test_a_moved_folder_resumes_without_its_input_files(run, cli, data, tmp_path):
    shutil.copy(data["expression"], "copy.txt")
    run("data.expression=copy.txt")
    (tmp_path / "copy.txt").unlink()
    (tmp_path / FOLDER).rename("moved here")
    shutil.rmtree(tmp_path / "moved here" / "trials")
    assert "Go on with: gridrun resume 'moved here'" in cli("status", "moved here")[1]
    assert cli("resume", "moved here")[0] == 0
    assert cli("query", "moved here", "SELECT count(*) AS n FROM trials")[1].split() == ["n", "10"]


@pytest.mark.parametrize("table", ["splits", "drugs"])
def test_a_damaged_description_is_named_and_restored(run, cli, tmp_path, table):
    run()
    before = gridrun.load(FOLDER)[table]
    (tmp_path / FOLDER / table / f"{table}.parquet").write_bytes(b"PAR1")
    assert f"{table}.parquet is damaged" in cli("query", FOLDER, f"FROM {table}")[2]
    assert cli("resume", FOLDER)[0] == 0
    pd.testing.assert_frame_equal(gridrun.load(FOLDER)[table], before)


def test_results_without_their_manifest_are_not_added_to(run, tmp_path):
    run()
    (tmp_path / FOLDER / "manifest.json").unlink()
    status, _, error = run("split.seed=7")
    assert (status, "lost its manifest.json" in error) == (2, True)


def test_other_package_versions_are_said_and_kept(run, cli, monkeypatch):
    run()
    before = gridrun.load(FOLDER).manifest.packages
    monkeypatch.setattr("gridrun.store.manifest.version", (before | {"numba": "99"}).get)
    assert f"other versions (numba {before['numba']})" in cli("resume", FOLDER)[2]
    assert gridrun.load(FOLDER).manifest.earlier_packages == [before]


def test_a_second_writer_is_refused(run, cli, tmp_path):
    run()
    with sole_writer(tmp_path / FOLDER):
        status, _, error = cli("resume", FOLDER)
        assert cli("status", FOLDER)[1].startswith("Running")
    assert (status, "Another sweep" in error) == (2, True)


def test_somebody_elses_folder_is_left_alone(run, tmp_path):
    (tmp_path / FOLDER / "trials").mkdir(parents=True)
    status, _, error = run()
    assert (status, "not a run folder" in error) == (2, True)
    assert [path.name for path in (tmp_path / FOLDER).iterdir()] == ["trials"]


def test_query_formats_keep_text_as_text(run, cli):
    run()
    sql = "SELECT '=1+1' AS a, '[b],\"c' AS b, -1.5 AS c, 'nan'::DOUBLE AS d, NULL AS a"
    _, out, _ = cli("query", FOLDER, sql, "--format", "csv")
    assert list(csv.reader(io.StringIO(out)))[1] == ["'=1+1", '[b],"c', "-1.5", "nan", ""]
    _, out, _ = cli("query", FOLDER, sql, "--format", "json")
    assert json.loads(out) == [{"a": "=1+1", "b": '[b],"c', "c": -1.5, "d": None, "a_1": None}]
    assert "cv_mse" in cli("query", FOLDER)[1]


def test_the_list_of_tables_fits_a_terminal_and_a_name_shows_its_table(run, cli, monkeypatch):
    run()
    assert cli("query", FOLDER, "best") == cli("query", FOLDER, "SELECT * FROM best")
    piped = cli("query", FOLDER)[1]
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    wrapped = cli("query", FOLDER)[1]
    assert wrapped.split() == piped.split()
    assert max(map(len, wrapped.splitlines())) <= 80 < max(map(len, piped.splitlines()))


def test_predict_says_what_its_numbers_are_and_where(run, cli, data):
    run("grid.reducers=pca", "grid.k=2")
    status, out, said = cli("predict", FOLDER, data["expression"], "--level", 0.8, "--out", "p.csv")
    assert (status, out) == (0, "")
    assert said.endswith(
        "Predicted ln_ic50 for 120 samples, with 80% intervals. "
        "Used pca/2/elastic_net for 2 drugs.\nWrote p.csv.\n"
    )


def test_the_version_and_short_help(cli):
    assert cli("--version") == (0, f"gridrun {version('gridrun')}\n", "")
    assert cli("data", "check", "-h") == cli("data", "check", "--help")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["query", FOLDER, "SELECT * FROM trails"], "Did you mean 'trials'"),
        (["query", FOLDER, "trails"], "Did you mean 'trials'"),
        (["query", FOLDER, 'FROM best WHERE drug = "Taxol"'], "text in single quotes"),
        (["query", FOLDER, "FROM best WHERE k = 'all'"], "k IS NULL"),
        (["data", "fetch", "gdsc2"], "Did you mean 'gdsc2@"),
        (["query", FOLDER, "SELECT cv_ms FROM trials"], "cv_mse"),
        (["query", FOLDER, "SELEC 1"], "syntax error"),
        (["query", FOLDER, " "], "empty"),
        (["status", "it's a run"], "Did you mean"),
        (["resume", "."], "not a run folder"),
        (["run", "experiment.yaml", "--no-timing"], "an option of --dry-run"),
        (["run", "experiment.yml"], "Did you mean 'experiment.yaml'"),
    ],
)
def test_a_wrong_argument_gets_one_line(run, cli, arguments, named):
    run()
    status, out, error = cli(*arguments)
    assert (status, out, len(error.splitlines())) == (2, "", 1)
    assert named in error


def test_data_commands_list_releases_and_check_files(cli, data, tmp_path):
    assert "gdsc2@25Feb20" in cli("data", "fetch")[1]
    status, _, error = cli("data", "fetch", "gdsc2@25Feb2")
    assert (status, "Did you mean 'gdsc2@25Feb20'" in error) == (2, True)
    status, out, _ = cli("data", "check", write_experiment(tmp_path, data))
    assert (status, "120 lines" in out, "100 genes" in out) == (0, True, True)


def test_checking_data_loads_no_method_and_reads_the_split_file(data, simulation, tmp_path):
    lines = simulation.expression.index[:60]
    pd.DataFrame({"cell_line": lines, "fold": ["test", 1, 2] * 20}).to_csv(tmp_path / "s.csv")
    command = [sys.executable, "-X", "importtime", "-m", "gridrun", "data", "check"]
    command += [write_experiment(tmp_path, data), "--set", "split.file=s.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "60 lines, 4 drugs" in done.stdout
    assert not {"sklearn", "optuna", "numba"} & set(done.stderr.split())


def test_reading_results_loads_no_heavy_library(run):
    run()
    script = (
        "import gridrun, gridrun.cli, sys; gridrun.load(sys.argv[1]).status();"
        "print({'ray', 'torch', 'numba', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, FOLDER], text=True) == "set()\n"
