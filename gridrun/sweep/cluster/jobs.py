"""Ray's job server, with errors that a user can act on."""

import os
import time
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from gridrun.errors import InputError, SweepError
from gridrun.sweep.cluster import protocol
from gridrun.sweep.cluster.launcher import without_ray_logs

CONNECT_SECONDS, GREETING_SECONDS, ANSWER_SECONDS = 10, 20, 600
# Ray itself lets a job wait for a quarter of an hour.
PENDING_SECONDS = 180
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.1, 2.0
ENVIRONMENT = {
    # Ray's default leaves 3 s between SIGTERM and SIGKILL, too few to save to slow storage.
    "RAY_JOB_STOP_WAIT_TIME_S": "120",
    "RAY_JOB_STOP_SIGNAL": "SIGTERM",
    # Arrow's own allocator keeps what each flush has freed, so a long sweep would grow.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
FOLDER_LABELS = ("gridrun.out", "gridrun.folder")
TOKEN_HELP = (
    "Copy ~/.ray/auth_token from the machine that ran `ray up`, or from the head, or set "
    "RAY_AUTH_TOKEN_PATH. For a cluster without tokens, set RAY_AUTH_MODE=disabled."
)


@dataclass(frozen=True)
class Moment:
    """A job at one moment: Ray's status for it, its log, and what it has replied."""

    status: JobStatus
    lines: list[str]
    replies: dict[str, Any]


class Sweep(NamedTuple):
    """A job that writes to a run folder. `folders` names that as the user did, and in full."""

    job: str
    running: bool
    folders: tuple[str, ...]


class _Client(JobSubmissionClient):
    patience = GREETING_SECONDS

    def _do_request(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        """Ray sets no time limit, and would send the tunnel's requests through a web proxy."""
        skipped = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
        return super()._do_request(
            method,
            endpoint,
            # The first limit also holds for sending.
            timeout=(self.patience if "data" in options else CONNECT_SECONDS, self.patience),
            proxies={"no_proxy": f"127.0.0.1,localhost,{skipped}"},
            **options,
        )


class JobServer:
    """The server at `address`, which messages call `name`."""

    def __init__(self, address: str, name: str) -> None:
        self.name = name
        # Ray would let these overrule the address.
        unset = {"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""}
        try:
            with patch.dict(os.environ, unset):
                self._client = _Client(address)
        except AuthenticationError:
            raise InputError(
                f"Ray's token for {name} is missing or wrong on this machine. {TOKEN_HELP}"
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError, TypeError):
            raise InputError(
                f"No Ray job server answers at {name}. Is Ray running there, with its dashboard "
                "(port 8265, from ray[default])?"
            ) from None
        self._client.patience = ANSWER_SECONDS

    def start(
        self,
        task: str,
        arguments: Mapping[str, Any],
        folders: Sequence[str] = (),
        upload: Path | None = None,
    ) -> str:
        """Start one of the head's tasks. Every node that works for it would download `upload`."""
        files = {"working_dir": str(upload)} if upload else {}
        command = protocol.entrypoint(task, **arguments)
        with self._talking():
            return self._client.submit_job(
                entrypoint=command,
                submission_id=f"gridrun-{task}-{uuid.uuid4().hex[:10]}",
                runtime_env={"env_vars": ENVIRONMENT, **files},
                metadata=dict(zip(FOLDER_LABELS, folders, strict=False)),
            )

    def ask(self, task: str, *, upload: Path | None = None, **arguments: Any) -> Any:
        """Run a short task to its end, and leave no job behind."""
        job = self.start(task, arguments, upload=upload)
        try:
            [last] = deque(self.watch(job), maxlen=1)
            return self.answer(job, last)
        finally:
            self.discard(job)

    def watch(self, job: str) -> Iterator[Moment]:
        """Until the job has ended."""
        began = time.monotonic()
        while True:
            with self._talking():
                status = self._client.get_job_status(job)
                log = "" if status == JobStatus.PENDING else self._client.get_job_logs(job)
            yield Moment(status, *protocol.read_log(log))
            if status.is_terminal():
                return
            waited = time.monotonic() - began
            if status == JobStatus.PENDING and waited > PENDING_SECONDS:
                self.discard(job)
                raise SweepError(
                    f"No job could start on {self.name} within {PENDING_SECONDS} s. "
                    "Is the head short of memory or disk space?"
                )
            time.sleep(min(FIRST_POLL_SECONDS + waited / 20, LAST_POLL_SECONDS))

    def answer(self, job: str, last: Moment, remedy: str = "") -> Any:
        """What an ended job returned. Raises what it raised, or says how it died."""
        protocol.raise_reported(last.replies)
        if "answer" in last.replies:
            return last.replies["answer"]
        ending = " ".join(last.lines[-2:])
        if "No module named 'gridrun" in ending or "python: not found" in ending:
            raise InputError(
                f"The `python` that jobs get on {self.name} has no gridrun ({ending}). Install "
                "this checkout on every node, and start Ray from that environment."
            )
        with self._talking():
            details = self._client.get_job_info(job)
        code = details.driver_exit_code
        if code is None:
            how = " ".join(f"{last.status.lower()} {details.message or ''}".split())
        elif code < 0:
            how = f"killed by signal {-code}, perhaps for lack of memory"
        else:
            how = f"exit status {code}"
        said = f' Its log ends: "{ending}".' if ending else ""
        raise SweepError(f"The job on {self.name} died ({how[:400]}).{said} {remedy}".strip())

    def sweeps(self) -> list[Sweep]:
        """Oldest first, and the running ones last."""
        with self._talking():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        found = [
            Sweep(job.submission_id, not job.status.is_terminal(), folders)
            for job in jobs
            if job.submission_id
            and (folders := tuple(filter(None, map((job.metadata or {}).get, FOLDER_LABELS))))
        ]
        return sorted(found, key=lambda sweep: sweep.running)

    def stop(self, job: str) -> None:
        with self._talking():
            self._client.stop_job(job)

    def discard(self, job: str) -> None:
        """Stop a job, or take an ended one off Ray's list."""
        with suppress(SweepError), self._talking():
            if self._client.get_job_status(job).is_terminal():
                self._client.delete_job(job)
            else:
                self._client.stop_job(job)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        with without_ray_logs():
            try:
                yield
            except (requests.RequestException, ConnectionError):
                raise SweepError(
                    f"The connection to {self.name} broke. Its jobs go on, if it is still up."
                ) from None
            except (RuntimeError, AuthenticationError) as error:
                reason = str(error).strip().rpartition("\n")[2]
                raise SweepError(f"A request to {self.name} failed: {reason[:400]}") from None
