"""The installed package, away from the checkout. Its dependencies are those already at hand."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def wheel(folder):
    source = folder / "source"
    shutil.copytree(ROOT / "gridrun", source / "gridrun")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source], check=True)
    return next(folder.glob("gridrun-*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_once_installed(source, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source(tmp_path)], check=True)
    env = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, site / "bin" / "gridrun", "demo"]
    demo = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    assert "Simudrug-1" in demo.stdout
    assert "image/svg+xml" in (tmp_path / "runs/demo/report.html").read_text()
    # The workers compiled the installed copy's kernels, not the checkout's.
    assert list(site.rglob("*.nbi"))
