"""Cleans up after embedded Ray, even when the sweep is killed outright.

Run as a script with Ray's scratch folder. It waits for its input to close, which the system does
when the sweep's process ends, and then removes Ray's processes and the folder.
"""

import contextlib
import shutil
import sys
import time

import psutil

# Ray's processes inherit this variable, set to the scratch folder. Nothing else has it.
MARKER = "GRIDRUN_RAY_SCRATCH"
PATIENCE_SECONDS = 5


def _marked(scratch: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARKER) == scratch:
                found.append(process)
    return found


def clean(scratch: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (left := _marked(scratch)) and time.monotonic() < deadline:
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean(sys.argv[1])
