"""The candidates for a prefix that has too many matches to score them all."""

from collections import Counter

import numpy as np

from tests.support.builders import MADRID, TOKYO, north_of, place
from wherenext.common import geo
from wherenext.domain.text import START
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.spatial_index import SpatialIndex
from wherenext.ranking.suggest.candidates import POOL_SIZE, SuggestCandidates
from wherenext.ranking.suggest.catalogue import PhraseCatalogue


def test_the_best_kind_of_match_comes_first_and_then_the_near_and_the_popular():
    catalogue = Catalogue()
    for n in range(POOL_SIZE):
        catalogue.put(place(f"bar madrid {n}", private=False), 10)
        catalogue.put(place(f"bar tokyo {n}", TOKYO, private=False), 10)
    catalogue.put(place("bar famous", north_of(MADRID, 3), private=False), 100_000)
    catalogue.put(place("famous bar", private=False), 100_000)
    phrases = PhraseCatalogue(catalogue)
    phrases.spatial_index = SpatialIndex(catalogue, small=0)
    phrases.follow_catalogue()
    candidates = SuggestCandidates(phrases)

    def second_words(at):
        rows, kinds = candidates.matching(
            "bar", False, np.array(geo.point(at.latitude, at.longitude))
        )
        assert set(kinds) == {START} and (np.diff(rows) > 0).all()
        return Counter(phrases.keys[row].split()[1] for row in rows)

    assert second_words(MADRID) == {"madrid": POOL_SIZE - 1, "famous": 1}
    assert second_words(TOKYO) == {"tokyo": POOL_SIZE}
