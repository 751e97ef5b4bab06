"""Collects the rows of finished trials and commits them as parts."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gridrun.errors import reason_of
from gridrun.store import parts
from gridrun.store.location import Location, S3Path
from gridrun.store.lock import Confirm
from gridrun.store.shelf import Shelf
from gridrun.store.tables import RESULTS, SKIPPED

Key = Mapping[str, Any]
Columns = Mapping[str, Sequence[Any] | np.ndarray]

FLUSH_SECONDS = 2.0
# How long writes may keep failing before the sweep stops. An outage ends; a full disk seldom does.
DISK_PATIENCE_SECONDS, S3_PATIENCE_SECONDS = 5.0, 300.0
FEATURE_LIST = ("drug_id", "reducer", "repeat")
REDUCTION = ("drug_id", "reducer", "k", "repeat")


class Writer:
    """Adds trials to a run folder whose lock the caller holds.

    Opening it recovers from whatever ended the last writer.

    Attributes
    ----------
    damaged : list of Location
        Files found damaged. Their parts were set aside, so their trials count as not run.
    settled : set of str
        The ids of the trials that finished or cannot exist.
    failed : set of str
        The ids of the trials whose last attempt failed.
    """

    def __init__(
        self,
        folder: Location,
        confirm: Confirm = lambda: None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.folder, self._say = folder, say
        self.damaged = parts.recover(folder)
        self._shelf = Shelf(folder, confirm)
        self._finished = {
            id_ for part in self._shelf.parts for id_ in _ids(part.read("trials", ["trial_id"]))
        }
        self._shelf.drop_outdated_failures(self._finished)
        if not self._shelf.parts:
            # An empty part gives every table its columns.
            self._shelf.add({table: schema.empty_table() for table, schema in RESULTS.items()})
        self._shelf.work()
        self.settled, self.failed = set(self._finished), set[str]()
        # For each list of features, the ranks already stored, as the bits of one number.
        self._ranks: dict[tuple[Any, ...], int] = defaultdict(int)
        self._reductions: set[tuple[Any, ...]] = set()
        for part in self._shelf.parts:
            failures = part.read("failures", ["trial_id", "kind"])
            for id_, kind in zip(_ids(failures), failures["kind"].to_pylist(), strict=True):
                (self.settled if kind == SKIPPED else self.failed).add(id_)
            self._note_ranks(part.read("features", [*FEATURE_LIST, "rank"]))
            stored = part.read("reductions", list(REDUCTION)).to_pydict()
            self._reductions.update(zip(*stored.values(), strict=True))
        self._waiting: list[tuple[Key, Mapping[str, Columns]]] = []
        self._due: float | None = None
        self._retried = False
        # So that slow storage does not keep workers waiting for trials.
        self._thread = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        self._failing_since: float | None = None

    def add(self, key: Key, rows: Mapping[str, Columns]) -> None:
        """Take a finished trial's columns for each table."""
        self._finished.add(key["trial_id"])
        new = {**rows, "features": self._new_features(key, rows["features"])}
        # Every trial that read a reduction reports it.
        reported = rows["reductions"]
        reduction = tuple(reported[c][0] if c in reported else key[c] for c in REDUCTION)
        if reduction in self._reductions:
            del new["reductions"]
        self._reductions.add(reduction)
        self._add(key, new)
        self.settled.add(key["trial_id"])

    def add_failure(self, key: Key, kind: str, message: str, traceback: str | None = None) -> None:
        columns = {"kind": [kind], "message": [message], "traceback": [traceback]}
        self._add(key, {"failures": columns})  # type: ignore[dict-item]
        (self.settled if kind == SKIPPED else self.failed).add(key["trial_id"])

    def flush_if_due(self) -> None:
        """Start saving in the background. Raises `OSError` when writes have failed for too long."""
        if self._saving and self._saving.done():
            self._await_saving()
        if not self._saving and self._due is not None and time.monotonic() >= self._due:
            self._start_saving()

    def flush(self) -> None:
        """Return once every row is saved."""
        self._await_saving()
        while self._due is not None:
            if self._failing_since:
                time.sleep(max(self._due - time.monotonic(), 0))
            self._start_saving()
            self._await_saving()

    def finish(self) -> None:
        """Flush, and leave as few files as is cheap."""
        self.flush()
        self._shelf.merge(everything=True)
        self._due = time.monotonic()
        self.flush()

    def close(self) -> None:
        """Wait for a write that is under way, which must not outlast the lock."""
        self._thread.shutdown()

    def _add(self, key: Key, rows: Mapping[str, Columns]) -> None:
        self._waiting.append((key, rows))
        if key["trial_id"] in self.failed:
            self.failed.remove(key["trial_id"])
            self._retried = True
        self._due = self._due or time.monotonic() + FLUSH_SECONDS

    def _start_saving(self) -> None:
        # Taken first, so that an interrupt may lose these trials but cannot store them twice.
        trials, self._waiting = self._waiting, []
        if trials:
            self._shelf.add({table: _assemble(table, trials) for table in RESULTS})
            if self._retried:
                self._shelf.drop_outdated_failures(self._finished.copy())
            self._shelf.merge()
        self._due, self._retried = None, False
        self._saving = self._thread.submit(self._shelf.work)

    def _await_saving(self) -> None:
        if not self._saving:
            return
        try:
            self._saving.result()
        except OSError as error:
            now, remote = time.monotonic(), isinstance(self.folder, S3Path)
            patience = S3_PATIENCE_SECONDS if remote else DISK_PATIENCE_SECONDS
            if now - (self._failing_since or now) >= patience:
                raise
            if not self._failing_since:
                self._say(
                    f"Cannot save to {self.folder}: {reason_of(error)}. "
                    f"Trying again for {patience:.0f} s."
                )
            self._failing_since, self._due = self._failing_since or now, now + FLUSH_SECONDS
        else:
            if self._failing_since:
                self._say("Saving works again, and no trial was lost.")
            self._failing_since = None
        self._saving = None

    def _note_ranks(self, features: pa.Table) -> None:
        lists = features.group_by(FEATURE_LIST, use_threads=False).aggregate([("rank", "list")])
        names = zip(*(lists[column].to_pylist() for column in FEATURE_LIST), strict=True)
        for name, ranks in zip(names, lists["rank_list"], strict=True):
            bits = np.packbits(np.bincount(ranks.values.to_numpy() - 1), bitorder="little")
            self._ranks[name] |= int.from_bytes(bits.tobytes(), "little")

    def _new_features(self, key: Key, features: Columns) -> Columns:
        """Every k and learner reports the start of the same list; each rank is stored once."""
        name, count = tuple(key[column] for column in FEATURE_LIST), len(features["rank"])
        wanted = (1 << count) - 1
        missing = (wanted & ~self._ranks[name]).to_bytes(count // 8 + 1, "little")
        self._ranks[name] |= wanted
        new = np.flatnonzero(np.unpackbits(np.frombuffer(missing, np.uint8), bitorder="little"))
        return {column: [values[i] for i in new.tolist()] for column, values in features.items()}


def _ids(table: pa.Table) -> list[str]:
    return table["trial_id"].to_pylist()


def _assemble(table: str, trials: list[tuple[Key, Mapping[str, Columns]]]) -> pa.Table:
    """Join the trials' columns, and repeat each trial's key along its rows."""
    schema, pieces = RESULTS[table], [(key, rows[table]) for key, rows in trials if table in rows]
    if not pieces:
        return schema.empty_table()
    lengths = [len(next(iter(columns.values()))) for _, columns in pieces]
    owners = pa.array(np.repeat(np.arange(len(pieces)), lengths))
    arrays = []
    for field in schema:
        if field.name in pieces[0][1]:
            values = (columns[field.name] for _, columns in pieces)
            lists = (v.tolist() if isinstance(v, np.ndarray) else v for v in values)
            arrays.append(pa.array(list(chain.from_iterable(lists)), field.type, from_pandas=True))
        else:
            arrays.append(pa.array([key[field.name] for key, _ in pieces], field.type).take(owners))
    return pa.Table.from_arrays(arrays, schema=schema)
