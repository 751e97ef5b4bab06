import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from gridrun.data.ids import id_order, normalise_id
from gridrun.data.spec import DataSpec


def test_a_spec_round_trips_without_its_files():
    given = {"expression": "a@v2.csv", "response": "gdsc2@25Feb20", "pathways": "msigdb-kegg@7.1"}
    spec = DataSpec.model_validate(given, context={"folder": "/absent"})
    assert spec.expression == Path("/absent/a@v2.csv")
    assert (spec.response, spec.pathways) == ("gdsc2@25Feb20", ["msigdb-kegg@7.1"])
    assert DataSpec.model_validate(spec.model_dump(mode="json")) == spec


@pytest.mark.parametrize(
    ("slip", "message"), [({"mutation": "m.csv"}, "'mutations'"), ({"tissues": 3}, "a path")]
)
def test_a_wrong_key_or_value_is_refused(slip, message):
    with pytest.raises(ValidationError, match=message):
        DataSpec.model_validate({"expression": "e.csv", "response": "r.csv"} | slip)


def test_the_spec_and_the_list_of_releases_do_not_import_pandas():
    code = (
        "import sys, gridrun.data.spec, gridrun.data.ids, gridrun.data.releases;"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("written", [1047, 1047.0, "1047", " 1047.00", "1,047", "1.047E+03"])
def test_spellings_of_a_number_are_one_id(written):
    assert normalise_id(written) == "1047"


@pytest.mark.parametrize("written", ["007", "1047.5", "5-FU", "9.07E+05", "1E5"])
def test_other_ids_are_left_alone(written):
    assert normalise_id(written) == written


def test_numbers_sort_by_value_before_text():
    assert sorted(["b", "10", "9", "a"], key=id_order) == ["9", "10", "a", "b"]
