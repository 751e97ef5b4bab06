import pytest

HEADER = "cell_line,drug_id,drug_name,ln_ic50\n"


def screen(drugs, start=0):
    """Each drug, given as `id,name`, on the lines A to C."""
    rows = (
        f"{line},{drug},{start + 10 * number + place}\n"
        for number, drug in enumerate(drugs)
        for place, line in enumerate("ABC")
    )
    return HEADER + "".join(rows)


@pytest.fixture
def match(load):
    """The pairs of ids, and what the notes say of them."""

    def match(ours, theirs, **settings):
        panel = load(response=screen(ours), external_response=screen(theirs, 0.5), **settings)
        pairs = zip(panel.drug_ids, panel.drug_details["external_drug_id"], strict=True)
        pairs = {drug: other for drug, other in pairs if other}
        place = {drug.split(",")[0]: number for number, drug in enumerate(theirs)}
        firsts = {drug: values[0] for drug, values in panel.external.items()}
        assert firsts == {drug: 0.5 + 10 * place[other] for drug, other in pairs.items()}
        return pairs, next(note for note in panel.notes if note.startswith("external_response"))

    return match


def test_drugs_match_on_id_and_name_or_on_a_name_in_any_spelling(match):
    pairs, note = match(["1,Abc", "2,PFI3", "3,Lone"], ["1,abc", "7,PFI-3", "8,abc"])
    assert pairs == {"1": "1", "2": "7"}
    assert "matched 2 of the response file's 3 drugs" in note
    assert "1 drug on both id and name (1); 1 drug on name (2 PFI3 to 7)" in note


def test_an_id_that_is_another_drugs_is_not_trusted(match):
    pairs, note = match(["1,Abc", "2,Xyz", "3,"], ["1,Xyz", "2,Other", "3,Third"])
    assert pairs == {"2": "1"}
    assert "another name there (1: Abc and Xyz, 2: Xyz and Other)" in note


def test_ids_without_names_match_and_the_note_says_so(match):
    pairs, note = match(["1,Abc", "2,Xyz", "BRD-7,Third"], ["2,", "5,", "BRD-7,"])
    assert pairs == {"2": "2", "BRD-7": "BRD-7"}
    assert "2 drugs on id alone" in note


def test_a_name_with_several_ids_is_left_out_until_the_user_picks_one(match):
    screens = ["1,Abc", "2,Twice"], ["1,Abc", "8,Twice", "9,Twice"]
    pairs, note = match(*screens)
    assert pairs == {"1": "1"}
    assert "until data.external_drugs picks one (2 Twice: 8 or 9)" in note
    assert match(*screens, external_drugs={2: 9.0})[0] == {"1": "1", "2": "9"}


def test_enantiomers_are_different_drugs(match):
    assert match(["1,(+)-JQ1"], ["7,(-)-JQ1", "8,(+)JQ1"])[0] == {"1": "8"}


def test_a_matrix_headed_by_names_matches_a_file_with_ids(load):
    panel = load(response=screen(["1,Abc"]), external_response="cell_line,ABC\nC,7\nA,5\nZ,1\n")
    assert panel.external == {"1": [5, None, 7]}
    assert panel.cell_lines == ["A", "B", "C"]


def test_it_may_have_its_own_measure_dataset_headers_and_kind_of_id(load):
    response = "COSMIC_ID,SANGER_MODEL_ID,drug_id,ln_ic50\nA,S1,1,0\nB,S2,1,1\nC,S3,1,2\n"
    second = "DATASET,Model,drug_id,AUC\nx,S3,1,0.3\nx,S1,1,0.1\ny,S1,1,0.9\n"
    settings = {"external_dataset": "x", "external_columns": {"cell_line": "Model"}}
    panel = load(response=response, external_response=second, external_measure="AUC", **settings)
    assert panel.external == {"1": [0.1, None, 0.3]}
    assert panel.measure == "ln_ic50"
    assert "joined on Sanger id" in " ".join(panel.notes)


def test_a_copy_of_the_first_screen_is_pointed_out(load):
    panel = load(response=screen(["1,Abc"]), external_response=screen(["1,Abc"]))
    assert "no second screen for 1 drug with the very same values" in " ".join(panel.notes)


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        (screen(["1,Other"]), {}, "it has 1 Other, and the responses have 1 Abc. Pair their ids"),
        (screen(["8,Abc", "9,Abc"]), {}, "several ids for 1 Abc: 8 or 9"),
        (screen(["8,Abc"]), {"external_drugs": {"Abc": 8}}, "id 'Abc'. Did you mean '1'?"),
        (HEADER + "Z,1,Abc,1\n", {}, "no cell line in common"),
        ("cell_line,drug_id,AUC\nA,1,1\n", {}, "Set data.external_measure"),
        ("DATASET,cell_line,drug_id,ln_ic50\nx,A,1,1\ny,A,1,1\n", {}, "Set data.external_dataset"),
        (screen(["1,Abc"]), {"external_columns": {"drug_name": "Agent"}}, "columns.drug_name"),
    ],
)
def test_a_screen_that_cannot_be_matched_is_refused(refusal, second, settings, message):
    assert message in refusal(response=screen(["1,Abc"]), external_response=second, **settings)


def test_its_settings_need_the_screen(load):
    with pytest.raises(ValueError, match="set `external_response`"):
        load(external_measure="auc")
