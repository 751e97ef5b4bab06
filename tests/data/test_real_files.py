"""The public files load with their known counts."""

import gzip

import numpy as np
import pytest

from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec

SYMBOLS = "gdsc/Cell_line_RMA_proc_basalExp.subset.txt.gz"


@pytest.fixture
def real(real_data):
    return lambda **data: load_panel(
        DataSpec.model_validate(data, context={"folder": real_data / "data"})
    )


def assert_notes(panel, *parts):
    for part in parts:
        assert any(part in note for note in panel.notes), part


@pytest.mark.parametrize(
    ("name", "drugs", "lines", "values", "shared", "names"),
    [
        ("GDSC1_fitted_dose_response_27Oct23.rebuilt", 402, 970, 333_161, 941, 24),
        ("GDSC2_fitted_dose_response_27Oct23.rebuilt", 295, 969, 242_036, 940, 9),
        ("GDSC2_25Feb20_ln_ic50", 198, 805, 134_728, 804, 6),
        ("GDSC1_v17_auc", 266, 965, 207_870, 937, 15),
    ],
)
def test_long_responses(name, drugs, lines, values, shared, names, real, real_data, tmp_path):
    with gzip.open(real_data / "data" / SYMBOLS) as whole:
        (tmp_path / "one_gene.txt").write_bytes(whole.readline() + whole.readline())
    panel = real(
        expression=tmp_path / "one_gene.txt",
        response=f"gdsc/{name}.csv.gz",
        measure="auc" if "auc" in name else "ln_ic50",
        compounds="gdsc/screened_compounds_rel_8.4.csv",
    )
    assert panel.responses.shape == (drugs, shared)
    assert_notes(panel, f"{lines} lines and {values:,} values", f"{names} names", "found 621 drugs")
    if "25Feb20" in name:
        assert_notes(panel, "lacks 2 drugs (1807, 1818)")
        assert np.sum((~np.isnan(panel.responses)).sum(axis=1) >= 600) == 179


def test_the_symbol_matrix_with_every_annotation(real):
    panel = real(
        expression=SYMBOLS,
        response="gdsc/GDSC1_v17_auc.csv.gz",
        measure="auc",
        **dict.fromkeys(
            ("mutations", "copy_number", "tissues"), "gdsc/genomic_features_v17.csv.gz"
        ),
        compounds="gdsc/Screened_Compounds_v17.csv",
        segments="gdsc/cna_segments_pancan.csv",
        pathways="genesets/ReactomePathways.gmt",
        signatures=[
            f"genesets/{name}.v7.1.symbols.gmt"
            for name in ("h.all", "c2.cp.kegg", "c2.cp.biocarta", "c2.cp.reactome", "c6.all")
        ],
        drivers="genesets/Compendium_Cancer_Genes.tsv",
        models="ids/Model.csv.gz",
    )
    assert_notes(
        panel,
        "5,778 genes and 975 lines",
        "270 features and 988 lines",
        "407 features and 988 lines",
        "found 265 drugs, and matched 264 on id; lacks 2 drugs (1266, 1530)",
        "568 genes, ranked by number of cohorts",
        "186 sets of 5,242 genes",
        "1,959 models",
    )
    sizes = [len(panel.annotations[key]) for key in ("segments", "pathways", "signatures")]
    assert sizes == [425, 2546, 50 + 186 + 289 + 1532 + 189]
    assert "BRAF_mut" in panel.features


def test_the_ensembl_matrix_with_the_other_layouts(real):
    panel = real(
        expression="gdsc/sanger1018_brainarray_ensemblgene_rma.subset.txt.gz",
        genes="ids/gene_identifiers_20191101.csv.gz",
        response="gdsc/IC50_v17.csv.gz",
        **dict.fromkeys(("mutations", "copy_number"), "gdsc/PANCAN_mobem.csv.gz"),
        tissues="gdsc/Cell_Lines_Details.xlsx",
        compounds="gdsc/drug_gene_targets.csv",
        segments="gdsc/genomic_features_v17.csv.gz",
        thresholds="gdsc/ic50_thresholds_v17.csv",
        models="ids/model_list_20240110.csv.gz",
    )
    assert_notes(
        panel,
        "265 drugs, 988 lines",
        "6,725 genes and 941 lines",
        "42,478 genes",
        "270 features and 998 lines",
        "407 features and 998 lines",
        "1,001 lines",
        "found 241 drugs",
        "2,155 models",
        "423 segments",
    )
    assert any("ERBB2" in genes for genes in panel.annotations["segments"].values())
    assert len(panel.annotations["thresholds"]) == 265
    assert "BCR-ABL_mut" in panel.features
    assert not any(name.startswith("ENSG") for name in panel.features)
