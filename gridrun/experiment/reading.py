"""From a file or plain data to a checked experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridrun.document import parse_as, read_as
from gridrun.experiment.schema import Experiment


def read_experiment(path: str | Path, overrides: Sequence[str] = ()) -> Experiment:
    """Read an experiment file. Each override is `KEY=VALUE`, with a dotted key and a YAML value."""
    return read_as(Experiment, path, overrides)


def parse_experiment(
    content: Any, overrides: Sequence[str] = (), folder: Path = Path(), source: str = "experiment"
) -> Experiment:
    """Check an experiment given as plain data, whose paths are relative to `folder`."""
    return parse_as(Experiment, content, overrides, folder, source)
