"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
import yaml
from markupsafe import Markup

from gridrun.analysis import Run
from gridrun.data.findings import count
from gridrun.errors import InputError, reason_of
from gridrun.report.baseline_figures import YARDSTICK
from gridrun.report.drug_panels import drug_panels
from gridrun.report.figures import FORMATS, SECTIONS, Figures
from gridrun.report.findings import findings
from gridrun.store.files import replacing
from gridrun.store.location import Location, locate
from gridrun.store.results import Results

FILE = "report.html"
MAX_PROBLEMS = 50
# The drug table's further columns of r, each shown if some drug has it.
FURTHER_R = {"within": "r in tissue", "external": "r, 2nd screen"}


def write_report(
    run: Run | Results | str | Location,
    out: str | Location | None = None,
    *,
    export: str | Path | None = None,
    formats: tuple[str, ...] = FORMATS,
    loss: float = 0.05,
) -> Location:
    """Write the report of a run, finished or not, and return its path.

    Parameters
    ----------
    out : path, optional
        The HTML file; by default `report.html` in the run folder.
    export : path, optional
        A folder that also gets every figure in each of `formats`, with its table as CSV.
    loss : float
        The share of cross-validation error that a smaller k may add and still count as enough.
    """
    figures = Figures(run, loss)
    path = figures.run.folder / FILE if out is None else locate(out)
    path = path / FILE if path.is_dir() else path
    try:
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            if export is not None:
                figures.export(export, formats)
            file.write(render(figures).encode())
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or path}: {reason_of(error)}. Choose another place."
        ) from None
    return path


def render(figures: Figures) -> str:
    run, page = figures.run, files(__package__) / "page"
    script, style = ((page / name).read_text("utf-8") for name in ("report.js", "report.css"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["count"] = count
    colours = {name: look.colour for name, look in figures.source.looks["reducer"].items()}
    drugs = drug_panels(figures.source)
    details = [key for key in ("targets", "pathway") if any(drug[key] for drug in drugs)]
    further = {
        key: name for key, name in FURTHER_R.items() if any(d[key] is not None for d in drugs)
    }
    return environment.from_string((page / "report.html").read_text("utf-8")).render(
        run=run,
        simulated=_simulated(run),
        findings=findings(figures.source),
        sections=[(section, [figures[r.name] for r in section.recipes]) for section in SECTIONS],
        data={
            "drugs": drugs,
            "details": details,
            "colours": colours,
            "further": further,
            "yardstick": YARDSTICK,
        },
        problems=_problems(run),
        max_problems=MAX_PROBLEMS,
        experiment=yaml.safe_dump(
            run.manifest.experiment, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        script=Markup(script),
        style=Markup(style),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _simulated(run: Run) -> bool:
    """By the names that the simulated panel gives its drugs."""
    return bool(run.drugs.drug.str.startswith("Simudrug-").any())


def _problems(run: Run) -> pd.DataFrame:
    grouped = run.failures.groupby(["kind", "message"], as_index=False)
    table = grouped.agg(trials=("trial_id", "size"), example=("trial_id", "min"))
    return table.sort_values(["kind", "trials"], ascending=[True, False])
