"""ssh to the head of a cluster that `ray up` started, as Ray's launcher would.

The launcher finds the head and words each ssh and rsync command. They are run here, because it
would print their output, wait two minutes for a dead host, and offer no way to close a tunnel.
"""

import io
import logging
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from gridrun.errors import InputError, SweepError, no_such_path

JOB_SERVER_PORT = 8265
CONNECT_SECONDS = 15
READY = "gridrun-tunnel-ready"
# Of two values for an option, ssh takes the first. A shared connection would outlive the tunnel.
SSH_OPTIONS = ["-o", "BatchMode=yes", "-o", "ControlPath=none", "-o", "LogLevel=ERROR"]


class _Dictation:
    """Stands in for the `subprocess` module, and takes down the command instead of running it."""

    DEVNULL = subprocess.DEVNULL

    def check_call(self, command: list[str], **_: Any) -> None:
        self.command = command

    check_output = check_call


class Head:
    """The head of the cluster that `file` describes. Raises `InputError` if none is running."""

    def __init__(self, file: Path) -> None:
        self.file, self._dictation = file, _Dictation()
        config = read_config(file)
        with self._launcher():
            self._runner = _command_runner(config, self._dictation)
        if self._runner is None:
            raise InputError(f"The cluster of {file} is not running. Start it with `ray up`.")

    @contextmanager
    def tunnel(self) -> Iterator[str]:
        """Yields the address of the job server, which listens only on the head's loopback."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with self._launcher():
            # `cat` ends with its input, and so with this process, even a killed one.
            self._runner.run(
                f"echo {READY}; cat",
                timeout=CONNECT_SECONDS,
                port_forward=[(f"127.0.0.1:{port}", JOB_SERVER_PORT)],
                with_output=True,
            )
        with (
            tempfile.TemporaryFile("w+") as errors,
            # In its own session, so that the tunnel still serves after Ctrl-C.
            subprocess.Popen(
                [_program("ssh"), *SSH_OPTIONS, *self._dictation.command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            ) as ssh,
        ):
            try:
                if not any(READY.encode() in line for line in ssh.stdout or ()):
                    errors.seek(0)
                    raise InputError(
                        f"Cannot reach the head of {self.file}: {_last_line(errors.read())}. "
                        "Is the cluster up, and is ssh open to this machine's address?"
                    )
                yield f"http://127.0.0.1:{port}"
            finally:
                ssh.terminate()

    def download(self, name: str, target: Path) -> None:
        """Copy a folder in the head's home folder. Files whose size and time match are skipped."""
        with self._launcher():
            self._runner.run_rsync_down(f"{name}/", f"{target.absolute()}/")
        copied = subprocess.run(
            [_program("rsync"), *self._dictation.command[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if copied.returncode:
            reasons = [line for line in copied.stderr.splitlines() if "Warning" not in line]
            raise SweepError(
                f"Cannot copy from the head of {self.file}: {' '.join(reasons[:2])}. Pull again."
            )

    @contextmanager
    def _launcher(self) -> Iterator[None]:
        from ray.autoscaler._private import command_runner

        chatter = io.StringIO()
        try:
            with (
                without_ray_logs(),
                redirect_stdout(chatter),
                redirect_stderr(chatter),
                patch.dict(command_runner._config, use_login_shells=False),
            ):
                yield
        except ImportError as error:
            package = getattr(error.__cause__, "name", None) or error.name
            raise missing_package(package, f"The provider in {self.file}") from None
        except Exception as error:
            # Each cloud's library has errors of its own.
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"Ray's launcher cannot use {self.file}: {reason} ({type(error).__name__})."
            ) from None


def without_ray_logs() -> AbstractContextManager[Any]:
    """A level would not do, because Ray's modules set their own."""
    return patch.object(logging.getLogger("ray"), "handlers", [logging.NullHandler()])


def read_config(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise no_such_path("cluster file", file)
    try:
        text = file.read_text()
        config = yaml.safe_load(text)
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"Cannot read {file}: {' '.join(str(error).split())}.") from None
    if not isinstance(config, dict) or not {"cluster_name", "provider"} <= config.keys():
        raise InputError(f"{file} is no file for `ray up`: it needs cluster_name and provider.")
    for number, line in enumerate(text.splitlines(), 1):
        if "EDIT-ME" in line.partition("#")[0]:
            raise InputError(f"{file}, line {number}: replace EDIT-ME, and run `ray up` first.")
    return config


def missing_package(package: str | None, user: str) -> InputError:
    return InputError(
        f"{user} needs the package {package}. In gridrun's checkout, run: "
        "pip install --constraint constraints.txt '.[cluster]'"
    )


def _command_runner(config: dict[str, Any], dictation: _Dictation) -> Any:
    from ray.autoscaler import sdk, tags
    from ray.autoscaler._private.providers import _get_node_provider

    settings, name = config["provider"], config["cluster_name"]
    provider = _get_node_provider(settings, name)
    if settings["type"] == "local" and "head_ip" in settings:
        # The launcher notes in /tmp that such a head is up, and so forgets it when this machine
        # restarts. Running `ray up` again would end the cluster's jobs.
        node = settings["head_ip"]
    else:
        heads = provider.non_terminated_nodes({tags.TAG_RAY_NODE_KIND: tags.NODE_KIND_HEAD})
        if not heads:
            return None
        # It finds the ssh key. Only now, because it also creates in the cloud what is not there.
        node, config = heads[0], sdk.bootstrap_config(config)
    internal = settings.get("use_internal_ips") and not settings.get("use_external_head_ip")
    return provider.get_command_runner("", node, config["auth"], name, dictation, bool(internal))


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise InputError(f"--cluster needs the program {name}. Install it on this machine.")
    return path


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].rstrip(".") or "ssh ended"
