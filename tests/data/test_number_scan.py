import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridrun.data import formats, number_scan


def scan(text, n_labels, n_numbers):
    body = np.frombuffer(text.encode(), np.uint8)
    return number_scan.scan(body, "\t", n_labels, n_numbers)


@pytest.mark.parametrize(("newline", "ending"), [("\n", ""), ("\n", "\n\n"), ("\r\n", "\r\n")])
def test_numbers_have_the_bits_that_python_reads(newline, ending):
    rng = np.random.default_rng(0)

    def cell():
        whole = rng.integers(0, 8)
        return f"{rng.uniform(-1, 1) * 10.0**whole:.{rng.integers(0, 16 - whole)}f}"

    cells = [[cell() for _ in range(40)] for _ in range(60)]
    rows = ["\t".join([f"G{at}", '"a\tb"', *row]) for at, row in enumerate(cells)]
    labels, values = scan(newline.join(rows) + ending, 2, 40)
    assert labels.decode().splitlines() == [f'G{at}\t"a\tb"' for at in range(60)]
    assert values.T.tobytes() == np.array([list(map(float, row)) for row in cells]).tobytes()


def test_empty_cells_and_na_are_missing():
    assert_array_equal(scan("G\t\tNA\t1.\t", 1, 4)[1][:, 0], [np.nan, np.nan, 1, np.nan])


@pytest.mark.parametrize(
    "row",
    [
        *(
            f"H\t1\t{cell}"
            for cell in ("1e-5", "1,5", "-", "1.2.3", "NAN", "é", "123456789", "2\t3")
        ),
        *(f"H\t1\t{cell}" for cell in ("0.12345678901234567", "1." + "0" * 99)),
        "H\t1",
        '"H\t1\t2',
        "\nH\t1\t2",
    ],
)
def test_anything_else_is_left_to_the_general_reader(row):
    assert scan(f"GENE\t1.5\t2.5\n{row}\n", 1, 2) is None


@pytest.mark.parametrize(
    "expression",
    [
        "GENE_SYMBOLS\tGENE_title\tA\tB\tA\nTP53\t\t1.5\t2\t3\n\tx, y\t1\t1\t1\nMYC\tz\t4\t-5\t6\n",
        "cell_line,TP53,MYC,GAP\nB,1.5,2,NA\nA,3,4,1\n",
        "gene,A,B,\nTP53,1,2,\nMYC,3,4,\n",
    ],
)
def test_both_readers_give_one_panel(expression, load, monkeypatch):
    expected, scanned = load(expression=expression), []
    original = number_scan.scan
    monkeypatch.setattr(number_scan, "scan", lambda *a: scanned.append(original(*a)) or scanned[-1])
    monkeypatch.setattr(formats, "SCAN_BYTES", 0)
    monkeypatch.setattr(formats, "SCAN_COLUMNS", 4)
    panel = load(expression=expression)
    assert scanned[0] is not None
    assert panel.hashes == expected.hashes
