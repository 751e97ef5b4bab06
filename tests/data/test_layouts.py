"""The publishers' headers, over made-up rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

EXPRESSION = "ensembl_gene\t900001\t900002\nENSG00000000001.5\t1\t2\nENSG00000000002\t4\t3\n"
ROWS = {
    "DATASET": "GDSC2",
    "COSMIC_ID": [900001, 900002],
    "CELL_LINE_NAME": ["T-T", "TT"],
    "SANGER_MODEL_ID": ["SIDM00001", "SIDM00002"],
    "DRUG_ID": 7,
    "DRUG_NAME": "Madeupnib ",
    "PUTATIVE_TARGET": "MEK1, MEK2",
    "PATHWAY_NAME": "ERK MAPK signaling",
    "MAX_CONC": 10,
    "MAX_CONC_MICROMOLAR": 10,
    "LN_IC50": [-1.5, 3.0],
    "AUC": [0.5, 0.9],
}
RELEASE_8 = (
    "DATASET,NLME_RESULT_ID,NLME_CURVE_ID,COSMIC_ID,CELL_LINE_NAME,SANGER_MODEL_ID,TCGA_DESC,"
    "DRUG_ID,DRUG_NAME,PUTATIVE_TARGET,PATHWAY_NAME,COMPANY_ID,WEBRELEASE,MIN_CONC,MAX_CONC,"
    "LN_IC50,AUC,RMSE,Z_SCORE"
)
RELEASE_8_CMP = (
    "DATASET,NLME_RESULT_ID,NLME_CURVE_ID,CELL_LINE_NAME,SANGER_MODEL_ID,CANCER_TYPE,DRUG_ID,"
    "DRUG_NAME,PUTATIVE_TARGET,PATHWAY_NAME,MIN_CONC,MAX_CONC,LN_IC50,AUC,RMSE,Z_SCORE"
)
V17 = "DATASET_VERSION,IC50_RESULTS_ID,COSMIC_ID,DRUG_ID,MAX_CONC_MICROMOLAR,LN_IC50,AUC,RMSE"
CMP_MODELS = (
    "model_id,sample_id,model_name,COSMIC_ID,BROAD_ID\n"
    "SIDM00001,SIDS1,T-T,900009;900001,ACH-000001\nSIDM00002,SIDS2,TT,900002,ACH-000002\n"
)
DEPMAP_MODELS = (
    "ModelID,CellLineName,SangerModelID,COSMICID\n"
    "ACH-000001,T.T,SIDM00001,900001.0\nACH-000002,TT,SIDM00002,900002.0\n"
)
DEPMAP = ",TP53 (7157),KRAS (3845)\nACH-000002,2,3\nACH-000001,1,4\n"
NEW_DEPMAP = (
    ",SequencingID,ModelID,IsDefaultEntryForModel,ModelConditionID,IsDefaultEntryForMC,"
    "TP53 (7157),KRAS (3845)\n0,CDS-a,ACH-000001,No,MC-1,Yes,9,9\n"
    "1,CDS-b,ACH-000001,Yes,MC-2,Yes,1,4\n2,CDS-c,ACH-000002,Yes,MC-3,Yes,2,3\n"
)


def gdsc(header):
    return pd.DataFrame({name: ROWS.get(name, 1) for name in header.split(",")})


@pytest.mark.parametrize("header", [RELEASE_8, RELEASE_8_CMP, V17], ids=["8", "cmp", "v17"])
def test_gdsc_workbooks(header, load, tmp_path):
    gdsc(header).to_excel(tmp_path / "fitted.xlsx", index=False)
    files = {"expression": EXPRESSION, "response": "fitted.xlsx", "models": CMP_MODELS}
    panel = load(**files)
    assert_array_equal(panel.matrix, [[1, 4], [2, 3]])
    assert_array_equal(panel.response("7"), [-1.5, 3])
    assert "50% of the IC50s lie above" in panel.notes[0]
    assert_array_equal(load(**files, measure="auc").response("7"), [0.5, 0.9])
    if header != V17:
        assert panel.drug_names == ["Madeupnib"]
        assert panel.line_details["name"] == ["T-T", "TT"]
        assert panel.annotations["compounds"] == {"7": "MEK1, MEK2"}
        assert panel.drug_details["target_pathway"] == ["ERK MAPK signaling"]


def test_sanger_ids_without_a_model_list_get_the_way_out(refusal):
    message = refusal(expression=EXPRESSION, response=gdsc(RELEASE_8_CMP).to_csv(index=False))
    assert all(part in message for part in ("expression.csv", "900001", "SIDM00001", "data.models"))


def test_ensembl_ids_become_symbols_where_one_is_known(load):
    genes = "gene_id,ensembl_gene_id,hgnc_symbol\nSIDG1,ENSG00000000001,TP53\nSIDG2,,KRAS\n"
    panel = load(expression=EXPRESSION, response=gdsc(V17).to_csv(index=False), genes=genes)
    assert panel.features == ["ENSG00000000002", "TP53"]
    assert "kept 1 gene under Ensembl ids" in panel.notes[1]


def test_second_columns_are_averaged_and_blank_symbols_dropped(load):
    expression = (
        "GENE_SYMBOLS\tGENE_title\tDATA.900001\tDATA.900002\tDATA.900001.1\n"
        "TP53\ttumor protein, p53\t1\t5\t2\n\t\t7\t8\t9\n"
    )
    panel = load(expression=expression, response=gdsc(V17).to_csv(index=False))
    assert_array_equal(panel.matrix, [[1.5], [5]])
    assert "1 gene with no symbol; averaged the repeats of 1 line (900001)" in panel.notes[1]


@pytest.mark.parametrize("models", [CMP_MODELS, DEPMAP_MODELS], ids=["cmp", "depmap"])
@pytest.mark.parametrize("expression", [DEPMAP, NEW_DEPMAP], ids=["old", "new"])
def test_depmap_expression_joins_gdsc_responses(expression, models, load):
    panel = load(expression=expression, response=gdsc(V17).to_csv(index=False), models=models)
    assert (panel.cell_lines, panel.features) == (["900001", "900002"], ["KRAS", "TP53"])
    assert_array_equal(panel.matrix, [[4, 1], [3, 2]])


def test_a_model_list_outranks_renumbered_depmap_ids(load):
    response = "COSMIC_ID,DEPMAP_ID,DRUG_ID,LN_IC50\n900001,ACH-000002,1,0\n900002,ACH-000001,1,1\n"
    panel = load(expression=DEPMAP, response=response, models=DEPMAP_MODELS)
    assert_array_equal(panel.matrix, [[4, 1], [3, 2]])


def test_a_line_that_two_profiles_could_be_is_left_out(load):
    expression = DEPMAP + "ACH-000003,0,0\n"
    models = CMP_MODELS.replace("ACH-000002", "ACH-000002;ACH-000003")
    panel = load(expression=expression, response=gdsc(V17).to_csv(index=False), models=models)
    assert panel.cell_lines == ["900001"]
    assert "several of its ids stand for (900002)" in panel.notes[1]


def test_prism(load):
    response = (
        "broad_id,depmap_id,ccle_name,screen_id,auc,ic50,name,moa,target,passed_str_profiling\n"
        'BRD-1,ACH-000001,A_LUNG,HTS002,1.25,NA,madeupnib,inhibitor,"EGFR, ERBB2",TRUE\n'
        'BRD-1,ACH-000001,A_LUNG,MTS010,0.75,2,madeupnib,inhibitor,"EGFR, ERBB2",TRUE\n'
        'BRD-1,ACH-000002,B_SKIN,HTS002,0.5,1,madeupnib,inhibitor,"EGFR, ERBB2",TRUE\n'
        'BRD-1,ACH-000002,B_SKIN,HTS002,0.1,9,madeupnib,inhibitor,"EGFR, ERBB2",FALSE\n'
    )
    panel = load(expression=DEPMAP, response=response, measure="auc")
    assert_array_equal(panel.responses, [[1, 0.5]])
    assert (panel.drug_names, panel.drug_details["targets"]) == (["madeupnib"], ["EGFR, ERBB2"])
    assert_allclose(load(expression=DEPMAP, response=response).responses, [[np.log(2), 0]])
    one_screen = load(expression=DEPMAP, response=response, measure="auc", dataset="HTS002")
    assert_array_equal(one_screen.responses, [[1.25, 0.5]])


def test_gdsctools_wide_responses(load, refusal):
    files = {
        "expression": EXPRESSION,
        "response": "COSMIC_ID,Drug_10_IC50,Drug_9_IC50\n900001,1,\n900002,2,3\n",
    }
    panel = load(**files)
    assert panel.drug_ids == ["9", "10"]
    assert_array_equal(panel.responses, [[np.nan, 3], [1, 2]])
    assert "it holds IC50" in refusal(**files, measure="auc")


def test_ids_that_r_made_into_names(load):
    panel = load(
        expression='"X900002" "X900001"\n"TP53" 2 1\n"KRAS" 3 4\n',
        response=gdsc(V17).to_csv(index=False),
    )
    assert_array_equal(panel.matrix, [[4, 1], [3, 2]])


@pytest.mark.parametrize("prefix", ["DATA.", "X"])
def test_a_long_response_file_may_spell_ids_as_the_expression_file_does(prefix, load):
    panel = load(
        expression=f"gene,{prefix}900001,{prefix}900002\nTP53,1,2\n",
        response=f"cell_line,drug,ln_ic50\n{prefix}900002,a,4\n{prefix}900001,a,3\n",
    )
    assert panel.cell_lines == ["900001", "900002"]
    assert_array_equal(panel.responses, [[3, 4]])


def test_an_empty_column_of_ids_gives_way_to_the_next(load):
    assert load(response="COSMIC_ID,cell_line,Taxol\n,A,1\n,B,2\n").cell_lines == ["A", "B"]


@pytest.mark.parametrize(
    ("response", "first"),
    [
        (",Taxol\nA,0.5\nB,1.5\nC,2\n", 0.5),
        (",Taxol\nA,\nB,1.5\nC,2\n", np.nan),
        ('"Taxol"\n"A" NA\n"B" 1.5\n"C" 2\n', np.nan),
        ("Our screen\nTaxol\nA\t0.5\nB\t1.5\nC\t2\n", 0.5),
        ("Our screen\nOrganoid,Taxol\nA,0.5\nB,1.5\nC,2\n", 0.5),
    ],
)
def test_the_header_of_one_column_beside_row_names_is_no_title(response, first, load):
    panel = load(response=response, tissues=",tissue\nA,lung\nB,skin\nC,skin\n")
    assert_array_equal(panel.response("Taxol"), [first, 1.5, 2])
    assert panel.line_details["tissue"] == ["lung", "skin", "skin"]
