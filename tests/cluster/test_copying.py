"""Pulling, with a folder on this machine as the original."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

import gridrun
from gridrun.errors import InputError
from gridrun.store import parts
from gridrun.store.lock import sole_writer
from gridrun.store.manifest import Manifest
from gridrun.store.tables import RESULTS
from gridrun.store.writer import Writer
from gridrun.sweep.cluster import copying
from tests.support import GRID, assert_same_tables

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def sweep(data):
    def run(folder, k, **sections):
        grid = GRID | {"reducers": "variance", "k": k}
        return gridrun.run({"data": data, "grid": grid} | sections, folder, quiet=True).folder

    return run


@pytest.fixture
def original(sweep, tmp_path):
    return sweep(tmp_path / "original", [2])


def update(copy, original):
    copying.update_copy(copy, Manifest.read(original), lambda to: copying.snapshot(original, to))


def content(folder):
    return {name: (folder / name).read_bytes() for name in copying.listing(folder)}


def test_a_merge_at_any_moment_of_a_snapshot_leaves_each_row_once(sweep, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "finish", Writer.flush)
        unmerged = sweep(tmp_path / "unmerged", [2])
    small = parts.committed(unmerged)
    assert len(small) > 2
    copy_file = copying._copy
    for moment in range(0, len(small) * len(RESULTS), 2):
        source, calls = shutil.copytree(unmerged, tmp_path / f"source {moment}"), count()

        def copy_beside_a_writer(*paths, source=source, calls=calls, moment=moment):
            if next(calls) == moment:
                sources = parts.committed(source)
                parts.commit_merged(parts.Part(0, sources[-1].last, source), sources, lambda: None)
                # At every other moment, the writer has yet to delete them.
                for part in sources if moment % 4 else ():
                    part.delete()
            copy_file(*paths)

        monkeypatch.setattr(copying, "_copy", copy_beside_a_writer)
        copying.snapshot(source, tmp_path / f"copy {moment}")
        assert_same_tables(tmp_path / f"copy {moment}", unmerged)


def test_a_copy_is_brought_up_to_date_and_keeps_its_other_files(sweep, original, tmp_path):
    copy = tmp_path / "copy"
    update(copy, original)
    (copy / "report.html").write_text("mine")
    sweep(original, [2, 5])
    for _ in range(2):
        update(copy, original)
        assert_same_tables(copy, original)
        assert content(copy) == content(original) | {"report.html": b"mine"}


def test_a_kill_at_any_step_leaves_a_folder_that_the_next_pull_completes(
    sweep, original, tmp_path, monkeypatch
):
    update(tmp_path / "earlier", original)
    sweep(original, [2, 5])
    for doomed in count(0, 2):
        copy, calls = shutil.copytree(tmp_path / "earlier", tmp_path / str(doomed)), count()

        def dying(path, target, doomed=doomed, calls=calls, replace=Path.replace):
            if next(calls) == doomed:
                raise KeyboardInterrupt
            return replace(path, target)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", dying)
                update(copy, original)
            break
        except KeyboardInterrupt:
            assert not any(part.damage() for part in parts.committed(copy))
            update(copy, original)
            assert_same_tables(copy, original)
    assert doomed > len(RESULTS)


def test_trials_that_only_the_copy_has_are_kept(sweep, original, tmp_path):
    copy = tmp_path / "copy"
    update(copy, original)
    sweep(copy, [2, 3])
    sweep(original, [2, 5])
    before = content(copy)
    with pytest.raises(InputError, match=r"has 2 trials that the original lacks .*--out"):
        update(copy, original)
    assert content(copy) == before


@pytest.mark.parametrize("same_second", [True, False])
def test_another_run_is_left_alone(sweep, original, tmp_path, same_second):
    other = sweep(tmp_path / "other", [2], split={"seed": int(same_second)})
    created = Manifest.read(original).created if same_second else "2020-01-01T00:00:00+00:00"
    file = other / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"created": created}))
    before = content(other)
    with pytest.raises(InputError, match="holds another run"):
        update(other, original)
    assert content(other) == before


def test_other_files_and_a_folder_in_use_are_left_alone(original, tmp_path):
    with pytest.raises(InputError, match="is not a run folder"):
        update(tmp_path, original)
    with sole_writer(tmp_path / "busy"), pytest.raises(InputError, match="Another sweep"):
        update(tmp_path / "busy", original)


def test_a_damaged_original_does_not_replace_a_sound_copy(original, tmp_path):
    copy = shutil.copytree(original, tmp_path / "copy")
    before = content(copy)
    parts.committed(original)[0].path("predictions").write_bytes(b"rotten")
    with pytest.raises(InputError, match=r"predictions/\S+ is damaged"):
        update(copy, original)
    assert content(copy) == before
