import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.analysis.runs import demo_run
from tests.support import ROOT

# What each must show, besides running to its end.
SHOWN = {
    "1-tour": "Simudrug-1",
    "2-eckhart": "Correlation beats PCA",
    "3-koras": "Median r, GW EN",
    "4-your-own-method": "spread + neighbours",
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_runs_on_the_demo(path, tmp_path, tmp_path_factory):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Commit it without outputs."
    shutil.copytree(demo_run(tmp_path_factory.getbasetemp()), tmp_path / "runs/demo")
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.execute()
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert SHOWN[path.stem] in shown
    assert "data:image/svg+xml" in shown
