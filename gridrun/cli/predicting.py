"""`gridrun predict`."""

import io
import math
import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gridrun
from gridrun.cli.output import Format, say, show
from gridrun.cli.reading import RunFolder
from gridrun.data.findings import count
from gridrun.errors import InputError, name_some, no_such_path, reason_of

if TYPE_CHECKING:
    import pandas as pd

    from gridrun.store.location import Location
    from gridrun.store.results import Results

NOT_CSV = (".xlsx", ".xls", ".parquet", ".tsv", ".gz", ".zip")
OtherFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="The samples' file, for settings that use it.")
]


def predict(
    folder: RunFolder,
    expression: Annotated[
        str, typer.Argument(metavar="EXPRESSION", help="The new samples' expression file.")
    ],
    out: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="Where to write; by default stdout.")
    ] = None,
    drug: Annotated[
        list[str] | None,
        typer.Option(metavar="ID_OR_NAME", help="Only this drug. May be repeated."),
    ] = None,
    level: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of samples that intervals cover.")
    ] = 0.9,
    mutations: OtherFile = None,
    copy_number: OtherFile = None,
    tissues: OtherFile = None,
    harmonise: Annotated[
        str | None,
        typer.Option(
            metavar="sample|cohort|off",
            help="For expression on another scale: map each sample to the training lines' "
            "quantiles, also match each gene over all samples, or use it as it is.",
        ),
    ] = None,
    if_missing: Annotated[
        str,
        typer.Option(
            metavar="refuse|skip|fill",
            help="Where too much of a model's input is missing: stop, leave the prediction "
            "empty, or predict all the same.",
        ),
    ] = "refuse",
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="How to read the files, such as data.genes=ids.csv."
        ),
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(metavar="N", help="Drugs at once. [default: all CPUs]")
    ] = None,
) -> None:
    """Predict new samples. Each drug's best setting is refitted on all of the run's lines."""
    from gridrun import prediction

    results = gridrun.load(folder)
    files = {"mutations": mutations, "copy_number": copy_number, "tissues": tissues}
    inputs = [expression, *files.values(), *(o.partition("=")[2].strip() for o in overrides or ())]
    target = None if out is None else _destination(out, results, inputs)
    options: dict[str, Any] = {"harmonise": harmonise, "if_missing": if_missing, **files}
    if sys.stderr.isatty():
        say("Refitting each drug's best setting on every fold, and then on all lines.")
    # What a plug-in prints must not end up in the CSV.
    with redirect_stdout(sys.stderr):
        frame = prediction.predict(
            results,
            expression,
            drugs=drug or (),
            level=level,
            overrides=overrides or (),
            cpus=cpus,
            **options,
        )
    say(_summary(frame, results.manifest.settings["data.measure"], level))
    if target is None:
        _show(frame)
    else:
        _write(frame, target)
        say(f"Wrote {out}.")


def _destination(out: str, results: "Results", inputs: Iterable[str | None]) -> "Location":
    """Refuse, before any work, a place that cannot be written or that holds an input."""
    from gridrun.store.location import locate

    target = locate(out)
    if Path(out).suffix.lower() in NOT_CSV:
        raise InputError(f"--out {out}: predictions are written as CSV. End the name in .csv.")
    if isinstance(target, Path):
        # Through a link, which would otherwise be replaced.
        target = Path(os.path.realpath(target))
        if target.exists() and not target.is_file():
            raise InputError(f"--out: {no_such_path('place for a CSV file', Path(out))}")
        if not target.parent.is_dir():
            raise InputError(f"--out: {no_such_path('folder', target.parent)}")
        experiment = results.manifest.experiment
        for path in _texts([list(inputs), experiment["data"], experiment["split"]]):
            with suppress(OSError):
                if target.samefile(Path(path).expanduser()):
                    raise InputError(f"--out {out} is one of the input files. Choose another name.")
    folder = results.folder.resolve() if isinstance(results.folder, Path) else results.folder
    within = str(target).startswith(f"{folder}/")
    if within and (target != folder / target.name or not target.match("*.csv")):
        raise InputError(
            f"--out {out} is among the run's own files. Write it elsewhere, or as "
            f"{results.folder / 'predicted.csv'}."
        )
    return target


def _texts(node: Any) -> list[str]:
    if isinstance(node, dict | list):
        items = node.values() if isinstance(node, dict) else node
        return [text for item in items for text in _texts(item)]
    return [node] if isinstance(node, str) else []


def _summary(frame: "pd.DataFrame", measure: str, level: float) -> str:
    settings = frame.attrs["settings"].values()
    used = Counter(f"{s['reducer']}/{s['k'] or 'all'}/{s['learner']}" for s in settings)
    ways = (f"{name} for {count(n, 'drug')}" for name, n in used.most_common())
    return (
        f"Predicted {measure} for {count(frame.cell_line.nunique(), 'sample')}, with "
        f"{level * 100:g}% intervals. Used {name_some(ways)}."
    )


def _show(frame: "pd.DataFrame") -> None:
    rows = [
        [None if isinstance(value, float) and math.isnan(value) else value for value in row]
        for row in frame.itertuples(index=False)
    ]
    show(list(frame.columns), rows, Format.csv)


def _write(frame: "pd.DataFrame", target: "Location") -> None:
    from gridrun.store.files import replacing

    with redirect_stdout(io.StringIO()) as text:
        _show(frame)
    try:
        with replacing(target) as file:
            file.write(text.getvalue().encode())
    except OSError as error:
        raise InputError(f"Cannot write {target}: {reason_of(error)}.") from None
