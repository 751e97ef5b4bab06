"""A request goes to the head as a job's command line, and the reply comes as a line of its log."""

import json
import shlex
import sys
from decimal import Decimal
from typing import Any

from gridrun.errors import InputError, SweepError

# Replies keep this form in every version, so that a mismatch can be named.
MARK = "gridrun-reply: "
ERRORS = {error.__name__: error for error in (InputError, SweepError)}
# Linux allows an argument 128 KiB, and Ray gives the shell the whole command as one.
MAX_COMMAND = 100_000
DECIMAL = "$decimal"
# In an error, it stands for the command that resumes the run, which only the submitter can word.
RESUME = "<resume>"


def entrypoint(task: str, **arguments: Any) -> str:
    command = ["python", "-P", "-m", "gridrun.sweep.cluster.head", task, json.dumps(arguments)]
    # With `exec`, no shell stands between Ray's signals and the driver.
    text = f"exec {shlex.join(command)}"
    if len(text) > MAX_COMMAND:
        raise InputError(f"A request to the cluster can have {MAX_COMMAND:,} characters at most.")
    return text


def reply(**content: Any) -> None:
    # In one write, because stderr goes to the same file.
    sys.stdout.write(f"{MARK}{json.dumps(_plain(content))}\n")
    sys.stdout.flush()


def read_log(log: str) -> tuple[list[str], dict[str, Any]]:
    """The finished lines that are for people, and what the job has replied so far."""
    lines = []
    replies: dict[str, Any] = {}
    for line in log.split("\n")[:-1]:
        if line.startswith(MARK):
            replies |= json.loads(line.removeprefix(MARK), object_hook=_with_decimals)
        elif not _is_rays_own(line):
            lines.append(line)
    return lines, replies


def raise_reported(replies: dict[str, Any]) -> None:
    if "error" in replies:
        raise ERRORS[replies["error"]](f"On the cluster: {replies['message']}")


def _is_rays_own(line: str) -> bool:
    return line.startswith("Running entrypoint for job ") or line.endswith(
        "Runtime env is setting up."
    )


def _plain(value: Any) -> Any:
    """JSON that prints as the value would. Not pickle, which would let the cluster run code."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Decimal):
        return {DECIMAL: str(value)}
    return value if isinstance(value, str | int | float | None) else str(value)


def _with_decimals(content: dict[str, Any]) -> Any:
    return Decimal(content[DECIMAL]) if content.keys() == {DECIMAL} else content
