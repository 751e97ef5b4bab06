"""Runs of whole numbers, as the experiment file writes them: 1..25, or 10..100 by 10."""

import re
from typing import Any

from gridrun.errors import InputError

SPAN = re.compile(r"(\d+)\s*(\.\.|:|-)\s*(\d+)(?:\s+by\s+(\d+))?")
MAX_VALUES = 100_000


def expand_spans(items: list[Any]) -> list[Any]:
    """Replace each span by its numbers, and leave any other item as it is."""
    values: list[Any] = []
    for item in items:
        span = SPAN.fullmatch(item.strip()) if isinstance(item, str) else None
        if not span:
            values.append(item)
            continue
        first, mark, last, step = int(span[1]), span[2], int(span[3]), int(span[4] or 1)
        if mark != ".." or first > last or step < 1:
            low, high = sorted((first, last))
            raise InputError(f"{item!r} is not a range. Did you mean {low}..{high}?")
        if len(values) + (last - first) // step >= MAX_VALUES:
            raise InputError(f"{item} is too long: the limit is {MAX_VALUES:,} values.")
        values += range(first, last + 1, step)
    return values
