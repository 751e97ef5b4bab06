import errno
import os
import threading
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import gridrun
from gridrun.errors import InputError
from gridrun.store import parts, shelf
from gridrun.store import writer as writing
from gridrun.store.tables import RAISED
from gridrun.store.writer import Writer
from tests.support import GRID, assert_same_tables, run_in_process

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture
def experiment(data):
    return {"data": data, "grid": GRID | {"drugs": 1, "reducers": "pca", "k": [2, 5, 99]}}


@pytest.fixture
def whole(experiment, tmp_path):
    return gridrun.run(experiment, tmp_path / "whole", quiet=True).folder


@pytest.fixture
def trial(whole, experiment, tmp_path, monkeypatch):
    """An empty run folder, and a function that adds a real trial's rows under a new id."""
    taken = []

    class Recorder:
        add, flush = staticmethod(lambda *given: taken.append(given)), staticmethod(lambda: None)

    def record(study, keys, *_):
        run_in_process(study, keys[:1], Recorder)

    monkeypatch.setattr("gridrun.sweep.driver.run_trials", record)
    folder = gridrun.run(experiment, tmp_path / "empty", quiet=True).folder
    [(key, rows)] = taken
    return folder, lambda number: (key | {"trial_id": str(number)}, rows)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_fault_at_any_step_of_writing_loses_nothing(experiment, whole, tmp_path, fault):
    steps = [(Path, "replace"), (Path, "unlink")] if isinstance(fault, Killed) else [(os, "fsync")]
    # A stride that shares no factor with the number of tables meets each of them in turn.
    for doomed in count(0, 3):
        folder, calls = tmp_path / f"run {doomed}", count()

        def failing(original, doomed=doomed, calls=calls):
            def step(*given, **options):
                if next(calls) >= doomed:
                    raise fault
                return original(*given, **options)

            return step

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(writing, "DISK_PATIENCE_SECONDS", 0)
            for owner, name in steps:
                patch.setattr(owner, name, failing(getattr(owner, name)))
            try:
                gridrun.run(experiment, folder, quiet=True)
                break
            except (Killed, gridrun.SweepError):
                pass
        if (folder / "manifest.json").exists():
            orphans = "FROM predictions ANTI JOIN trials USING (trial_id)"
            assert gridrun.load(folder).query(orphans).empty
            gridrun.resume(folder, quiet=True)
        else:
            gridrun.run(experiment, folder, quiet=True)
        assert_same_tables(folder, whole)
    assert doomed > 30


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_write_that_fails_for_a_while_loses_and_repeats_nothing(trial, monkeypatch, took_effect):
    folder, numbered = trial
    said, calls, replace = [], count(1), Path.replace

    def unreliable(draft, path):
        failing = next(calls) % 19 == 0
        if took_effect or not failing:
            replace(draft, path)
        if failing:
            raise OSError(errno.EIO, "Input/output error")

    writer = Writer(folder, say=said.append)
    monkeypatch.setattr(writing, "FLUSH_SECONDS", 0)
    monkeypatch.setattr(Path, "replace", unreliable)
    for number in range(30):
        writer.add(*numbered(number))
        writer.flush()
    writer.finish()
    assert "Input/output error. Trying again" in said[0]
    assert "works again" in said[-1]
    assert sorted(pd.read_parquet(folder / "trials").trial_id.astype(int)) == [*range(30)]
    n_test = len(numbered(0)[1]["predictions"]["observed"])
    assert len(pd.read_parquet(folder / "predictions")) == 30 * n_test


def test_an_interrupt_as_saving_starts_stores_no_trial_twice(trial, monkeypatch):
    folder, numbered = trial
    writer = Writer(folder)
    writer.add(*numbered(0))
    with monkeypatch.context() as patch:
        patch.setattr(shelf.Shelf, "merge", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            writer.flush()
    writer.flush()
    assert pd.read_parquet(folder / "trials").trial_id.tolist() == ["0"]


def test_a_writer_that_loses_its_lock_in_mid_part_publishes_no_further_file(trial):
    folder, numbered = trial
    before = set(folder.glob("*/*.parquet"))

    def published():
        return set(folder.glob("*/*.parquet")) - before

    def confirm():
        if published():
            raise gridrun.SweepError("Another sweep took over.")

    writer = Writer(folder, confirm)
    writer.add(*numbered(0))
    with pytest.raises(gridrun.SweepError):
        writer.flush()
    assert len(published()) == 1


@pytest.mark.parametrize("table", ["trials", "candidates", "failures"])
def test_a_truncated_part_is_named_set_aside_and_redone(experiment, whole, tmp_path, table, cli):
    folder = gridrun.run(experiment, tmp_path / "run", quiet=True).folder
    [path] = (folder / table).iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{path.name} is damaged.*gridrun resume"):
        gridrun.load(folder)[table]
    status, _, said = cli("resume", folder)
    assert (status, f"{path} is damaged" in said) == (0, True)
    assert (folder / "damaged" / f"{table}-{path.name}").exists()
    assert_same_tables(folder, whole)


def test_files_stay_few_and_readers_see_whole_trials_meanwhile(trial):
    folder, numbered = trial
    results, writer, seen, done = gridrun.load(folder), Writer(folder), [], threading.Event()
    sql = (
        "SELECT (SELECT count(*) FROM trials), count(DISTINCT trial_id), count(*) FROM predictions"
    )

    def read():
        while not done.is_set():
            try:
                seen.extend(results.rows(sql)[1])
            except InputError as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    most = 0
    for number in range(60):
        writer.add(*numbered(number))
        writer.flush()
        most = max(most, len(list((folder / "trials").iterdir())))
    done.set()
    reader.join()
    n_test = len(numbered(0)[1]["predictions"]["observed"])
    assert len(set(seen)) > 2
    assert set(seen) <= {(n, n, n * n_test) for n in range(61)}
    assert most <= shelf.MAX_SMALL_PARTS
    writer.finish()
    assert len(parts.committed(folder)) == 1
    assert len(pd.read_parquet(folder / "trials")) == 60


def test_a_listing_that_a_merge_cut_short_loses_no_row(whole, monkeypatch):
    expected, glob, calls = gridrun.load(whole).trials, Path.glob, count()
    assert len(expected) == 2

    def torn(folder, pattern):
        return glob(folder, pattern) if folder.name != "trials" or next(calls) else []

    monkeypatch.setattr(Path, "glob", torn)
    pd.testing.assert_frame_equal(gridrun.load(whole).trials, expected)


def test_only_the_last_failure_of_an_unfinished_trial_is_kept(trial):
    folder, numbered = trial

    def messages():
        stored = pd.read_parquet(folder / "failures")
        return sorted(stored.message[stored.kind == RAISED])

    for attempt in ("first", "second"):
        writer = Writer(folder)
        for number in (0, 1):
            writer.add_failure(numbered(number)[0], RAISED, f"{attempt} {number}")
        writer.flush()
    assert messages() == ["second 0", "second 1"]
    writer.add(*numbered(0))
    writer.flush()
    assert messages() == ["second 1"]
