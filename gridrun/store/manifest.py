"""The manifest: what a run folder holds, and what any later trial in it must agree with."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

from gridrun.errors import InputError, no_such_path, reason_of
from gridrun.store.files import replacing
from gridrun.store.location import Location, S3Path

FORMAT = 1
FILE = "manifest.json"
PACKAGES = (
    "gridrun", "lightgbm", "numba", "numpy", "optuna", "pandas", "pyarrow", "ray",
    "scikit-learn", "scipy", "torch",
)  # fmt: skip


@dataclass(frozen=True)
class Manifest:
    """The content of manifest.json.

    Attributes
    ----------
    experiment : dict
        The experiment that ran last, with every default filled in. `resume` runs this one.
    settings, hashes : dict
        Every fixed setting and label, and the hash of every input, that the folder has used.
    inputs_used : list of str
        The inputs that have shaped a result, and so may not change.
    notes : list of str
        What the readers said of the inputs.
    packages, earlier_packages
        The versions that ran last, and any others that have added trials.
    """

    experiment: dict[str, Any]
    settings: dict[str, Any]
    hashes: dict[str, str]
    inputs_used: list[str]
    notes: list[str]
    packages: dict[str, str] = field(default_factory=lambda: {p: version(p) for p in PACKAGES})
    earlier_packages: list[dict[str, str]] = field(default_factory=list)
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    format: int = FORMAT

    @classmethod
    def read(cls, folder: Location) -> Self:
        if not isinstance(folder, S3Path) and not folder.is_dir():
            raise no_such_path("run folder", folder)
        try:
            content = json.loads((folder / FILE).read_bytes())
            if content["format"] <= FORMAT:
                return cls(**content)
        except FileNotFoundError:
            raise InputError(
                f"{folder} is not a run folder: it has no {FILE}. Start one with `gridrun run`."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {folder / FILE}: {reason_of(error)}.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read {folder / FILE} ({error}). Restore it; pandas.read_parquet still "
                "reads the tables."
            ) from None
        raise InputError(
            f"{folder} has format {content['format']}, but this gridrun reads up to {FORMAT}. "
            "Upgrade gridrun."
        )

    def write(self, folder: Location) -> None:
        with replacing(folder / FILE) as file:
            file.write(json.dumps(asdict(self), indent=1).encode() + b"\n")

    def following(self, earlier: "Manifest", folder: Location) -> Self:
        """This manifest as the next of a folder's. Raises `InputError` if results would mix."""
        differences = [
            f"{name} was {json.dumps(old)} and is now {json.dumps(self.settings[name])}"
            for name, old in _changed(earlier.settings, self.settings).items()
        ]
        used = {name: earlier.hashes[name] for name in earlier.inputs_used}
        if changed := list(_changed(used, self.hashes)):
            differences.append(f"the data differs in {', '.join(changed)}")
        if differences:
            raise InputError(
                f"Cannot add to {folder}: {'; '.join(differences)}. "
                "Change it back, or choose a new --out."
            )
        return replace(
            self,
            settings=earlier.settings | self.settings,
            hashes=earlier.hashes | self.hashes,
            inputs_used=sorted({*earlier.inputs_used, *self.inputs_used}),
            earlier_packages=earlier.earlier_packages
            + ([earlier.packages] if earlier.packages != self.packages else []),
            created=earlier.created,
        )


def _changed(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in earlier.items() if later.get(name, value) != value}
