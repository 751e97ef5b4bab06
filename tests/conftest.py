import os
import sys
from pathlib import Path

import pytest

from gridrun.cli import main
from gridrun.data.simulated import simulate
from tests.support import run_in_process


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _scratch_home(tmp_path_factory):
    """Ray keeps a token in the home folder, and gridrun its cache."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("GRIDRUN_CACHE", str(home / "cache"))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `data/` and `reference/`, which may not be redistributed."""
    folder = os.environ.get("GRIDRUN_REAL_DATA")
    if not folder:
        pytest.skip("GRIDRUN_REAL_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def simulation():
    return simulate(n_lines=120, n_genes=100, n_drugs=4)


@pytest.fixture(scope="session")
def all_data(simulation, tmp_path_factory):
    """A `data` section with every simulated file."""
    folder = tmp_path_factory.mktemp("data")
    names = simulation.write(folder, everything=True)
    return {key: name if key == "measure" else str(folder / name) for key, name in names.items()}


@pytest.fixture(scope="session")
def data(all_data):
    return {key: all_data[key] for key in ("expression", "response")}


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr("gridrun.sweep.driver.run_trials", run_in_process)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and returns its status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["gridrun", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
