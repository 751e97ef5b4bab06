import pytest

TISSUES = "cell_line,tissue\nA,lung\nB,skin\nC,\n"


@pytest.mark.parametrize(
    ("setting", "lines", "note"),
    [
        (
            {"keep_tissues": "LUNG"},
            ["A"],
            "those of lung (1); left out 1 line of unknown tissue (C)",
        ),
        ({"keep_tissues": ["skin", "lung"]}, ["A", "B"], "leaves 2 of 3 lines"),
        ({"exclude_tissues": "lung"}, ["B", "C"], "without lung (1); kept 1 line of unknown"),
    ],
)
def test_the_filter_keeps_or_excludes_tissues(load, setting, lines, note):
    panel = load(tissues=TISSUES, **setting)
    assert panel.cell_lines == lines
    assert panel.matrix.shape[0] == panel.responses.shape[1] == len(lines)
    assert note in panel.notes[-1]


def test_the_response_files_tissues_serve_the_filter(load):
    response = "cell_line,drug_id,ln_ic50,TCGA_DESC\nA,1,0,LUAD\nB,1,1,UNCLASSIFIED\nC,1,2,luad\n"
    tissues = load(response=response).line_details["tissue"]
    assert tissues[0] == tissues[2] is not None
    assert tissues[1] is None
    assert load(response=response, keep_tissues="luad").cell_lines == ["A", "C"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep_tissues": "lungs"}, "no cell line has the tissue 'lungs'. Did you mean 'lung'?"),
        ({"exclude_tissues": "blood"}, "The choices are lung, skin."),
        ({"keep_tissues": "lung", "tissues": None}, "set data.tissues"),
        (
            {"exclude_tissues": "a", "tissues": "cell_line,tissue\nA,a\nB,a\n"},
            "leaves none of the 2",
        ),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(refusal, settings, message):
    assert message in refusal(**{"tissues": TISSUES} | settings)


def test_keeping_and_excluding_at_once_is_refused(load):
    with pytest.raises(ValueError, match="but not both"):
        load(tissues=TISSUES, keep_tissues="lung", exclude_tissues="skin")


def test_a_blank_is_no_second_tissue(load):
    panel = load(tissues=TISSUES + "A,\nC,skin\n")
    assert panel.line_details["tissue"] == ["lung", "skin", "skin"]


def test_a_line_with_two_tissues_in_the_response_file_is_named(load):
    panel = load(response="line,drug,ln_ic50,tissue\nA,1,0,lung\nA,2,0,skin\nB,1,1,skin\nC,1,1,\n")
    assert panel.line_details["tissue"] == [None, "skin", None]
    assert "no tissue for 1 line with several (A)" in panel.notes[0]
