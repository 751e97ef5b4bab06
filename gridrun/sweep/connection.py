"""Start a private Ray on this machine, or join a cluster, without Ray's chatter."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from joblib import cpu_count
from ray._private import node, ray_constants, worker

from gridrun.errors import InputError
from gridrun.sweep import janitor

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Ray puts sockets some 80 characters below its folder, and a socket's path may have 103.
MAX_TEMP_ROOT = 16
CONNECT_SECONDS = 5


@contextmanager
def ray_session(address: str | None, cpus: int | None) -> Iterator[bool]:
    """Be connected to Ray. Yields whether it is embedded, and so will not grow.

    A connection that the caller has already made is used, and left open.
    """
    with patch.dict(os.environ, QUIET), _silenced(), ExitStack() as stack:
        embedded = address is None and not ray.is_initialized()
        if embedded:
            # Ray would count the whole machine, where a batch job may use only some of its CPUs.
            stack.enter_context(_embedded(cpus or cpu_count()))
        elif not ray.is_initialized():
            stack.enter_context(_joined(str(address)))
        yield embedded


@contextmanager
def _silenced() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # No option stops Ray from printing its report on a dead worker, to stdout.
        with (
            warnings.catch_warnings(),
            patch.object(worker, "print_to_stdstream", lambda *_, **__: None),
        ):
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _embedded(cpus: int) -> Iterator[None]:
    root = tempfile.gettempdir()
    scratch = tempfile.mkdtemp(prefix="gr", dir=root if len(root) <= MAX_TEMP_ROOT else "/tmp")
    with _sigterm_blocked():
        # In its own session, so that neither Ctrl-C nor a kill of the process group reaches it.
        cleaner = subprocess.Popen(
            [sys.executable, "-P", janitor.__file__, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    with cleaner:
        inherited = {
            janitor.MARKER: scratch,
            # Or a process that sets its title would overwrite the marker.
            "SPT_NOENV": "1",
            # Only the dashboard would read these, and they cost a millisecond a trial.
            "RAY_task_events_report_interval_ms": "0",
            "RAY_enable_metrics_collection": "0",
            # Despite its name, this selects loopback on Linux too.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        try:
            with (
                patch.dict(os.environ, ONE_THREAD | inherited),
                # Read from that variable when Ray was imported.
                patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                # Even without the dashboard, this server probes the clouds' metadata addresses.
                patch.object(node.Node, "start_api_server", lambda self, **_: None),
                _sigterm_blocked(),
            ):
                _init("local", num_cpus=cpus, include_dashboard=False, _temp_dir=scratch)
            yield
        finally:
            _shut_down_at_once()


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Processes that start meanwhile inherit the block.

    `timeout` and Slurm signal every process. A driver whose Ray is gone hangs for a minute, and
    without the janitor Ray's folder stays.
    """
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _shut_down_at_once() -> None:
    """Ray would give each of its services a second to save what nobody reads."""
    kill_all = node.Node.kill_all_processes
    with patch.object(
        node.Node, "kill_all_processes", lambda self, **_: kill_all(self, check_alive=False)
    ):
        ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(f"--address {address}: give the head's HOST:PORT, or auto.")
    try:
        if address != "auto":
            # Ray itself would retry for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        _init(address)
    except (OSError, ValueError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot join Ray at {address}: {reason}. Give the head's HOST:PORT, or auto."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _init(address: str, **options: Any) -> None:
    # Ray's C++ core writes to the descriptor itself, and its services would inherit it.
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(address, configure_logging=False, log_to_driver=False, **options)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
