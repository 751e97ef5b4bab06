"""The `data` part of the experiment file. Validating it never touches the disk."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from gridrun.data.ids import normalise_id
from gridrun.errors import InputError
from gridrun.options import InputPath, Section

# A version has no dot before a letter, so that "screen@v2.csv" stays a file.
_RELEASE = re.compile(r"[\w-]+@[\w-]+(\.\d+)*")
_PATH = TypeAdapter(InputPath)


def _release_or_path(value: Any, info: ValidationInfo) -> str | Path:
    if not isinstance(value, str | Path) or value == "":
        raise InputError(f"{value!r} should be a path, or a release such as gdsc2@25Feb20.")
    if isinstance(value, str) and _RELEASE.fullmatch(value):
        return value
    return _PATH.validate_python(value, context=info.context)


def _measure(name: str) -> str:
    return name.lower() if name.lower() in ("ln_ic50", "auc") else name


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


# A `str` is a named release; a `Path` is absolute.
Source = Annotated[str | Path, PlainValidator(_release_or_path), PlainSerializer(str)]
Sources = Annotated[list[Source], BeforeValidator(_listed)]
Measure = Annotated[str, AfterValidator(_measure)]
Tissues = Annotated[list[Annotated[str, AfterValidator(str.strip)]], BeforeValidator(_listed)]
DrugId = Annotated[str, AfterValidator(normalise_id)]


class Columns(Section):
    """The user's own headers. Each is looked for before the usual ones, in every file."""

    cell_line: str | None = None
    drug_id: str | None = None
    drug_name: str | None = None
    gene: str | None = None
    tissue: str | None = None
    targets: str | None = None
    threshold: str | None = None


class DataSpec(Section):
    """The input files and how to read them. docs/data.md describes each key."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    expression: Source
    response: Source
    measure: Measure = "ln_ic50"
    dataset: str | None = None

    external_response: Source | None = None
    external_measure: Measure | None = None
    external_dataset: str | None = None
    external_columns: Columns | None = None
    external_drugs: dict[DrugId, DrugId] = {}  # noqa: RUF012

    mutations: Source | None = None
    copy_number: Source | None = None
    tissues: Source | None = None
    keep_tissues: Tissues = []  # noqa: RUF012
    exclude_tissues: Tissues = []  # noqa: RUF012

    compounds: Source | None = None
    segments: Source | None = None
    pathways: Sources = []  # noqa: RUF012 (pydantic copies defaults)
    signatures: Sources = []  # noqa: RUF012
    drivers: Source | None = None
    gene_lists: Sources = []  # noqa: RUF012
    thresholds: Source | None = None

    genes: Source | None = None
    models: Source | None = None

    columns: Columns = Columns()
    decimal_comma: bool | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.keep_tissues and self.exclude_tissues:
            raise InputError("set `keep_tissues` or `exclude_tissues`, but not both.")
        for key, value in () if self.external_response else self:
            if key.startswith("external_") and value:
                raise InputError(f"`{key}` is about a second screen: set `external_response`.")
        return self


class _SplitFile(BaseModel):
    file: InputPath | None = None


class NamedFiles(BaseModel):
    """The keys of an experiment that name files. Checking the others would load every method."""

    data: DataSpec
    split: _SplitFile | None = None
