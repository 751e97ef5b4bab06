"""One spelling and one order for the ids of cell lines and drugs."""

import re

# As pandas and spreadsheets write 1047, and as R writes 100000.
_WHOLE = re.compile(r"(\d+)[.,]0+")
_ROUND = re.compile(r"\d(\.\d+)?e\+0\d")


def normalise_id(value: object) -> str:
    """The text of an id: 1047, 1047.0, "1047" and " 1047.0" are all "1047"."""
    text = str(value).strip()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return f"{float(text):.0f}" if _ROUND.fullmatch(text) else text


def id_order(identifier: str) -> tuple[bool, int, str]:
    """A sort key that puts numbers first, by value, and then other ids."""
    number = identifier.isdecimal()
    return not number, int(identifier) if number else 0, identifier
