import numpy as np
import pytest

from cassubts.model.ensemble.usual import Past, Usual
from cassubts.model.features.observed import Timelines
from cassubts.pipeline.ragged import Ragged, offsets_of

HOUR, DAY = 3600, 86_400


def past(cascades, posted, followed, horizon=80):
    """Each cascade is a list of (time, user), and user 0 is nobody."""
    time, user = np.concatenate(cascades).T
    columns = {"time": time.astype(np.int32), "user": user.astype(np.uint64) << np.uint64(32)}
    events = Ragged(offsets_of(np.array([*map(len, cascades)])), columns)
    return Past(Timelines.of(events), np.array(posted), np.array(followed), horizon)


def test_a_user_comes_back_only_within_a_cascade_and_nobody_never_does():
    found = past([[(0, 1), (1, 2), (2, 0), (3, 0), (4, 1), (5, 1)], [(0, 2), (1, 1)]], [0, 0], [80, 80])
    assert np.transpose(found.timelines.repeats(np.arange(len(found.timelines.users)))).tolist() == [[0, 4], [4, 5]]


def test_the_sequel_of_an_event_is_known_only_once_an_eighth_of_the_horizon_has_passed():
    found = past([[(0, 1), (3, 2), (10, 1), (11, 3), (30, 4)]], [1000], [35])
    rows, known, _, sequels = found.soon(np.arange(5), since=0)
    assert rows.tolist() == [0, 1, 2, 3] and known.tolist() == [1010, 1013, 1020, 1021]
    np.testing.assert_allclose(np.exp2(sequels[:, 0]) - 1, [2, 2, 1, 0], atol=1e-5)
    assert sequels[:, 1].tolist() == [1, 0, 0, 0]
    assert found.soon(np.arange(5), since=1020)[0].tolist() == [2, 3]


def test_only_cascades_that_reached_the_horizon_have_finished():
    found = past([[(0, 1), (5, 2), (79, 3), (80, 4)], [(0, 1), (5, 2)]], [0, 50], [100, 50])
    closed, _, growth = found.finished(since=0)
    assert closed.tolist() == [0] and found.stages.tolist() == [1, 1, 3, 10, 27]
    np.testing.assert_allclose(np.exp2(growth[:, 0]) - 1, [2, 2, 2, 1, 1], atol=1e-5)
    assert not len(found.finished(since=80)[0])


def test_the_daily_rhythm_is_high_in_busy_hours_and_1_over_whole_days():
    mornings = [[(time, 1) for time in range(0, 6 * HOUR, 10)]] * 20
    usual = Usual.fit(past(mornings, np.arange(20) * DAY + 6 * HOUR, [DAY] * 20, DAY))
    start, stop = HOUR * np.array([[7, 14, 5, 18], [9, 20, 53, 36]])
    assert usual.rhythm(start, stop) == pytest.approx([4, 0, 1, 4 / 3], abs=0.03)
