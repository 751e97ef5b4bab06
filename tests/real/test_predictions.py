"""Intervals on real GDSC2 lines that the run never saw."""

import pytest
from pandas.testing import assert_frame_equal

from benchmarks.predicting import HeldOut
from gridrun.errors import InputError
from gridrun.prediction import predict

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_ray", "real_data")]


@pytest.mark.parametrize("grid", ["elastic_net", "ensemble"])
def test_intervals_cover_87_to_93_percent_of_held_out_lines(tmp_path, grid):
    held = HeldOut(tmp_path, seed=0)
    run = held.sweep(grid, {"top": 20})
    frame = predict(run, held.write(held.new, "new"), quiet=True)
    assert 0.87 <= held.scored(frame).covered.mean() <= 0.93

    shuffled = held.write(held.new.sample(frac=1, axis=1, random_state=0), "shuffled")
    assert_frame_equal(predict(run, shuffled, quiet=True), frame, check_exact=True)
    with pytest.raises(InputError, match="--harmonise sample"):
        predict(run, held.write(2 ** held.new[:1], "linear"))
