import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cassubts.model.study.hindsight import find_peaks
from cassubts.model.study.options import PeakRule
from cassubts.pipeline.ragged import Ragged, offsets_of


def peaks_of(*series, k=4, w=2, m=10):
    """Return (interval, height) of each series' peaks. Entries fall on the last second of their minute."""
    times = [np.repeat(np.arange(len(counts)) * 60 + 59, counts) for counts in series]
    entries = Ragged(offsets_of(np.array([len(each) for each in times])), {"time": np.concatenate(times)})
    found = find_peaks(entries, PeakRule(k, w, m, 60, len(series[0])))
    pairs = list(zip(found["interval"].tolist(), found["height"].tolist(), strict=True))
    return [pairs[start:stop] for start, stop in zip(found.offsets, found.offsets[1:], strict=False)]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param([5] * 10, [], id="flat"),
        pytest.param([0] * 10, [], id="empty"),
        pytest.param([1, 1, 1, 7, 1, 1, 1, 1], [(3, 7)], id="exactly four times the mean of 1.75"),
        pytest.param([1, 1, 1, 7, 1, 1, 1, 2], [], id="just under four times the mean"),
        pytest.param([50, *[0] * 18, 30], [(0, 50), (19, 30)], id="at both ends"),
        pytest.param([50, 0, 30, *[0] * 17], [(0, 50)], id="within w of a taller one"),
        pytest.param([50, 0, 0, 30, *[0] * 16], [(0, 50), (3, 30)], id="just past w"),
        pytest.param([30, 0, 45, 0, 60, *[0] * 25], [(4, 60)], id="overtopped by what is no peak itself"),
        pytest.param([0, 40, 40, *[0] * 17], [(1, 40)], id="the first of a plateau"),
        pytest.param([50, 0, 0, 40, *[0] * 16], [(0, 50)], id="heights exactly m apart"),
        pytest.param([50, 0, 0, 39, *[0] * 16], [(0, 50), (3, 39)], id="heights more than m apart"),
        pytest.param([50, 0, 0, 42, 0, 0, 35, *[0] * 23], [(0, 50), (6, 35)], id="m counts from the last one kept"),
    ],
)
def test_worked_cases(counts, expected):
    assert peaks_of(counts) == [expected]


def by_definition(counts, k, w, m):
    peaks = []
    for at, height in enumerate(counts):
        before, after = counts[max(at - w, 0) : at], counts[at + 1 : at + w + 1]
        highest = height > max(before, default=0) and height >= max(after, default=0)
        if highest and height * len(counts) >= k * sum(counts) and (not peaks or abs(height - peaks[-1][1]) > m):
            peaks.append((at, height))
    return peaks


@given(
    st.lists(st.lists(st.sampled_from([0, 0, 0, 1, 2, 9, 20, 31]), min_size=16, max_size=16), min_size=1, max_size=5),
    st.sampled_from([0, 1.5, 4]),
    st.integers(1, 20),
    st.sampled_from([-1, 0, 10]),
)
def test_a_batch_follows_the_definition(series, k, w, m):
    assert peaks_of(*series, k=k, w=w, m=m) == [by_definition(counts, k, w, m) for counts in series]
