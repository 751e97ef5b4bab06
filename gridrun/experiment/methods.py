"""The entries of `reducers` and `learners`: a label, the method that it uses, and its options."""

import pkgutil
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationError, ValidationInfo

from gridrun.errors import InputError, suggest
from gridrun.evaluation.study import LearnerChoice, ReducerChoice
from gridrun.experiment.plugins import Plugin, PluginLearnerChoice, PluginReducerChoice, is_plugin
from gridrun.experiment.spans import expand_spans
from gridrun.learners import LEARNERS
from gridrun.learners.prototype import Adapter
from gridrun.learners.space import Dimension, Range
from gridrun.options import Count, Section, check_option, first_problem, option_types
from gridrun.reducers import REDUCERS

# No slash, which separates the parts of a trial's id.
LABEL = re.compile(r"\w[\w .+=-]*")
# Each feature type, and the key under `data` that provides it.
FEATURE_KEYS = {
    "expression": "expression",
    "mutation": "mutations",
    "copy_number": "copy_number",
    "tissue": "tissues",
}
MAX_STEPS = 10_000


@dataclass(frozen=True)
class Entry:
    """`options` are checked and in one canonical form, so equal definitions compare equal."""

    label: str
    use: str
    options: Mapping[str, Any]
    plugin: Plugin | None = None

    kind: ClassVar[str]
    registry: ClassVar[Mapping[str, str]]

    @classmethod
    def parse(cls, given: Any, info: ValidationInfo | None) -> Self:
        """Read `name`, `{name: options}` or `{label: {use: name, **options}}`.

        A name may be a plug-in's path, whose file is relative to the context's "folder".
        """
        if isinstance(given, cls):
            return given
        label, use, options = cls._parts(given)
        folder = Path(((info and info.context) or {}).get("folder", ""))
        try:
            plugin = None if use in cls.registry else Plugin.take(cls.kind, use, options, folder)
            entry = cls(label, plugin.use if plugin else use, {}, plugin)
            return replace(entry, options=cls._check(entry.method, options))
        except InputError as error:
            raise InputError(f"{label}: {error}") from None

    @classmethod
    def recall(
        cls, label: str, definition: Mapping[str, Any], others: Iterable["Entry"]
    ) -> Self | None:
        """The entry with this `definition`; None if its code is not among that of the `others`."""
        options = dict(definition)
        if digest := options.pop("source_hash", None):
            texts = {e.plugin.digest: e.plugin.source_code for e in others if e.plugin}
            if digest not in texts:
                return None
            options["source_code"] = texts[digest]
        try:
            return cls.parse({label: options}, None)
        except InputError:
            return None

    @property
    def method(self) -> Any:
        return self.plugin.method if self.plugin else pkgutil.resolve_name(self.registry[self.use])

    @property
    def definition(self) -> dict[str, Any]:
        """What the label means. A plug-in's code is part of that, by its hash."""
        own = self.plugin.stated(source_hash=self.plugin.digest) if self.plugin else {}
        return {"use": self.use, **self.options, **own}

    def dump(self) -> dict[str, Any]:
        """What `parse` reads, with no need of a plug-in's file."""
        own = self.plugin.stated(source_code=self.plugin.source_code) if self.plugin else {}
        return {self.label: {"use": self.use, **self.options, **own}}

    @classmethod
    def _parts(cls, given: Any) -> tuple[str, str, dict[str, Any]]:
        """The label, the method's name and the options."""
        if isinstance(given, str):
            given = {given: {}}
        if not isinstance(given, dict) or len(given) != 1:
            raise InputError(
                f"{given!r} is not a {cls.kind}. Write its name, or `name: {{option: value}}`; "
                "options on lines of their own must be indented below the name."
            )
        [(name, options)] = given.items()
        # A label cannot hold a path's colon or slashes, so the class's name serves.
        label = name.rpartition(":")[2] if isinstance(name, str) and is_plugin(name) else name
        if not isinstance(label, str) or not LABEL.fullmatch(label):
            raise InputError(
                f"{label!r} is not a name, which holds only letters, digits and _ . + = -. "
                "Put a list of names in [ ]."
            )
        if not isinstance(options, dict | None):
            raise InputError(f"the options of {label} must be written as {{option: value}}.")
        options = dict(options or {})
        use = options.pop("use", name)
        if not isinstance(use, str) or not (use in cls.registry or is_plugin(use)):
            raise InputError(f"unknown {cls.kind} {use!r}.{suggest(use, cls.registry)}")
        return label, use, options

    @classmethod
    def _check(cls, method: Any, options: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError


class ReducerEntry(Entry):
    kind = "reducer"
    registry = REDUCERS

    @classmethod
    def _check(cls, method: Any, options: dict[str, Any]) -> dict[str, Any]:
        _check_names(method, options, _settable(method) - {"k"} | {"types"})
        return {
            name: _types(value) if name == "types" else _plain(method, name, value)
            for name, value in sorted(options.items())
        }

    def choice(self, at_hand: Collection[str]) -> ReducerChoice:
        """Raises `InputError` when the feature types `at_hand` lack one that was asked for."""
        options = dict(self.options)
        types = options.pop("types", None) or [t for t in self.method.types if t in at_hand]
        for kind in types:
            if kind not in at_hand:
                raise InputError(
                    f"The reducer {self.label} works on {kind}: set data.{FEATURE_KEYS[kind]}."
                )
        spare = () if "types" in self.options else self.method.spare_types
        choice = ReducerChoice(
            self.method, options, tuple(types), spare_types=tuple(t for t in spare if t in at_hand)
        )
        return PluginReducerChoice(**vars(choice), plugin=self.plugin) if self.plugin else choice


class LearnerEntry(Entry):
    kind = "learner"
    registry = LEARNERS

    @classmethod
    def _check(cls, method: Any, options: dict[str, Any]) -> dict[str, Any]:
        known = _settable(method) - set(method.aliases.values()) | set(method.aliases)
        _check_names(method, options, known)
        return {name: _searched(method, name, options[name]) for name in sorted(options)}

    def choice(self) -> LearnerChoice:
        space: dict[str, Dimension] = {}
        for name, values in self.options.items():
            argument = self.method.aliases.get(name, name)
            space[argument] = (
                tuple(values)
                if isinstance(values, list)
                else _range(self.method, argument, _Bounds(**values))
            )
        choice = LearnerChoice(self.method, space)
        return PluginLearnerChoice(**vars(choice), plugin=self.plugin) if self.plugin else choice


class _Bounds(Section):
    low: float
    high: float
    log: bool = False
    steps: Count | None = None


def _settable(method: Any) -> set[str]:
    return set(option_types(method)) - {"random_state", *method.supplied}


def _check_names(method: Any, options: Collection[str], known: Collection[str]) -> None:
    prototype = method.prototype if issubclass(method, Adapter) else None
    for name in options:
        if name in known:
            continue
        if prototype and name in prototype.defaults:
            raise InputError(
                f"leave out {name}. gridrun sets k, the seed and the threads, and a nested "
                "estimator is chosen in a Python file."
            )
        raise InputError(f"unknown option {name!r}.{suggest(name, known)}")
    for name in prototype.required if prototype else ():
        if name in known and name not in options:
            raise InputError(f"the option {name} has no default, so give it a value.")


def _types(given: Any) -> list[str]:
    """Feature types in the panel's order. The key of a type's file names it too."""
    names = {key: kind for kind, key in FEATURE_KEYS.items()} | {
        kind: kind for kind in FEATURE_KEYS
    }
    listed = [str(name) for name in (given if isinstance(given, list) and given else [given])]
    for name in listed:
        if name not in names:
            raise InputError(f"unknown feature type {name!r}.{suggest(name, FEATURE_KEYS)}")
    return [kind for kind in FEATURE_KEYS if kind in map(names.get, listed)]


def _plain(method: Any, name: str, value: Any) -> Any:
    """A checked option as JSON holds it."""
    argument = getattr(method, "aliases", {}).get(name, name)
    checked = check_option(method, argument, value, shown_as=name)
    return option_types(method)[argument].dump_python(checked, mode="json")


def _searched(method: Any, name: str, given: Any) -> list[Any] | dict[str, Any]:
    """A hyperparameter's values as a sorted list, or its bounds."""
    if isinstance(given, dict):
        try:
            bounds = _Bounds(**{str(key): value for key, value in given.items()})
        except ValidationError as error:
            raise InputError(first_problem(error, within=name)) from None
        for end in (bounds.low, bounds.high):
            _plain(method, name, end)
        if bounds.low >= bounds.high or (bounds.log and bounds.low <= 0):
            raise InputError(f"{name} needs low below high, and above 0 with `log: true`.")
        if bounds.steps is None:
            return bounds.model_dump(exclude={"steps"})
        if bounds.steps > MAX_STEPS:
            raise InputError(f"{name} has {bounds.steps:,} steps; the limit is {MAX_STEPS:,}.")
        given = list(_range(method, method.aliases.get(name, name), bounds).points(bounds.steps))
    values = []
    if not issubclass(method, Adapter) or method.prototype.takes_as_one(name, given):
        # A list is one value where the option takes one, as a network's widths do.
        with suppress(InputError):
            values = [_plain(method, name, given)]
    if not values:
        listed = expand_spans(given if isinstance(given, list) else [given])
        values = [_plain(method, name, value) for value in listed]
    if not values:
        raise InputError(f"{name} lists no value.")
    distinct = {repr(value): value for value in values}.values()
    return sorted(distinct, key=lambda v: (0, v) if isinstance(v, int | float) else (1, repr(v)))


def _range(method: Any, argument: str, bounds: _Bounds) -> Range:
    # The low end does not tell: an estimator may take 1.0 as a share, and 20 only as a count.
    integer = isinstance(check_option(method, argument, bounds.high), int) and bounds.low % 1 == 0
    return Range(bounds.low, bounds.high, bounds.log, integer)
