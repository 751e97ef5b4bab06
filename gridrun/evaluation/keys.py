"""What identifies a trial, and the seeds that follow from it."""

import hashlib
import json
from typing import NamedTuple


class TrialKey(NamedTuple):
    """One cell of the grid. `reducer` and `learner` are labels; `k` is None for every feature."""

    drug_id: str
    reducer: str
    k: int | None
    learner: str
    repeat: int

    @property
    def trial_id(self) -> str:
        return f"{self.drug_id}/{self.reducer}/{self.k or 'all'}/{self.learner}/{self.repeat}"

    def columns(self) -> dict[str, str | int | None]:
        """The key as the tables hold it."""
        return {"trial_id": self.trial_id, **self._asdict()}


def derive_seed(*parts: str | int | None) -> int:
    """A 31-bit seed that depends on `parts` alone, in every process and on every machine."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "big") >> 1
