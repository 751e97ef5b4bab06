import pytest

from gridrun.data.loading import load_panel
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError

EXPRESSION = "gene,A,B,C\nTP53,1,2,3\nKRAS,6,5,4.5\n"
RESPONSE = "cell_line,drug_id,ln_ic50\nA,1,0.5\nB,1,-1.5\nC,1,2\n"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("GRIDRUN_CACHE", str(folder))
    return folder


@pytest.fixture
def load(tmp_path):
    """Load a small screen. A value with a line break is a file's content; others are settings."""

    def load(**given):
        data = {"expression": EXPRESSION, "response": RESPONSE} | given
        for key, value in data.items():
            if isinstance(value, str) and "\n" in value:
                data[key] = tmp_path / f"{key}.csv"
                data[key].write_text(value, encoding="utf-8")
        split = data.pop("split", None)
        return load_panel(DataSpec.model_validate(data, context={"folder": tmp_path}), split)

    return load


@pytest.fixture
def refusal(load):
    """The one-line message with which `load` refuses."""

    def refusal(**given):
        with pytest.raises(InputError) as caught:
            load(**given)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
