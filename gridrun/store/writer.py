"""Collects the rows of finished trials and commits them as parts."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gridrun.store import parts
from gridrun.store.files import replacing
from gridrun.store.parts import Part
from gridrun.store.tables import RESULTS, SKIPPED

Key = Mapping[str, Any]
Columns = Mapping[str, Sequence[Any] | np.ndarray]

FLUSH_SECONDS = 2.0
# Merging stops at this size, so that no merge holds up the sweep for long.
FULL_PART_BYTES = 32 << 20
MAX_SMALL_PARTS = 8
FEATURE_LIST = ("drug_id", "reducer", "repeat")
REDUCTION = ("drug_id", "reducer", "k", "repeat")


class Writer:
    """Adds trials to a run folder whose lock the caller holds.

    Opening it recovers from whatever ended the last writer.

    Attributes
    ----------
    damaged : list of Path
        Files found damaged. Their parts were set aside, so their trials count as not run.
    settled : set of str
        The ids of the trials that finished or cannot exist.
    failed : set of str
        The ids of the trials whose last attempt failed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged = parts.recover(folder)
        self._parts = parts.committed(folder)
        self.settled = {id_ for part in self._parts for id_ in _ids(part.read("trials"))}
        self._finished = set(self.settled)
        self.failed: set[str] = set()
        for failures in self._drop_outdated_failures():
            for id_, kind in zip(_ids(failures), failures["kind"].to_pylist(), strict=True):
                (self.settled if kind == SKIPPED else self.failed).add(id_)
        # For each list of features, the ranks already stored, as the bits of one number.
        self._ranks: dict[tuple[Any, ...], int] = defaultdict(int)
        self._reductions: set[tuple[Any, ...]] = set()
        for part in self._parts:
            self._note_ranks(part.read("features", [*FEATURE_LIST, "rank"]))
            stored = part.read("reductions", list(REDUCTION)).to_pydict()
            self._reductions.update(zip(*stored.values(), strict=True))
        self._waiting: dict[str, list[tuple[Key, Columns]]] = {table: [] for table in RESULTS}
        self._due: float | None = None
        self._retried = False
        if not self._parts:
            # An empty part gives every table its columns.
            self._commit()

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
        if self._due is not None and time.monotonic() >= self._due:
            self.flush()
            self._merge_some()

    def flush(self) -> None:
        if self._due is not None:
            self._commit()
        if self._retried:
            self._drop_outdated_failures()
            self._retried = False

    def finish(self) -> None:
        """Flush, and leave as few files as is cheap."""
        self.flush()
        self._merge(self._small_parts())

    def _add(self, key: Key, rows: Mapping[str, Columns]) -> None:
        for table, columns in rows.items():
            self._waiting[table].append((key, columns))
        if key["trial_id"] in self.failed:
            self.failed.remove(key["trial_id"])
            self._retried = True
        self._due = self._due or time.monotonic() + FLUSH_SECONDS

    def _commit(self) -> None:
        number = self._parts[-1].last + 1 if self._parts else 0
        part = Part(number, number, self.folder)
        parts.commit(part, {t: [_assemble(RESULTS[t], self._waiting[t])] for t in RESULTS})
        self._parts.append(part)
        self._waiting, self._due = {table: [] for table in RESULTS}, None

    def _small_parts(self) -> list[Part]:
        """Those after the last full one."""
        start = len(self._parts)
        while start and self._parts[start - 1].size() < FULL_PART_BYTES:
            start -= 1
        return self._parts[start:]

    def _merge_some(self) -> None:
        small = self._small_parts()
        if len(small) > MAX_SMALL_PARTS:
            # Leave out a part that outweighs all later ones, so that a row is rewritten seldom.
            sizes = [part.size() for part in small]
            starts = (i for i in range(len(small) - 2) if sizes[i] <= sum(sizes[i + 1 :]))
            self._merge(small[next(starts, -2) :])

    def _merge(self, latest: list[Part]) -> None:
        if len(latest) > 1:
            self._parts[-len(latest) :] = [parts.merge(latest)]

    def _drop_outdated_failures(self) -> list[pa.Table]:
        """Keep only the last failure of each unfinished trial, and return what is kept."""
        later: set[str] = set()
        kept = []
        for part in reversed(self._parts):
            failures = part.read("failures")
            ids = _ids(failures)
            current = [id_ not in later and id_ not in self._finished for id_ in ids]
            if not all(current):
                failures = failures.filter(pa.array(current))
                with replacing(part.path("failures")) as file:
                    parts.write_parquet(file, failures.schema, [failures])
            later.update(ids)
            kept.append(failures)
        return kept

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


def _assemble(schema: pa.Schema, pieces: list[tuple[Key, Columns]]) -> pa.Table:
    """Join the trials' columns, and repeat each trial's key along its rows."""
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
