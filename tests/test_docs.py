"""The commands and examples that the manual shows. tests/cluster runs those for clusters."""

import inspect
import pkgutil
import re
import shlex
import shutil

import pytest
import typer
import yaml

import gridrun
from gridrun.cli import app
from gridrun.data.spec import DataSpec
from gridrun.experiment import parse_experiment
from gridrun.experiment.schema import SearchSettings, SplitSettings
from gridrun.learners import LEARNERS
from gridrun.reducers import REDUCERS
from gridrun.store.tables import SCHEMAS
from gridrun.store.views import VIEWS
from tests.support import GRID, ROOT, run_in_process

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their examples have tests of their own, with the files and hosts that they need.
ELSEWHERE = ("extending.md", "clusters.md")
RUNS = ("mine", "quickstart", "demo", "chiu", "eckhart", "koras")


def blocks(language):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        if page.name not in ELSEWHERE
        for number, text in enumerate(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


def commands_in(block):
    lines = re.findall(r'(?m)^gridrun (?:"[^"]*"|.)*', block.replace("\\\n", " "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture(scope="module")
def finished(simulation, tmp_path_factory):
    """A folder with the manual's first experiment, its simulated files, and its run."""
    folder = tmp_path_factory.mktemp("manual")
    simulation.write(folder)
    shutil.copy(folder / "expression.txt", folder / "new_expression.csv")
    text = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text())[0]
    (folder / "experiments").mkdir()
    (folder / "experiment.yaml").write_text(text)
    (folder / "experiments/quickstart.yaml").write_text(
        re.sub(r" (\w+\.(txt|csv))", r" ../\1", text)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridrun.sweep.driver.run_trials", run_in_process)
        gridrun.run(folder / "experiment.yaml", folder / "run", quiet=True)
    return folder


@pytest.fixture
def workplace(finished, tmp_path, monkeypatch, without_ray):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    for name in RUNS:
        shutil.copytree(finished / "run", tmp_path / "runs" / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("block", blocks("yaml"))
def test_a_yaml_example_is_part_of_a_valid_experiment(block):
    shown = yaml.safe_load(block)
    shown = {"grid": shown} if "reducers" in shown else shown
    base = {"data": {"expression": "e.csv", "response": "r.csv"}, "grid": GRID}
    whole = shown | {key: base[key] | shown.get(key, {}) for key in base}
    assert parse_experiment(whole).grid


LOCAL = [b for b in blocks("sh") if commands_in(*b.values) and "--cluster" not in b.values[0]]


@pytest.mark.parametrize("block", LOCAL)
def test_a_shell_example_runs(block, workplace, cli):
    for arguments in commands_in(block):
        status, _, said = cli(*arguments)
        assert status == 0, said


def test_the_cluster_commands_are_accepted():
    shown = "".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/clusters.md").read_text()))
    commands = commands_in(shown)
    assert len(commands) >= 5
    for name, *arguments in commands:
        assert typer.main.get_command(app).commands[name].make_context(name, arguments).params


@pytest.mark.parametrize("block", blocks("python"))
def test_a_python_example_runs(block, workplace):
    names = {}
    exec(block, names)
    assert names.keys() & {"gridrun", "analysis"}


def unmentioned(names, page):
    quoted = re.findall(r"`(\w+)", (ROOT / "docs" / page).read_text())
    return set(names) - set(quoted)


@pytest.mark.parametrize("name", REDUCERS | LEARNERS)
def test_every_method_and_option_is_in_the_manual(name):
    method = pkgutil.resolve_name((REDUCERS | LEARNERS)[name])
    aliases = getattr(method, "aliases", {})
    hidden = {"k", "random_state", *method.supplied, *aliases.values()}
    options = inspect.signature(method).parameters.keys() - hidden
    assert not unmentioned([name, *options, *aliases], "methods.md")


def test_every_key_table_and_column_is_in_the_manual():
    columns = [name for schema in SCHEMAS.values() for name in schema.names]
    assert not unmentioned([*SCHEMAS, *VIEWS, *columns], "tables.md")
    assert not unmentioned(DataSpec.model_fields, "data.md")
    assert not unmentioned(
        SplitSettings.model_fields | SearchSettings.model_fields, "experiments.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
