import pytest

from gridrun.reducers.target_aliases import ALIASES
from gridrun.reducers.target_matching import TargetMatcher, fold

SYMBOLS = {"BRAF", "KRAS", "IDH2", "MTOR", "MCL1", "KIT", "PDK1", "DHFR", "FLT4", "TTK", "PPARG"}
SYMBOLS |= {"HDAC1", "HDAC2", "HDAC3", "NKX2-1"}


@pytest.mark.parametrize(
    ("text", "genes"),
    [
        ("BRAF", "BRAF"),
        ("MEK1, MEK2", "MAP2K1 MAP2K2"),
        ("MEK1/2", "MAP2K1 MAP2K2"),
        ("MEK1/2/MEK5", "MAP2K1 MAP2K2 MAP2K5"),
        ("KRAS;BRAF; KRAS", "KRAS BRAF"),
        ("PI3K (Class 1), mTORC1, mTOR", "PIK3CA PIK3CB PIK3CD PIK3CG MTOR"),
        ("PI3K (beta sparing)", "PIK3CA PIK3CD PIK3CG"),
        ("PI3K\u03b2", "PIK3CB"),
        ("VEGFR", "FLT1 KDR FLT4"),
        ("VEGFR3/FLT4", "FLT4"),
        ("BCR-ABL", "ABL1"),
        ("ABL(T315I)", "ABL1"),
        ("IDH2 R140Q mutant", "IDH2"),
        ("MCL-1, c-KIT, NKX2-1", "MCL1 KIT NKX2-1"),
        ("PPARgamma agonist", "PPARG"),
        ("HDAC1-3", "HDAC1 HDAC2 HDAC3"),
        ("HDAC inhibitor Class IIb, IV", "HDAC6 HDAC10 HDAC11"),
        ("Tankyrase 1/2 (PARP5a, PARP5b)", "TNKS TNKS2"),
        ("Some enzyme (DHFR)", "DHFR"),
        ("PDK1 (PDPK1)", "PDPK1"),
        ("PDK1", "PDK1"),
        ("TTK and KRAS", "TTK KRAS"),
        (" , -", ""),
    ],
)
def test_free_text_gives_symbols(text, genes):
    assert TargetMatcher(SYMBOLS).match(text) == (genes.split(), [])


@pytest.mark.parametrize(
    ("text", "genes"),
    [
        ("PARP1/2", "PARP1 PARP2"),
        ("CDK1-3", "CDK1 CDK2 CDK3"),
        ("parp-12", "PARP12"),
        ("AURKA/B", "AURKA AURKB"),
        ("PDGFRA/B", "PDGFRA PDGFRB"),
    ],
)
def test_a_short_list_gives_each_of_its_genes_and_no_other(text, genes):
    symbols = {*genes.split(), "PARP12", "CDK13"}
    assert TargetMatcher(symbols).match(text) == (genes.split(), [])


@pytest.mark.parametrize("name", ["DNA crosslinker", "inhibitor", "(x", "A (B) (C)", "IV", "1/2"])
def test_what_names_no_gene_is_listed(name):
    assert TargetMatcher(SYMBOLS).match(f"BRAF, {name}") == (["BRAF"], [name])


def test_the_users_aliases_go_first():
    aliases = {"mek 1": ["KIT"], "PDK1": ["PDPK1"], "others": [], "KRAS, BRAF": ["MTOR"]}
    matcher = TargetMatcher(SYMBOLS, aliases)
    assert matcher.match("MEK1/2, PDK1, others") == (["KIT", "MAP2K2", "PDPK1"], [])
    assert matcher.match("KRAS, BRAF").genes == ["MTOR"]


def test_no_two_built_in_aliases_read_alike():
    assert len(set(map(fold, ALIASES))) == len(ALIASES)


def test_a_pathway_member_does_not_hide_an_alias():
    matcher = TargetMatcher({"PBRM1"}, unmeasured={"PB1", "KIT"})
    assert matcher.match("PB1, KIT").genes == ["PBRM1", "KIT"]
