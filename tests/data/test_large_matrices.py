"""A large matrix is parsed in pieces, and must come out as it does when parsed whole."""

import bz2
import gzip
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gridrun.data import delimited, files

N_GENES, N_LINES = 1200, delimited.MATRIX_COLUMNS + 10
RESPONSE = "cell_line,drug_id,ln_ic50\n" + "".join(f"L{n:03},1,0\n" for n in range(N_LINES))
VALUES = np.random.default_rng(0).normal(size=(N_GENES, N_LINES))
ROWS = [
    ["gene", *(f"L{line:03}" for line in range(N_LINES))],
    *([f"G{gene:04}", *map(repr, row)] for gene, row in enumerate(VALUES.tolist())),
]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 200_000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 0)


def text(ending="\n", late_cell=None):
    rows = [list(row) for row in ROWS]
    if late_cell is not None:
        rows[-2][100] = late_cell
    return ending.join(map(",".join, rows))


def write(path, content):
    content = content.encode()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("matrix.csv", content)
    elif path.suffix == ".gz":  # In two members, as bgzip writes.
        path.write_bytes(gzip.compress(content[:999], 1) + gzip.compress(content[999:], 1))
    else:
        path.write_bytes(bz2.compress(content, 1) if path.suffix == ".bz2" else content)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.bz2", "a.zip"])
@pytest.mark.parametrize("last", ["", "\n"])
def test_pieces_end_with_lines_and_add_up_to_the_content(name, last, tmp_path):
    content = "\n".join("x" * length for length in range(40)) + last
    path = write(tmp_path / name, content)
    pieces = [piece.to_pybytes() for piece in files.read_pieces(path, "", 3, 25)]
    assert b"".join(pieces) == content[3:].encode()
    assert all(piece.endswith(b"\n") and 25 < len(piece) <= 65 for piece in pieces[:-1])


@pytest.mark.parametrize(("name", "ending"), [("a.csv", "\r\n"), ("a.gz", "\n"), ("a.zip", "\n")])
def test_pieces_keep_every_bit(name, ending, load, tmp_path, monkeypatch):
    path = write(tmp_path / name, text(ending))
    monkeypatch.setattr(
        delimited, "_whole", lambda path, member, head: head
    )  # Only pieces reach the end.
    pool = pa.default_memory_pool().backend_name
    assert_array_equal(load(expression=path, response=RESPONSE).matrix, VALUES.T)
    assert pa.default_memory_pool().backend_name == pool


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "inf", " 7", '"1.5"', None])
def test_an_odd_cell_in_the_last_piece_is_read_as_in_a_small_file(cell, load, monkeypatch):
    content = text(late_cell=cell) + ("\n\n# a comment\n" if cell is None else "")
    in_pieces = load(expression=content, response=RESPONSE)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1 << 30)
    whole = load(expression=content, response=RESPONSE)
    assert (in_pieces.hashes, in_pieces.notes) == (whole.hashes, whole.notes)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("high", f"row {N_GENES}, column 'L099': 'high' is not a number"),
        ("1,2", f"{N_LINES + 2} cells under {N_LINES + 1} headers"),
    ],
)
def test_a_mistake_in_the_last_piece_is_placed(cell, message, refusal):
    assert message in refusal(expression=text(late_cell=cell), response=RESPONSE)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
@pytest.mark.parametrize("damage", [b"", b"\xff" * 500], ids=["cut", "overwritten"])
def test_damage_in_the_last_piece_is_named(name, damage, refusal, tmp_path):
    path = write(tmp_path / name, text())
    packed = path.read_bytes()
    path.write_bytes(packed[:-2000] + (damage and damage + packed[-1500:]))
    assert f"{name} is damaged" in refusal(expression=path, response=RESPONSE)


def test_the_size_limit_holds_while_unpacking(refusal, tmp_path, monkeypatch):
    path = write(tmp_path / "a.csv.gz", text())
    monkeypatch.setattr(files, "MAX_BYTES", path.stat().st_size + 1)
    assert "the limit for an input" in refusal(expression=path, response=RESPONSE)


def test_rows_as_long_as_depmaps_are_read_with_spaces_in_the_header(load, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1 << 24)
    values = np.random.default_rng(0).normal(size=(3, 8000))
    rows = [["", *(f"G{gene:04} ({gene})" for gene in range(8000))]]
    rows += [[line, *map(repr, row)] for line, row in zip("ABC", values.tolist(), strict=True)]
    assert_array_equal(load(expression="\n".join(map(",".join, rows))).matrix, values)
