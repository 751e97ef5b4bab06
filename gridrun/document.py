"""An experiment file as plain data: its YAML, and the overrides that edit it."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from gridrun.errors import InputError, no_such_path, suggest, user_path
from gridrun.options import first_problem

Model = TypeVar("Model", bound=BaseModel)

SURPRISING = re.compile(r"(?i)[-+]?(\d+(:[\d.]+)+|0\d+)|yes|no|on|off|\d+-\d+-\d+")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last.

    It also leaves as text what YAML 1.1 would turn into a surprise: 1:25 is not 85, 010 is not 8,
    and a drug called NO is not false.
    """

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and SURPRISING.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Unlisted(InputError):
    """An override names a reducer or learner that is none of a block's `labels`."""

    def __init__(self, label: str, key: str, labels: list[str]) -> None:
        super().__init__(f"--set: {label!r} is not among a block's {key}.{suggest(label, labels)}")
        self.labels = labels


def read_as(model: type[Model], path: str | Path, overrides: Sequence[str]) -> Model:
    path = user_path(path)
    if not path.is_file():
        raise no_such_path("experiment file", path)
    try:
        content = _parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_as(model, content, overrides, path.parent, str(path))


def parse_as(
    model: type[Model], content: Any, overrides: Sequence[str], folder: Path, source: str
) -> Model:
    """Paths are relative to `folder`, and an error starts with `source`."""
    if not isinstance(content, Mapping):
        raise InputError(f"{source}: an experiment needs the keys `data` and `grid`.")
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {override!r} is not KEY=VALUE, such as split.seed=1.")
        content = _replaced(content, key.strip().split("."), _parse_yaml(text, f"--set {key}"))
    try:
        return model.model_validate(dict(content), context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"{source}: {first_problem(error)}") from None


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None


def _replaced(node: Any, keys: list[str], value: Any, name: str = "") -> Any:
    """A copy of `node`, which stands under `name`, with `value` at `keys`."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    items = node if isinstance(node, list) else [node]
    # A lone value counts as a list of one, but a mapping's keys may be numbers, as drugs' ids are.
    keyed = name != "grid" and key != "0" and isinstance(node, Mapping | None)
    if key.isdecimal() and not keyed:
        if int(key) >= len(items):
            raise InputError(f"--set names item {key} of {name}, whose last is {len(items) - 1}.")
        return [_replaced(n, rest, value) if i == int(key) else n for i, n in enumerate(items)]
    if name in ("reducers", "learners"):
        return _replaced_in_entry(items, keys, value, name)
    if isinstance(node, list) and name == "grid":
        return _replaced_in_blocks(node, keys, value)
    mapping = node if isinstance(node, Mapping) else {}
    return {**mapping, key: _replaced(mapping.get(key), rest, value, key)}


def _replaced_in_blocks(blocks: list[Any], keys: list[str], value: Any) -> list[Any]:
    """A method's option is set in the blocks that list the method, of which there must be one."""
    edited, misses = [], []
    for block in blocks:
        try:
            edited.append(_replaced(block, keys, value))
        except _Unlisted as error:
            edited.append(block)
            misses.append(error.labels)
    if blocks and len(misses) == len(blocks):
        raise _Unlisted(keys[1], keys[0], [label for labels in misses for label in labels])
    return edited


def _replaced_in_entry(items: list[Any], keys: list[str], value: Any, name: str) -> list[Any]:
    """The first `keys` spell a label, which may hold dots, as a plug-in's path does."""
    entries = [item if isinstance(item, Mapping) else {str(item): None} for item in items]
    written = {str(own).rpartition(":")[2]: own for entry in entries for own in entry}
    for n_keys in range(len(keys), 0, -1):
        if (own := written.get(".".join(keys[:n_keys]))) is not None:
            return [
                {**entry, own: _replaced(entry[own], keys[n_keys:], value)}
                if own in entry
                else entry
                for entry in entries
            ]
    raise _Unlisted(keys[0], name, list(written))
