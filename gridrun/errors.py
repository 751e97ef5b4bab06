"""The errors that users meet, and the wording that they share."""

import difflib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

MAX_LISTED = 20


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line that says what and where."""


class CannotExist(ValueError):
    """The data does not allow this trial, so it is skipped with this reason and never retried."""


class SweepError(RuntimeError):
    """The sweep cannot go on for now. What had been saved is kept, and it can be resumed."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Ask "Did you mean ...?" with the nearest choice. If that is far, list a few choices too."""
    by_folded, folded = {choice.casefold(): choice for choice in choices}, str(wrong).casefold()
    # `gdsc2` is nearer to gdsc1@v17 in letters, but means gdsc2@25Feb20.
    continued = [choice for choice in by_folded if choice.startswith(folded)]
    nearest = difflib.get_close_matches(folded, continued or by_folded, n=1, cutoff=0)
    if not nearest:
        return ""
    question = f" Did you mean {by_folded[nearest[0]]!r}?"
    if difflib.get_close_matches(folded, nearest) or not 1 < len(by_folded) <= MAX_LISTED:
        return question
    return f"{question} The choices are {', '.join(sorted(by_folded.values()))}."


def name_some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names and count the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def no_such_path(what: str, path: Path) -> InputError:
    """The error for a missing file or folder, with the nearest name at the first wrong step."""
    try:
        if path.exists():
            kind = "folder" if path.is_dir() else "file" if path.is_file() else "pipe or device"
            return InputError(
                f"{path} is a {kind}, but should be {'an' if what[0] in 'aeiou' else 'a'} {what}."
            )
        missing = next(part for part in (path, *path.parents) if part.parent.exists())
        beside = [entry.name for entry in missing.parent.glob("*")]
    except OSError as error:
        return InputError(f"Cannot open {path}: {error.strerror}.")
    return InputError(f"There is no {what} {path}.{suggest(missing.name, beside)}")


def reason_of(error: OSError) -> str:
    """Without the error's number. Arrow's errors have only a message."""
    return (error.strerror or str(error)).rstrip(".")


def user_path(path: str | Path) -> Path:
    """With `~` expanded. Unlike pathlib, it leaves a name that is no user's as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resume_command(folder: object) -> str:
    """Ready to paste into a shell."""
    return shlex.join(
        ["gridrun", "resume", f"./{folder}" if str(folder)[0] == "-" else str(folder)]
    )
