"""What is known about features and drugs before any response is seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Knowledge:
    """What a reducer may be told besides the numbers.

    Attributes
    ----------
    features : sequence of str
        The name of each column that the reducer gets.
    types : sequence of str
        The type of each of those columns.
    annotations : mapping
        The content of each annotation file, by its key under `data`: plain lists and
        dictionaries, as the file's reader returns them.
    drug_id : str or None
        Set only for a reducer that declares that it depends on the drug.
    """

    features: Sequence[str]
    annotations: Mapping[str, Any] = field(default_factory=dict)
    drug_id: str | None = None
    types: Sequence[str] = ()
