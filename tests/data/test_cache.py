import os
import time

import pytest
from numpy.testing import assert_array_equal

from gridrun.data import cache, loading
from gridrun.data.simulated import simulate
from gridrun.data.spec import DataSpec


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 0)
    data = simulate(10, 12, 2).write(tmp_path, everything=True)
    return DataSpec.model_validate(data, context={"folder": tmp_path})


def test_a_later_load_reads_no_input_and_gives_the_same_panel(spec, monkeypatch):
    first = loading.load_panel(spec)
    monkeypatch.delattr(loading, "assemble")
    loading.load_panel(spec).matrix[:] = 0
    later = loading.load_panel(spec)
    assert later.hashes == first.hashes
    assert (later.notes, later.line_details) == (first.notes, first.line_details)


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(spec):
    loading.load_panel(spec)
    before = spec.response.stat()
    time.sleep(0.02)
    spec.response.write_text(spec.response.read_text().replace("Simudrug", "Simupill"))
    os.utime(spec.response, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loading.load_panel(spec).drug_names[0] == "Simupill-1"


def test_other_settings_get_their_own_panel_and_old_ones_go(spec, empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "KEPT_PANELS", 2)
    for measure in "ln_ic50", "auc", "MAX_CONC":
        assert loading.load_panel(spec.model_copy(update={"measure": measure})).measure == measure
    assert len(list(empty_cache.glob("panels/*"))) == 2


def test_a_file_too_new_to_show_a_change_is_not_cached(spec, empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 3600)
    loading.load_panel(spec)
    assert not list(empty_cache.iterdir())


@pytest.mark.parametrize("name", ["matrix.npy", "panel.json"])
def test_a_damaged_entry_is_read_again_and_replaced(name, spec, empty_cache):
    expected = loading.load_panel(spec)
    (part,) = empty_cache.glob(f"panels/*/{name}")
    whole = part.read_bytes()
    part.write_bytes(whole[:-9])
    assert_array_equal(loading.load_panel(spec).matrix, expected.matrix)
    assert part.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(spec, monkeypatch):
    monkeypatch.setenv("GRIDRUN_CACHE", str(spec.response / "below a file"))
    assert len(loading.load_panel(spec).cell_lines) == 10
