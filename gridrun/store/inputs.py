"""The run folder's copy of the inputs."""

import json
import zipfile
from dataclasses import fields

import numpy as np

from gridrun.data.panel import Panel
from gridrun.errors import InputError
from gridrun.store.files import replacing
from gridrun.store.location import Location, hold

FILE = "inputs.npz"


def save_panel(folder: Location, panel: Panel) -> None:
    labels = {field.name: getattr(panel, field.name) for field in fields(panel)}
    arrays = {name: labels.pop(name) for name in [*labels] if isinstance(labels[name], np.ndarray)}
    with replacing(folder / FILE) as file:
        np.savez(
            file,
            labels=np.frombuffer(json.dumps(labels).encode(), dtype=np.uint8),
            **arrays,
        )


def stored_panel(folder: Location) -> Panel:
    try:
        with hold(folder / FILE) as file, np.load(file) as saved:
            arrays = {name: saved[name] for name in saved}
        return Panel(**json.loads(arrays.pop("labels").tobytes()), **arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {folder / FILE} ({error}). Run the experiment file on this folder "
            "again, which restores it and keeps the results."
        ) from None
