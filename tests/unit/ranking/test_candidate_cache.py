import weakref

import numpy as np

from wherenext.ranking.candidate_cache import CandidateCache
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.spatial_index import SpatialIndex


def test_ever_new_locations_keep_only_a_few_megabytes_of_the_newest_pools():
    catalogue, made = Catalogue(), []
    cache, area = CandidateCache(catalogue), SpatialIndex(catalogue).everywhere()

    def choose(_):
        made.append(weakref.ref(pool := np.zeros(100_000, np.uint8)))
        return pool

    for km in (*range(0, 3000, 10), 2990):
        cache.get(None, np.array([km, 0.0, 0.0]), area, choose)
    assert len(made) == 300
    assert 4e6 < sum(pool().nbytes for pool in made if pool() is not None) < 9e6
