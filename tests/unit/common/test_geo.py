import numpy as np
import pytest

from wherenext.common import geo


def test_distances_follow_the_surface():
    london, sydney = np.array(geo.point(51.5074, -0.1278)), np.array(geo.point(-33.8688, 151.2093))
    assert geo.surface_meters(london, sydney) == pytest.approx(16_994_000, rel=1e-3)
