"""Check the options that users set.

An estimator's constructor annotations are the one statement of what it allows: they serve the
experiment file and `fit` alike.
"""

import re
import reprlib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from gridrun.errors import InputError, suggest, user_path

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0)] | None


@cache
def option_types(estimator: type) -> dict[str, TypeAdapter[Any]]:
    """A validator for each argument of the constructor. A plug-in's adapter lists its own."""
    hints = getattr(estimator, "option_annotations", None) or get_type_hints(
        estimator.__init__,  # type: ignore[misc]
        include_extras=True,
    )
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return {
        name: TypeAdapter(hint, config=config) for name, hint in hints.items() if name != "return"
    }


def check_option(estimator: type, name: str, value: Any, shown_as: str | None = None) -> Any:
    """Return `value` as the option's type, or raise `InputError`."""
    try:
        checked = option_types(estimator)[name].validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(
            problem["msg"].removeprefix("Input should be ") for problem in error.errors()
        )
        raise InputError(
            f"{shown_as or name} is {value!r}, but should be {' or '.join(reasons)}."
        ) from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise InputError(f"{shown_as or name} is {value!r}, but should be a number.")
    return checked


def check_options(estimator: Any) -> None:
    """Raise `InputError` unless every option of a constructed estimator is allowed."""
    method: type = type(estimator)
    # A plug-in's own `fit` checks what its adapter passes on.
    for name in () if hasattr(method, "option_annotations") else option_types(method):
        check_option(method, name, getattr(estimator, name))


def check_cpus(cpus: int | None) -> None:
    if cpus is not None and cpus < 1:
        raise InputError(f"--cpus is {cpus}, but should be 1 or more.")


class Section(BaseModel):
    """A part of the experiment file. An unknown key is refused, with the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                deeper = [
                    f"{name}.{key}"
                    for name, field in cls.model_fields.items()
                    for section in (field.annotation, *get_args(field.annotation))
                    if key in getattr(section, "model_fields", ())
                ]
                raise InputError(f"unknown key {key!r}.{suggest(key, deeper or cls.model_fields)}")
        # A heading with nothing under it.
        return {} if given is None else given


def _anchored(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), user_path(path)).absolute()


# Relative to the validation context's "folder": that of the experiment file.
InputPath = Annotated[Path, AfterValidator(_anchored)]


def first_problem(error: ValidationError, within: str = "") -> str:
    """One line on the first thing that is wrong in a section, starting with its dotted key."""
    problem = error.errors()[0]
    # A part that is no identifier names a member of a union, not a key.
    keys = [key for key in (within, *problem["loc"]) if isinstance(key, str) and key.isidentifier()]
    where = ".".join(keys)
    if problem["type"] == "missing":
        return f"{where} is missing."
    if problem["type"] == "value_error":
        return ": ".join(filter(None, [where, str(problem["ctx"]["error"])]))
    expected = problem["msg"].removeprefix("Input ")
    if problem["type"] == "model_type":
        expected = "should be a mapping of keys to values"
    hint = ""
    if problem["type"] == "literal_error":
        hint = suggest(problem["input"], re.findall(r"'([^']*)'", problem["ctx"]["expected"]))
    return f"{where or 'the experiment'} is {reprlib.repr(problem['input'])}, but {expected}.{hint}"
