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
