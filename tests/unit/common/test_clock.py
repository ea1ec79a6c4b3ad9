from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherenext.common import clock

ZONES = clock.Zones()


CITIES = {
    "America/New_York": (40.75, -73.99),
    "Asia/Kathmandu": (27.7, 85.32),
    "Australia/Sydney": (-33.87, 151.2),
}


@given(
    st.sampled_from(list(CITIES)), st.integers(1, 4 * 10**9) | st.integers(1331449000, 1331449400)
)
def test_hours_are_local_to_the_place(zone, second):
    local = datetime.fromtimestamp(second, ZoneInfo(zone))
    [hour] = ZONES.hour_of_week(
        np.array([ZONES.at(*CITIES[zone])]), np.array([second * clock.SECOND])
    )
    assert hour == pytest.approx(local.weekday() * 24 + local.hour + local.minute / 60, abs=0.02)


class CountingZone(ZoneInfo):
    conversions = 0

    def fromutc(self, moment):
        self.conversions += 1
        return super().fromutc(moment)


@pytest.mark.parametrize(
    "name",
    ["Europe/Madrid", "Africa/Casablanca", "America/Boa_Vista", "Asia/Gaza", "Pacific/Apia"],
)
def test_each_change_of_offset_is_found_to_the_second_with_few_conversions(name):
    zone, counting = ZoneInfo(name), CountingZone.no_cache(name)
    starts, offsets = np.array(clock._offset_changes(counting)).T
    seconds = [*starts, *(starts[1:] - 1), *range(0, clock.END_OF_TIME // clock.SECOND, 400_000)]
    expected = [datetime.fromtimestamp(int(s), zone).utcoffset().total_seconds() for s in seconds]
    assert offsets[starts.searchsorted(seconds, "right") - 1].tolist() == expected
    assert counting.conversions < 5000  # sampling every six days would take 8,000
