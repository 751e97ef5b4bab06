"""Messages and progress on stderr: a bar on a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

BAR_SECONDS = 0.2
# Lines come less often as a sweep goes on, so that a log stays short.
FIRST_LINE_SECONDS, LAST_LINE_SECONDS = 5, 120
# The rate counts from this trial on: the first ones wait for Ray and the compiler.
WARM_UP_TRIALS = 10


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet)
        self.total = self.done = self.failed = self._ended = 0
        self._first: tuple[int, float] | None = None
        self._started = self._shown = time.monotonic()
        self._live: Live | None = None

    def say(self, message: str) -> None:
        self.console.print(Text(message), soft_wrap=True)

    @contextmanager
    def counting(self, done: int, total: int) -> Iterator[None]:
        self.total, self.done = total, done
        self._started = self._shown = time.monotonic()
        if self.console.is_terminal or self.console.is_jupyter:
            self._live = Live(self._bar(), console=self.console, auto_refresh=False, transient=True)
        with self._live or nullcontext():
            yield

    def advance(self, failed: bool) -> None:
        self.done += 1
        self._ended += 1
        if self._ended == min(WARM_UP_TRIALS, self.total // 10 + 1):
            self._first = self.done, time.monotonic()
        self.failed += failed

    def refresh(self) -> None:
        now = time.monotonic()
        between_lines = min(max((now - self._started) / 4, FIRST_LINE_SECONDS), LAST_LINE_SECONDS)
        if now - self._shown >= (BAR_SECONDS if self._live else between_lines):
            self._shown = now
            if self._live:
                self._live.update(self._bar(), refresh=True)
            else:
                self.say(self._line())

    def _bar(self) -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(self.total, self.done, width=24), Text(self._line()))
        return row

    def _line(self) -> str:
        words = [f"{self.done:,}/{self.total:,} trials"]
        if not self._ended:
            words.append("warming up (a new installation compiles its kernels once)")
        if self.failed:
            words.append(f"{self.failed:,} failed")
        if self._first and self.done > self._first[0]:
            rate = (self.done - self._first[0]) / (time.monotonic() - self._first[1])
            words.append(f"{rate:.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min")
            words.append(f"{timedelta(seconds=round((self.total - self.done) / rate))} left")
        return ", ".join(words)
