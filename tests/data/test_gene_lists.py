import pandas as pd
import pytest


@pytest.fixture
def lists(load, tmp_path):
    def lists(text, name="mine.txt", **settings):
        (tmp_path / name).write_bytes(text.encode())
        return load(gene_lists=name, **settings).annotations["gene_lists"]

    return lists


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nNOPE\nKRAS",
        "\ufeffGene\r\nTP53 \r\n\r\nNOPE\r\nkras\r\nTP53\r\n",
        "# my best genes, so far\nTP53  # the guardian\nNOPE\nKRAS\n",
        'My BRAF genes\n\n"symbol"\n"TP53"\n"NOPE"\n"KRAS"\n',
        "TP53, NOPE, KRAS\n",
        "TP53 NOPE KRAS",
        "['TP53', 'NOPE', 'KRAS']",
        "TP53,\nNOPE,\nKRAS,\n",
        "rank;gene;score\n1;TP53;0,5\n2;NOPE;0,4\n3;KRAS;0,3\n",
        "TP53\t0.5\nNOPE\t0.4\nKRAS\t0.3\n",
        '"","x"\n"1","TP53"\n"2","NOPE"\n"3","KRAS"\n',
        "TP53 (7157)\nNOPE (1)\nKRAS (3845)\n",
    ],
)
def test_a_list_keeps_its_order_however_it_was_saved(lists, text):
    assert lists(text) == {"mine": ["TP53", "NOPE", "KRAS"]}


@pytest.mark.parametrize("header", [True, False])
def test_a_workbook_is_read_with_or_without_a_header(load, tmp_path, header):
    pd.Series(["TP53", "KRAS"], name="Hits").to_excel(
        tmp_path / "a.xlsx", header=header, index=False
    )
    assert load(gene_lists="a.xlsx").annotations["gene_lists"] == {"a": ["TP53", "KRAS"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.gmt", "up\t-\tTP53\tKRAS\ndown\t-\tKRAS\n"), ("a.csv", "up,down\nTP53,KRAS\nKRAS,\n")],
)
def test_a_file_may_hold_several_lists(lists, name, text):
    assert lists(text, name) == {"up": ["TP53", "KRAS"], "down": ["KRAS"]}


def test_a_short_list_beside_a_long_one_stays_apart(lists):
    found = lists("up,down\nTP53,KRAS\nA,\nB,\nC,\nD,\n")
    assert found == {"up": ["TP53", *"ABCD"], "down": ["KRAS"]}


def test_a_list_is_named_after_its_file(lists):
    assert list(lists("TP53\nKRAS\n", "panel.v2.txt")) == ["panel.v2"]


def test_ensembl_ids_become_symbols(lists):
    genes = "ensembl_gene_id,hgnc_symbol\nENSG01,KRAS\n"
    assert lists("ENSG01.7\nTP53\n", genes=genes) == {"mine": ["KRAS", "TP53"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene\n", "names no gene"),
        ("BRAF\nMYC\n", "no gene in common with the expression file"),
        ("TP53\n9-Sep\n", "row 2, column 'gene': '9-Sep' is a date"),
        ("TP53,KRAS\nBRAF,MYC\n", "their order is unclear"),
    ],
)
def test_a_file_that_gives_no_sure_list_is_refused(refusal, text, message):
    assert message in refusal(gene_lists=text)
