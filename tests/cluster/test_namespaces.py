import os
import socket

import psutil
import pytest

from tests.cluster.namespaces import run_isolated


def surroundings(outsider):
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    with socket.create_server(("127.0.0.1", 0)):
        return up, outsider in psutil.pids()


def fail():
    raise ValueError("from inside")


def test_only_loopback_and_its_own_processes_are_there():
    assert run_isolated(surroundings, os.getpid()) == (["lo"], False)


def test_a_failure_inside_fails_the_test(capfd):
    with pytest.raises(pytest.fail.Exception):
        run_isolated(fail)
    assert "ValueError: from inside" in capfd.readouterr().err
