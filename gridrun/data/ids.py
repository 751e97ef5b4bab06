"""One spelling and one order for the ids of cell lines and drugs."""

import re

_WHOLE = re.compile(r"(\d+)[.,]0+")


def normalise_id(value: object) -> str:
    """The text of an id: 1047, 1047.0, "1047" and " 1047.0" are all "1047"."""
    text = str(value).strip()
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def id_order(identifier: str) -> tuple[bool, int, str]:
    """A sort key that puts numbers first, by value, and then other ids."""
    number = identifier.isdecimal()
    return not number, int(identifier) if number else 0, identifier
