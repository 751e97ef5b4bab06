"""Run code where it can reach no network and see no other process.

Ray's servers probe the clouds' metadata addresses, and its launcher kills processes by name.
Whatever is started in these namespaces ends with them.
"""

import functools
import importlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The shell stays as process 1, to collect orphans. Ray finds clusters through /tmp/ray.
SET_UP = """
    ip link set lo up && mkdir -p /tmp/ray && mount -t tmpfs tmpfs /tmp/ray && "$@"; exit $?
"""
UNSHARE = [
    "unshare", *(["--map-root-user"] if os.geteuid() else []),
    "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", SET_UP, "sh",
]  # fmt: skip
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this selects loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def isolated(*command):
    """`command`, to be run in network (loopback only), PID and mount namespaces of its own.

    Skips the test where they cannot be made.
    """
    if reason := _obstacle():
        pytest.skip(f"cannot make private namespaces: {reason}")
    settings = [f"{name}={value}" for name, value in OFFLINE.items()]
    return [*UNSHARE, "env", *settings, *map(str, command)]


def run_isolated(function, *arguments, seconds=900):
    """Call a module-level function in a new, isolated Python, and return what it returns.

    Arguments and result are pickled. A failure's traceback goes to stderr.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(pickle.dumps(arguments))
        command = isolated(
            sys.executable, "-m", __name__, function.__module__, function.__name__, file
        )
        ended = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, timeout=seconds)
        if ended.returncode:
            pytest.fail(f"{function.__name__} ended with status {ended.returncode}", pytrace=False)
        return pickle.loads(file.read_bytes())


@functools.cache
def _obstacle():
    for tool in ("unshare", "ip"):
        if not shutil.which(tool):
            return f"{tool} is not installed"
    tried = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    return (tried.stderr.strip() or "unshare failed") if tried.returncode else None


def _call(module, name, file):
    function = getattr(importlib.import_module(module), name)
    result = function(*pickle.loads(Path(file).read_bytes()))
    Path(file).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _call(*sys.argv[1:])
