"""The stated rules, and the messages for what is ambiguous."""

import gzip
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridrun.data import delimited, files, headers, response
from gridrun.data.loading import check_data
from gridrun.data.spec import DataSpec

LONG = "cell_line,drug_id,ln_ic50\n"


def test_responses_join_by_id_and_the_rest_are_reported(load, tmp_path):
    lines = [f"L{number}" for number in np.random.default_rng(0).permutation(10)]
    panel = load(
        expression="gene,L6,L5,L4,L3,L2,L1,L0\nTP53,6,5,4,3,2,1,0\n",
        response=LONG + "".join(f"{line},1,{line[1]}\n" for line in lines),
    )
    assert_array_equal(panel.matrix[:, 0], range(7))
    assert_array_equal(panel.response("1"), range(7))
    assert "costs 3 lines with responses (L7, L8, L9)" in panel.notes[1]
    spec = DataSpec(expression=tmp_path / "expression.csv", response=tmp_path / "response.csv")
    assert "  costs 3 lines with responses (L7, L8, L9)" in check_data(spec)


def test_one_id_in_three_spellings_and_a_stray_text_column(load):
    panel = load(
        expression="cell_line,TP53,comment,KRAS\nA,1,fine,2\nB,3,thawed twice,4\nC,5,,6\n",
        response=LONG + 'A,1047,1\nB,1047.0,2\nC,"1047",3\n',
    )
    assert (panel.drug_ids, panel.features) == (["1047"], ["KRAS", "TP53"])
    assert "ignored 1 column of text (comment)" in panel.notes[1]


def test_odd_feature_names_survive_in_any_order(load):
    forward = load(expression='cell_line,chr1:100-200,"a,b",x[1]\nA,1,2,3\nB,4,5,7\n')
    backward = load(expression='cell_line,x[1],"a,b",chr1:100-200\nB,7,5,4\nA,3,2,1\n')
    assert forward.features == ["a,b", "chr1:100-200", "x[1]"]
    assert forward.hashes == backward.hashes


def test_drugs_with_one_name_stay_apart_and_one_with_no_line_stays(load):
    panel = load(response="cell_line,drug_id,drug_name,ln_ic50\nA,1,X,1\nA,2,X,2\nZ,3,Y,3\n")
    assert panel.drug_names == ["X", "X", "Y"]
    assert_array_equal(panel.responses, [[1], [2], [np.nan]])
    assert (
        "no usable line for 1 drug (3); kept apart the drugs that share 1 name" in panel.notes[-1]
    )


def test_repeats_are_averaged_and_infinite_responses_are_missing(load):
    panel = load(
        expression="gene,A,B\nTP53,1,2\nTP53,3,\n", response=LONG + "A,1,1\nA,1,2\nB,1,Inf\n,1,5\n"
    )
    assert_array_equal(panel.matrix, [[2], [2]])
    assert_array_equal(panel.responses, [[1.5, np.nan]])
    for remark in "(1 on A)", "infinite values in 1 row as missing (4)", "no line or drug id (5)":
        assert remark in panel.notes[0]


def test_genes_with_gaps_and_empty_lines_go_and_constant_genes_stay(load):
    panel = load(expression="gene,A,B,C,D\nFLAT,1,1,,1\nGAP,1,NA,,1\nHUGE,inf,1,,1\nOK,1,2,,\n")
    assert (panel.cell_lines, panel.features) == (["A", "B"], ["FLAT", "OK"])
    for remark in "no value (C)", "infinite values (GAP, HUGE)", "one value in all lines (FLAT)":
        assert remark in panel.notes[1]


def test_the_users_own_headers(load):
    panel = load(
        expression="probe,HUGO,A,B\n1,TP53,1,2\n",
        response="Organoid,Agent,Viability\nA,5-FU,0.5\nB,5-FU,0.25\n",
        columns={"cell_line": "organoid", "drug_name": "agent", "gene": "HUGO"},
        measure="viability",
    )
    assert (panel.features, panel.drug_ids) == (["TP53"], ["5-FU"])
    assert_array_equal(panel.responses, [[0.5, 0.25]])


def test_names_join_lines_only_when_no_id_does(load):
    response = "COSMIC_ID,CELL_LINE_NAME,DRUG_ID,LN_IC50\n1,A,1,0\n2,B,1,0\n3,C,1,0\n"
    assert load(response=response).cell_lines == ["1", "2", "3"]
    assert load(response=response, expression="gene,A,B,3\nTP53,1,2,3\n").cell_lines == ["3"]


def test_one_screen_of_two_can_be_chosen(load, refusal):
    both = "DATASET,cell_line,drug_id,ln_ic50\nGDSC1,A,1,1\nGDSC2,A,1,2\n"
    assert "mixes GDSC1, GDSC2" in refusal(response=both)
    assert "Did you mean 'GDSC2'" in refusal(response=both, dataset="gdsc 2")
    assert_array_equal(load(response=both, dataset="gdsc2").responses, [[2]])


def test_a_comma_that_could_be_either_needs_the_setting(load, refusal):
    expression = "gene\tA\tB\nTP53\t1,234\t5,678\n"
    assert "row 2, column 'A': '1,234' can be read two ways" in refusal(expression=expression)
    assert_array_equal(load(expression=expression, decimal_comma=True).matrix, [[1.234], [5.678]])
    assert_array_equal(load(expression=expression, decimal_comma=False).matrix, [[1234], [5678]])
    assert load(expression=expression + "KRAS\t1\t0,5\n").matrix[0, 1] == 1.234


def test_saved_row_numbers_are_no_gene(load):
    panel = load(expression="Unnamed: 0,cell_line,TP53\n7,A,1\n2,B,2\n")
    assert panel.features == ["TP53"]
    assert "ignored 1 column with no header" in panel.notes[1]


@pytest.mark.parametrize("label", ["Total", "Mean"])
def test_a_row_of_totals_is_no_gene(label, load):
    assert load(expression=f"gene,A,B\nTP53,1,2\n{label},1,2\n").features == ["TP53"]


def test_titles_and_comments_are_reported(load):
    panel = load(expression="Our screen\ngene,A,B\nTP53,1,2\n# redone\nKRAS,3,4\n")
    assert panel.features == ["KRAS", "TP53"]
    assert "1 row above the header (1); ignored 1 comment row (# redone)" in panel.notes[1]


def test_a_comment_may_have_as_many_cells_as_a_row(load):
    panel = load(expression="gene,A,B\nTP53,1,2\n# redone, in May, twice\n# KRAS,3,4\n")
    assert panel.features == ["TP53"]
    assert "ignored 2 comment rows" in panel.notes[1]


def test_a_quoted_line_break_is_no_open_quote(load):
    panel = load(response='line,drug,ln_ic50,note\nA,1,1,"thawed,\ntwice"\nB,1,2,\n')
    assert_array_equal(panel.responses, [[1, 2]])


def test_row_names_are_not_shifted_by_a_last_column_that_starts_empty(load):
    rows = "".join(f"D{drug},1,2,\n" for drug in range(40))
    panel = load(
        expression="gene,900001,900002,900003\nTP53,1,2,3\n",
        response="900001,900002,900003\n" + rows + "X,1,2,3\n",
    )
    assert_array_equal(panel.response("X"), [1, 2, 3])


def test_names_that_differ_in_case_are_pointed_out(load):
    panel = load(
        response="line,drug,ln_ic50\nA,Taxol,1\nB,taxol,2\n", mutations="line,gene\nA,MYC\nB,myc\n"
    )
    assert "differ only in case (MYC_mut, myc_mut)" in panel.notes[2]
    assert "drugs that share 1 name" in panel.notes[-1]


@pytest.fixture
def wide(monkeypatch):
    """The rows of a matrix that pyarrow types itself, in several blocks and on threads."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 0)
    values = np.random.default_rng(0).normal(size=(200, delimited.MATRIX_COLUMNS + 50))
    values[:195, 50] = 3  # Whole numbers throughout the first block.
    header = ["note", *(f"G{gene:03}" for gene in range(values.shape[1])), "cell_line"]
    rows = [["x", *(f"{v:.17g}" for v in row), f"{at:03}"] for at, row in enumerate(values)]
    return values, [header, *rows]


def test_a_wide_matrix_keeps_every_bit_and_the_spelling_of_ids(wide, load):
    values, rows = wide
    rows[-1][101] = "n/a"
    panel = load(
        expression="\n".join(map(",".join, rows)),
        response=LONG + "".join(f"{line:03},1,0\n" for line in range(200)),
    )
    assert_array_equal(panel.matrix, np.delete(values, 100, axis=1))


@pytest.mark.parametrize(
    ("cell", "message"),
    [("low", "row 201, column 'G100': 'low' is not"), ("1,2", "row starting 'x,")],
)
def test_a_fault_late_in_a_wide_matrix_is_placed(cell, message, wide, refusal):
    _, rows = wide
    rows[-1][101] = cell
    assert message in refusal(expression="\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"response": "Title\n\n" + LONG + "A,1,1\n\nB,1,>10\n"}, "row 6, column 'ln_ic50': '>10'"),
        ({"expression": "gene,A\nTP53,1\nKRAS,low\nMYC,2\n"}, "row 3, column 'A': 'low' is not"),
        ({"expression": "gene;A\nTP53;1,5\nKRAS;1.234\n"}, "'1.234' is among decimal commas"),
        ({"expression": "gene,A\nTP53,1\n9-Sep,2\n"}, "row 3, column 'gene': '9-Sep' is a date"),
        ({"expression": "gene,A\nTP53,1\nMYC,1\n43717,2\n"}, "'43717' is a date"),
        ({"expression": "cell_line,TP53,2019-03-01\nA,1,2\n"}, "column 3: '2019-03-01' is a date"),
        ({"expression": "gene,X,Y\nTP53,1,2\n"}, "no cell line in common"),
        ({"expression": "gene,A,B\nTP53,1,2\nMYC,1,2\nKRAS,3\n"}, "row 4: 2 cells under 3 headers"),
        ({"expression": "gene,A,B\nTP53,1,\nMYC,1,\nKRAS,3,1\n"}, "above all in B (2)"),
        ({"expression": ",A,B\nA,1,2\nB,3,4\n"}, "both its header and its first column"),
        ({"expression": "gene,A,B\n"}, "has no rows of data"),
        ({"expression": "\n"}, "has no rows of data"),
        ({"measure": "auc"}, "no column 'AUC'; its columns are cell_line, drug_id, ln_ic50"),
        ({"response": "cell_line,agent,ln_ic50\nA,x,1\n"}, "data.columns.drug_id"),
        ({"response": "cell_line,agent,effect\nA,x,1\nA,y,2\n"}, "2 rows for 'A'"),
        ({"response": "line,drug_id,drug,ln_ic50\nA,1,X,1\nB,1,Y,2\n"}, "row 3: drug 1 is 'Y'"),
        ({"response": "line,drug,ln_ic50,LN IC50\nA,X,1,2\n"}, "2 different columns named"),
        ({"tissues": "respons.csv"}, "respons.csv. Did you mean 'response.csv'?"),
        ({"columns": {"drug_id": "drugg_id"}}, "no file has a column 'drugg_id'. Did you mean"),
        ({"tissues": "."}, "is a folder, but should be an input file"),
        ({"tissues": "x" * 300}, "data.tissues: "),
        (
            {"response": 'line,drug,ln_ic50,note\nA,1,1,"odd\nB,1,2,x\n'},
            "row 2, column 'note': a q",
        ),
        ({"response": 'line,drug,ln_ic50,note\nA,1,1,"\nB,1,2,"\nC,1,3,x\n'}, "quote is left open"),
        ({"response": "line,X,Y\nA,>10,2\nB,>10,3\nC,1,1\n"}, "row 2, column 'X': '>10'"),
        ({"response": "line,drug,ln_ic50,Dataset Version\nA,1,1,GDSC1\nA,1,2,GDSC2\n"}, "mixes"),
        ({"expression": "line,gene,tpm\nA,TP53,1\nA,KRAS,2\n"}, "a row for each line and gene"),
        ({"copy_number": "line,gene,copies\nA,TP53,1\n"}, "Give copy_number as a matrix"),
        ({"expression": "gene;A;B\nTP53;1.234;2,5\nKRAS;987;3,5\n"}, "'1.234' is among decimal"),
        ({"expression": "gene,A,B\nTP53,1.5,2,3\nKRAS,6.5,5,4\n"}, "not names of genes"),
        ({"pathways": "reactome@99"}, "data.pathways: 'reactome@99' is not a named release. Did"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(given, message, refusal):
    assert message in refusal(**given)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "gene,A\nTP53,1\n".encode("utf-16"), "is not UTF-8"),
        ("a.csv", b"gene,A\n" + b"TP53,1\n" * 50 + b"caf\xe9,1\n", "is not UTF-8"),
        ("a.csv", b"", "is empty"),
        ("a.csv.gz", gzip.compress(b"gene,A\nTP53,1\n")[:-9], "is damaged"),
        ("a.zip", b"gene,A\n", "is damaged"),
        ("a.xlsx", b"gene,A\n", "not a readable workbook"),
        ("a.parquet", b"gene,A\n", "not a readable parquet"),
    ],
    ids=["utf-16", "latin-1", "empty", "gz", "zip", "xlsx", "parquet"],
)
def test_a_damaged_file_is_named(name, content, message, refusal, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert f"{name} " in refusal(expression=name)
    assert message in refusal(expression=name)


def test_a_zip_of_several_tables_is_refused(refusal, tmp_path):
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "gene,A\nTP53,1\n")
        archive.writestr("b.csv", "gene,A\nTP53,2\n")
    assert "2 data files (a.csv, b.csv)" in refusal(expression="two.zip")


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(files, "MAX_BYTES", 1000), (headers, "MAX_COLUMNS", 2), (response, "MAX_CELLS", 2)],
)
def test_an_input_above_a_limit_is_refused(module, limit, value, refusal, monkeypatch, tmp_path):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"gene,A\n" + b"TP53,1\n" * 1000))
    monkeypatch.setattr(module, limit, value)
    assert "the limit" in refusal(expression="big.csv.gz")


def test_a_split_file_sets_the_lines_and_their_folds(load):
    panel = load(
        expression="gene,A,B,C,D\nTP53,1,2,3,4\n",
        response=LONG + "A,1,1\nB,1,1\nC,1,1\nD,1,1\n",
        split="cell_line,fold\nD,1.0\nB,Test\nA,2\nA,2\nZ,1\n",
    )
    assert (panel.cell_lines, panel.annotations["split"]) == (["A", "B", "D"], [2, 0, 1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,test\nB,1\nC,2\nB,2\n", "row 5: cell line B is in two folds"),
        ("A,test\nB,1\nC,train\n", "row 4, column 'fold': 'train' is no fold"),
        ("A,test\nB,1\nC,1\n", "no usable line in fold 2"),
        ("A,test\nB,1\nC,3\n", "no usable line in fold 2"),
        ("Z,test\nB,1\nC,2\n", "no usable line in fold test"),
    ],
)
def test_a_wrong_split_is_refused(rows, message, refusal):
    assert message in refusal(split="cell_line,fold\n" + rows)
