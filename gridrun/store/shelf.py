"""The parts of a run folder as its writer changes them, in steps that can be repeated."""

from collections import deque
from collections.abc import Callable, Container, Mapping
from functools import partial

import pyarrow as pa

from gridrun.store import parts
from gridrun.store.files import replacing
from gridrun.store.location import Location
from gridrun.store.lock import Confirm
from gridrun.store.parts import Part

# Merging stops at this size, so that no merge takes long.
FULL_PART_BYTES = 32 << 20
MAX_SMALL_PARTS = 8


class Shelf:
    """Queues changes, and makes them in `work`. Only one thread may use it at a time.

    A step that fails stays first in the queue. It may have taken effect all the same, so doing
    anything else instead could store a row twice.

    Attributes
    ----------
    parts : list of Part
        The committed parts, oldest first.
    """

    def __init__(self, folder: Location, confirm: Confirm) -> None:
        self.folder, self._confirm = folder, confirm
        self.parts = parts.committed(folder)
        self._steps: deque[Callable[[], object]] = deque()

    def work(self) -> None:
        while self._steps:
            self._confirm()
            self._steps[0]()
            self._steps.popleft()

    def add(self, tables: Mapping[str, pa.Table]) -> None:
        self._steps.append(partial(self._commit, tables))

    def merge(self, everything: bool = False) -> None:
        """Merge small parts: some of them if there are many, or with `everything` all."""
        self._steps.append(partial(self._choose_merge, everything))

    def drop_outdated_failures(self, finished: Container[str]) -> None:
        """Keep only the last failure of each unfinished trial."""
        self._steps.append(partial(self._drop_failures, finished))

    def _commit(self, tables: Mapping[str, pa.Table]) -> None:
        number = self.parts[-1].last + 1 if self.parts else 0
        part = Part(number, number, self.folder)
        parts.commit(part, {name: [table] for name, table in tables.items()}, self._confirm)
        self.parts.append(part)

    def _choose_merge(self, everything: bool) -> None:
        start = len(self.parts)
        while start and self.parts[start - 1].size < FULL_PART_BYTES:
            start -= 1
        small = self.parts[start:]
        if everything and len(small) > 1:
            self._steps.insert(1, partial(self._merge, small))
        elif len(small) > MAX_SMALL_PARTS:
            # Leave out a part that outweighs all later ones, so that a row is rewritten seldom.
            sizes = [part.size for part in small]
            starts = (i for i in range(len(small) - 2) if sizes[i] <= sum(sizes[i + 1 :]))
            self._steps.insert(1, partial(self._merge, small[next(starts, -2) :]))

    def _merge(self, latest: list[Part]) -> None:
        merged = Part(latest[0].first, latest[-1].last, self.folder)
        parts.commit_merged(merged, latest, self._confirm)
        self.parts[-len(latest) :] = [merged]
        for part in latest:
            self._steps.insert(1, part.delete)

    def _drop_failures(self, finished: Container[str]) -> None:
        later: set[str] = set()
        for part in reversed(self.parts):
            failures = part.read("failures")
            ids = failures["trial_id"].to_pylist()
            current = [id_ not in later and id_ not in finished for id_ in ids]
            if not all(current):
                with replacing(part.path("failures")) as file:
                    parts.write_parquet(file, failures.schema, [failures.filter(pa.array(current))])
            later.update(ids)
