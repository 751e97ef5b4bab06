import zipfile

import pytest
from numpy.testing import assert_array_equal

FEATURES = (
    'cell_line,TISSUE_FACTOR,MSI_FACTOR,TP53_mut,BRAF_mut,"gain_cnaPANCAN28_(CUL2,EPC1)"\n'
    "B,skin,0,0,1,1\nA,lung,1,1,0,0\n"
)
GENES = "gene,A,B\nG1,1,2\nG2,1,3\nG3,1,4\nG4,1,5\n"


def test_one_table_gives_three_types_and_says_what_they_cost(load):
    panel = load(mutations=FEATURES, copy_number=FEATURES, tissues=FEATURES)
    assert dict(zip(panel.features[2:], panel.feature_types[2:], strict=True)) == {
        "BRAF_mut": "mutation",
        "TP53_mut": "mutation",
        "gain_cnaPANCAN28_(CUL2,EPC1)": "copy_number",
        "tissue_lung": "tissue",
        "tissue_skin": "tissue",
    }
    assert_array_equal(panel.matrix[:, 2:], [[0, 1, 0, 1, 0], [1, 0, 1, 0, 1]])
    assert panel.line_details["tissue"] == ["lung", "skin"]
    assert panel.notes[2].endswith("costs 1 line with responses (C).")
    assert panel.notes[3].endswith("costs no line.")


@pytest.mark.parametrize(
    "mutations",
    [
        "cell_line,TP53,BRAF\nA,TRUE,FALSE\nB,TRUE,TRUE\n",
        "gene,B,A\nBRAF,1,0\nTP53,1,1\n",
        "cell_line,gene,change\nB,BRAF,V600E\nB,TP53,a\nB,TP53,b\nA,TP53,c\n",
        "cell_line,gene,IS Mutated\nA,BRAF,0\nA,TP53,1\nB,BRAF,1\nB,TP53,1\nB,TP53,0\n",
    ],
)
def test_mutations_by_gene_as_a_matrix_or_a_list(mutations, load):
    panel = load(mutations=mutations)
    assert panel.features[2:] == ["BRAF_mut", "TP53_mut"]
    assert_array_equal(panel.matrix[:, 2:], [[0, 1], [1, 1]])


def test_a_table_of_factors_alone_is_no_table_of_mutations(refusal):
    assert "only columns of factors" in refusal(mutations="TISSUE_FACTOR,MSI_FACTOR\nskin,0\n")


def test_segments_come_from_a_list_or_from_the_headers_of_calls(load):
    listed = load(segments='segment,GenesInSegment\ncnaPANCAN28,"EPC1,CUL2,ZEB1"\n')
    assert listed.annotations["segments"] == {"cnaPANCAN28": ["CUL2", "EPC1", "ZEB1"]}
    header = '"gain_cnaPANCAN28_(EPC1,CUL2)","loss_cnaPANCAN3, loss_cnaPANCAN4_(NKX2-1)"'
    panel = load(segments=f"cell_line,TP53_mut,{header}\nA,0,1,0\n")
    assert panel.annotations["segments"] == {
        "cnaPANCAN28": ["CUL2", "EPC1"],
        "cnaPANCAN3": [],
        "cnaPANCAN4": ["NKX2-1"],
    }
    assert "only the listed driver genes" in panel.notes[2]


def test_copy_number_by_gene_does_not_take_an_expression_name(load):
    panel = load(copy_number="cell_line,TP53,MYC\nA,2,3\nB,1,4\n")
    assert panel.features == ["KRAS", "TP53", "MYC", "TP53_copy_number"]


def test_tissues_ignore_case_and_an_unknown_one_keeps_its_line(load):
    panel = load(tissues="cell_line,tissue\nA,lung\nB,Lung\nC,\nD,lung\n")
    assert panel.line_details["tissue"] == ["lung", "lung", None]
    assert_array_equal(panel.matrix[:, panel.columns("tissue")], [[1], [1], [0]])


def test_drivers_rank_by_lowest_tier_then_by_cohorts(load):
    rows = "G1,a,2,PASS\nG1,b,2,PASS\nG2,a,3,PASS\nG2,a,1,PASS\nG3,a,2,PASS\nG4,a,1,Noise\n"
    tiered = load(expression=GENES, drivers="SYMBOL,COHORT,TIER,FILTER\n" + rows)
    assert tiered.annotations["drivers"] == {"genes": ["G2", "G1", "G3"], "ranked_by": "tier"}
    plain = load(expression=GENES, drivers="SYMBOL,COHORT\nG1,a\nG1,a\nG3,a\nG3,b\n")
    assert plain.annotations["drivers"] == {"genes": ["G3", "G1"], "ranked_by": "cohorts"}
    assert "ranked by number of cohorts" in plain.notes[2]


def test_a_bare_gene_list_with_an_unknown_symbol_runs_and_names_it(load):
    panel = load(expression=GENES, drivers="G3\nNOSUCH\nG1\n")
    assert panel.annotations["drivers"] == {"genes": ["G3", "G1"], "ranked_by": "file order"}
    assert "no measurement of 1 gene (NOSUCH)" in panel.notes[2]


def test_intogen_and_reactome_load_from_their_archives(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "intogen.zip", "w") as archive:
        archive.writestr("2020/Unfiltered_drivers.tsv", "SYMBOL\tCOHORT\nTP53\ta\n")
        archive.writestr("2020/Compendium_Cancer_Genes.tsv", "SYMBOL\tCOHORT\nKRAS\ta\n")
    with zipfile.ZipFile(tmp_path / "sets.gmt.zip", "w") as archive:
        archive.writestr("sets.gmt", "β-oxidation\tR-1\tTP53\t5S rRNA\t\r\n")
    (tmp_path / "more.gmt").write_text("RAS\t\tKRAS\n")
    known = load(drivers="intogen.zip", pathways=["sets.gmt.zip", "more.gmt"]).annotations
    assert known["drivers"]["genes"] == ["KRAS"]
    assert known["pathways"] == {"RAS": ["KRAS"], "β-oxidation": ["5S rRNA", "TP53"]}


def test_compounds_give_names_and_prefer_symbols(load):
    panel = load(
        response="cell_line,drug_id,ln_ic50\nA,1,0\nA,2,0\nA,3,0\n",
        compounds="Drug ID,Name,Target name,Gene Target,Pathway\n1,X,IR,A;B,IGF\n2,Y,DNA, ,\n",
    )
    assert panel.annotations["compounds"] == {"1": "A;B"}
    assert panel.drug_names == ["X", "Y", "3"]
    assert panel.drug_details["target_pathway"] == ["IGF", None, None]


def test_thresholds_join_on_names_and_serve_only_their_measure(load):
    files = {
        "response": "cell_line,drug_id,drug_name,ln_ic50,auc\nA,1,X,0,1\nA,2,Y,0,1\n",
        "thresholds": "drug,LN_IC50_THRESHOLD\nx,-1.5\n",
    }
    assert load(**files).annotations["thresholds"] == {"1": -1.5}
    panel = load(**files, measure="auc")
    assert "thresholds" not in panel.annotations
    assert "not used: they are for IC50" in panel.notes[2]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pathways": "SET\t\tEGFR\n"}, "no gene in common"),
        ({"signatures": "SET,x,TP53\n"}, "row 1: not a GMT row"),
        ({"pathways": "SET\t\tTP53\nSET\t\tKRAS\n"}, "another set is also named 'SET'"),
        ({"segments": "line,gain.cnaPANCAN1..CCNE1.\nA,1\n"}, "no column 'segment'"),
        ({"drivers": "COHORT\na\n"}, "no column 'SYMBOL'"),
        ({"compounds": "drug_id,target\n5,EGFR\n"}, "no drug in common"),
        ({"thresholds": "drug_id,threshold\n1,2\n1,3\n"}, "drug 1 has the thresholds 2.0, 3.0"),
        ({"tissues": "cell_line,tissue\nA,lung\nA,skin\n"}, "cell line A is in two tissues"),
        ({"copy_number": "cell_line,TP53_mut\nA,1\n"}, "no column such as gain_"),
        (
            {"mutations": "line,X_mut\nA,1\n", "tissues": "line,tissue\nB,lung\n"},
            "none of the lines",
        ),
    ],
)
def test_a_useless_or_conflicting_file_is_refused(given, message, refusal):
    assert message in refusal(**given)


def test_lines_without_a_cosmic_id_keep_their_own_mutations(load):
    panel = load(mutations="COSMIC_ID,cell_line,gene\n900001,A,TP53\n,B,BRAF\n,C,KRAS\n")
    assert panel.features[2:] == ["BRAF_mut", "KRAS_mut", "TP53_mut"]
    assert_array_equal(panel.matrix[:, 2:], [[0, 0, 1], [1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("title", ["My drivers", "# from the paper"])
def test_a_title_does_not_split_a_bare_list_of_drivers(title, load):
    drivers = load(drivers=f"{title}\nTP53\nKRAS\n").annotations["drivers"]
    assert drivers["genes"] == ["TP53", "KRAS"]
