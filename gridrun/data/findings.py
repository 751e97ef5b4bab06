"""What the readers found, dropped and assumed, in a short and a long form."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gridrun.errors import name_some

SHORT_NAMES = 3
LONG_NAMES = 500


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass
class Findings:
    """The remarks on one input, each with the names that it concerns."""

    key: str
    source: str
    remarks: list[tuple[str, list[str]]] = field(default_factory=list)

    def say(self, text: str) -> None:
        self.remarks.append((text, []))

    def name(self, text: str, noun: str, names: Iterable[object]) -> None:
        """Add `text`, with "{}" replaced by the number of `names`, unless there are none."""
        if listed := [str(name) for name in names]:
            self.remarks.append((text.replace("{}", count(len(listed), noun)), listed))

    def short(self) -> str:
        return f"{self.key}: {'; '.join(self._texts(SHORT_NAMES))}."

    def long(self) -> list[str]:
        return [f"{self.key}: {self.source}", *(f"  {text}" for text in self._texts(LONG_NAMES))]

    def _texts(self, limit: int) -> list[str]:
        return [
            f"{text} ({name_some(names, limit)})" if names else text for text, names in self.remarks
        ]
