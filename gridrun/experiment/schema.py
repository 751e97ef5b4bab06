"""The experiment file as pydantic models."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from gridrun.data.ids import normalise_id
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError
from gridrun.evaluation.search import Method, Metric, Search
from gridrun.experiment.methods import Entry, LearnerEntry, ReducerEntry
from gridrun.experiment.spans import expand_spans
from gridrun.options import Count, InputPath, Section, first_problem

MAX_K = 10_000_000


def _listed(given: Any) -> list[Any]:
    """A single value stands for a list of one."""
    values = list(given) if isinstance(given, list | tuple | range) else [given]
    if not values or given is None:
        raise InputError("nothing is listed.")
    return values


def _parse_k(given: Any) -> list[int | None]:
    values = {str(item).strip() for item in expand_spans(_listed(given))}
    for value in values - {"all"}:
        if not (value.isdecimal() and len(value) < 20 and 1 <= int(value) <= MAX_K):
            raise InputError(
                f"{value} is not a feature count. Write a whole number from 1 to {MAX_K:,}, a "
                "range such as 1..25 or 10..100 by 10, a list of those in [ ], or all."
            )
    counts = sorted({int(value) for value in values - {"all"}})
    return [*counts, None] if "all" in values else [*counts]


class DrugFilter(Section):
    """The drugs measured on at least `min_lines` lines; with `top`, those with the most."""

    min_lines: Annotated[int, Field(ge=0)] = 0
    top: Count | None = None


def _parse_drugs(given: Any) -> DrugFilter | list[str]:
    if given == "all":
        return DrugFilter()
    if isinstance(given, dict | DrugFilter):
        try:
            return DrugFilter.model_validate(given)
        except ValidationError as error:
            raise InputError(first_problem(error)) from None
    for drug in _listed(given):
        if isinstance(drug, bool | dict | list | None):
            raise InputError(f"{drug!r} is not a drug's id or name. Put a name in quotes.")
    return [normalise_id(drug) for drug in _listed(given)]


def _dump_drugs(drugs: DrugFilter | list[str]) -> Any:
    return drugs if isinstance(drugs, list) else drugs.model_dump()


_Reducer = Annotated[ReducerEntry, PlainValidator(ReducerEntry.parse), PlainSerializer(Entry.dump)]
_Learner = Annotated[LearnerEntry, PlainValidator(LearnerEntry.parse), PlainSerializer(Entry.dump)]


class Block(Section):
    """Every combination of these drugs, reducers, feature counts and learners."""

    drugs: Annotated[
        DrugFilter | list[str], PlainValidator(_parse_drugs), PlainSerializer(_dump_drugs)
    ]
    reducers: Annotated[list[_Reducer], BeforeValidator(_listed)]
    k: Annotated[
        list[int | None],
        PlainValidator(_parse_k),
        PlainSerializer(lambda values: [k or "all" for k in values]),
    ] = Field(default_factory=lambda: _parse_k("all"))
    learners: Annotated[list[_Learner], BeforeValidator(_listed)]

    @model_validator(mode="after")
    def _k_is_given_where_it_matters(self) -> Self:
        for reducer in () if "k" in self.model_fields_set else self.reducers:
            if reducer.method.ordered:
                raise InputError(f"k is missing: say how many features {reducer.label} keeps.")
        return self

    def k_of(self, reducer: ReducerEntry) -> list[int | None]:
        return self.k if reducer.method.ordered else [None]


class SplitSettings(Section):
    by: Literal["cell_line", "tissue"] = "cell_line"
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    folds: Annotated[int, Field(ge=2, le=10_000)] = 5
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    seed: Annotated[int, Field(ge=0)] = 0
    per_drug: bool = False
    file: InputPath | None = None

    @model_validator(mode="after")
    def _file_stands_alone(self) -> Self:
        for name in ("by", "test_fraction", "folds", "repeats", "per_drug") if self.file else ():
            if getattr(self, name) != SplitSettings.model_fields[name].default:
                raise InputError(f"`file` gives the whole split, so leave out `{name}`.")
        return self


class SearchSettings(Section):
    method: Method = Search.method
    trials: Annotated[int, Field(ge=1, le=100_000)] = Search.trials
    metric: Metric = Search.metric


class Experiment(Section):
    """A whole study: the data, the grid, the split and the search."""

    data: DataSpec
    grid: Annotated[list[Block], BeforeValidator(_listed)]
    split: SplitSettings = SplitSettings()
    search: SearchSettings = SearchSettings()

    @property
    def reducers(self) -> dict[str, ReducerEntry]:
        return {entry.label: entry for block in self.grid for entry in block.reducers}

    @property
    def learners(self) -> dict[str, LearnerEntry]:
        return {entry.label: entry for block in self.grid for entry in block.learners}

    @model_validator(mode="after")
    def _labels_mean_one_thing(self) -> Self:
        seen: dict[tuple[str, str], Entry] = {}
        for block in self.grid:
            for entry in (*block.reducers, *block.learners):
                if seen.setdefault((entry.kind, entry.label), entry) != entry:
                    raise InputError(
                        f"the {entry.kind} {entry.label!r} is defined in two ways. Give one a "
                        f"label of its own, as in `{entry.label}_2: {{use: {entry.use}, ...}}`."
                    )
        return self

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that all trials of a run folder must share, by dotted key."""
        sections = {
            "split": self.split.model_dump(exclude={"repeats", "file"})
            | {"file": bool(self.split.file)},
            "search": self.search.model_dump(
                exclude={"trials"} if self.search.method == "grid" else None
            ),
        }
        settings = {f"{s}.{key}": value for s in sections for key, value in sections[s].items()}
        entries = (*self.reducers.values(), *self.learners.values())
        return settings | {f"the {e.kind} {e.label}": e.definition for e in entries}
