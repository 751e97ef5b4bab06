"""One spelling and one order for the ids of cell lines and drugs."""

import re

_WHOLE = re.compile(r"(\d+)[.,]0+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_SCIENTIFIC = re.compile(r"\d(?:\.(\d+))?([eE])\+(0\d)")


def normalise_id(value: object) -> str:
    """The text of an id: 1047, 1047.0, "1047" and " 1047.0" are all "1047"."""
    text = str(value).strip()
    if not text[:1].isdecimal() or text.isdecimal():
        return text
    if _GROUPED.fullmatch(text):
        return text.replace(",", "")
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if parts := _SCIENTIFIC.fullmatch(text):
        # R's 1e+05 is exact, but a spreadsheet's 9.07E+05 has lost digits.
        exact = parts[2] == "e" or len(parts[1] or "") >= int(parts[3])
        if exact and float(text).is_integer():
            return f"{float(text):.0f}"
    return text


def id_order(identifier: str) -> tuple[bool, int, str]:
    """A sort key that puts numbers first, by value, and then other ids."""
    number = identifier.isdecimal()
    return not number, int(identifier) if number else 0, identifier
