"""Keeping text as text in a spreadsheet."""

import re
from typing import Any

# A spreadsheet would run text that starts like this, unless it is just a number.
FORMULA = re.compile(r"(?![+-]?[\d.]+\Z)[=+\-@\t\r]")


def as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
