"""From the `data` section to a panel."""

from contextlib import suppress
from pathlib import Path

from gridrun.data import cache
from gridrun.data.assembly import assemble
from gridrun.data.panel import Panel
from gridrun.data.releases import fetch, find_release
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError, no_such_path

_FILE_KEYS = (
    *("response", "expression", "mutations", "copy_number", "tissues", "models", "genes"),
    *("compounds", "thresholds", "segments", "pathways", "signatures", "drivers"),
    *("gene_lists", "external_response"),
)


def load_panel(spec: DataSpec, split_file: Path | None = None) -> Panel:
    """Read the inputs, fetching named releases, and align them on the lines that all have.

    Raises
    ------
    InputError
        With one line that names the file, the place and the way out.
    """
    paths = _paths(spec, split_file)
    files = [path for own in paths.values() for path in own]
    settings = spec.model_dump_json()
    entry = cache.entry_for(settings, files)
    if entry and (panel := cache.load(entry)):
        return panel
    panel, _ = assemble(spec, paths)
    if entry and entry == cache.entry_for(settings, files):  # No file changed while being read.
        cache.save(entry, panel)
    return panel


def check_data(spec: DataSpec, split_file: Path | None = None) -> list[str]:
    """The long form of `Panel.notes`: a heading for each file, and a line for each finding."""
    return assemble(spec, _paths(spec, split_file))[1]


def _paths(spec: DataSpec, split_file: Path | None) -> dict[str, list[Path]]:
    given = {key: getattr(spec, key) for key in _FILE_KEYS if getattr(spec, key)}
    sources = {key: value if isinstance(value, list) else [value] for key, value in given.items()}
    for key, own in sources.items():  # Find every slip before the first download.
        for source in own:
            if isinstance(source, Path):
                _existing(f"data.{key}", source)
            else:
                find_release(source, f"data.{key}: ")
    split = {"split": [_existing("split.file", split_file)]} if split_file else {}
    paths = {
        key: [source if isinstance(source, Path) else fetch(source) for source in own]
        for key, own in sources.items()
    }
    return paths | split


def _existing(key: str, path: Path) -> Path:
    with suppress(OSError):
        if path.is_file():
            return path
    raise InputError(f"{key}: {no_such_path('input file', path)}")
