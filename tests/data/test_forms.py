"""However a screen is saved, the same panel comes back."""

import bz2
import csv
import gzip
import lzma
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gridrun.data.loading import load_panel
from gridrun.data.simulated import simulate
from gridrun.data.spec import DataSpec

COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
TEXT_FORMS = {
    "csv": {},
    "tsv": {"sep": "\t"},
    "quoted": {"quoting": csv.QUOTE_ALL},
    "semicolons": {"sep": ";", "decimal": ","},
    "write.table": {"sep": " ", "quoting": csv.QUOTE_NONNUMERIC},
}
FORMS = st.fixed_dictionaries(
    {
        "format": st.sampled_from([*TEXT_FORMS, "xlsx", "parquet"]),
        "packing": st.sampled_from([*COMPRESSORS, ".zip"]),
        "header": st.sampled_from([str, str.lower, lambda name: name.replace("_", " ").title()]),
        "line_id": st.sampled_from([str, int, float]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "missing": st.sampled_from(["", "NA", "#N/A"]),
        "order": st.integers(0, 9),
        **dict.fromkeys(("bom", "title", "gaps"), st.booleans()),
    }
)


def save(table, stem, form):
    """Write a table whose index is its first column."""
    table = table.sample(frac=1, random_state=form["order"])
    table = table.sample(frac=1, random_state=form["order"], axis=1).rename(columns=str)
    kind = form["format"]
    path = stem.with_suffix(f".{kind}" if kind in ("xlsx", "parquet") else ".txt")
    if kind == "parquet":
        table.to_parquet(path)
    elif kind == "xlsx":
        with pd.ExcelWriter(path) as book:
            table.to_excel(book, startrow=2 * form["title"], na_rep=form["missing"])
            if form["title"]:
                book.sheets["Sheet1"]["A1"] = "Our screen"
    else:
        label = False if kind == "write.table" else None
        text = table.to_csv(na_rep=form["missing"], index_label=label, **TEXT_FORMS[kind])
        lines = text.splitlines()
        lines[3:3] = [""] * form["gaps"]
        lines = ["Screen of March, second export", ""] * form["title"] + lines + [""] * form["gaps"]
        path.write_bytes(form["newline"].join(lines).encode("utf-8" + "-sig" * form["bom"]))
    packed = path.with_name(path.name + form["packing"])
    if form["packing"] == ".zip":
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(path, path.name)
            archive.writestr("README.txt", "About this file")
    else:
        packed.write_bytes(COMPRESSORS[form["packing"]](path.read_bytes()))
    return packed


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 3),
    genes_in_rows=st.booleans(),
    layout=st.sampled_from(["long", "lines in rows", "drugs in rows"]),
    first=FORMS,
    second=FORMS,
)
def test_every_form_gives_the_same_panel(seed, genes_in_rows, layout, first, second):
    screen = simulate(8, 6, 3, seed)
    expression = screen.expression.rename(index=first["line_id"])
    expression = expression.rename_axis(first["header"]("COSMIC_ID"))
    if genes_in_rows:
        expression = expression.T.rename_axis(first["header"]("GENE_SYMBOLS"))
    line, drug, value = map(second["header"], ("COSMIC_ID", "DRUG_ID", "LN_IC50"))
    wide = screen.ln_ic50.rename(index=second["line_id"]).rename_axis(index=line, columns=drug)
    long = wide.stack().rename(value).reset_index()
    if second["format"] != "write.table":
        long = long.set_index(line)
    response = {"long": long, "lines in rows": wide, "drugs in rows": wide.T}[layout]

    with tempfile.TemporaryDirectory() as folder:
        panel = load_panel(
            DataSpec(
                expression=save(expression, Path(folder, "expression"), first),
                response=save(response, Path(folder, "response"), second),
            )
        )

    assert panel.cell_lines == screen.expression.index.tolist()
    assert panel.features == screen.expression.columns.tolist()
    assert panel.drug_ids == ["1", "2", "3"]
    assert_array_equal(panel.matrix, screen.expression)
    assert_array_equal(panel.responses.T, screen.ln_ic50)
