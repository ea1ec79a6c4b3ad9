"""The indexes of a large catalogue, against a pass over all of it."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.builders import MADRID, place
from wherenext.common import geo
from wherenext.domain.text import NO_MATCH, match
from wherenext.ranking.base import FAR_KM
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.spatial_index import SpatialIndex
from wherenext.ranking.suggest.catalogue import UNKNOWN_KM, PhraseCatalogue
from wherenext.v1.resources_pb2 import Location

NAMES = ["Sol", "Sol Bar", "Bar Sol", "Luna", "Bar Luna", "Solar"]


def somewhere(chance):
    north, east = chance.choice([(MADRID.latitude, MADRID.longitude), (-16, 179), (87, 0)])
    return Location(
        latitude=north + chance.uniform(-2, 2),
        longitude=(east + chance.uniform(-2, 2) + 180) % 360 - 180,
    )


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_they_stay_right_as_places_appear_move_go_and_are_renamed(seed):
    chance, catalogue = random.Random(seed), Catalogue()
    phrases = PhraseCatalogue(catalogue)
    phrases.spatial_index = SpatialIndex(catalogue, small=0)
    for _ in range(12):
        for _ in range(15):
            update = place(f"p{chance.randrange(60)}", somewhere(chance), name=chance.choice(NAMES))
            update.hidden = chance.random() < 0.2
            catalogue.put(update, visitor_count=chance.choice([0, 9, 9]))
        phrases.follow_catalogue()
        here, public = (
            np.array(catalogue.position(somewhere(chance)).point),
            np.flatnonzero(catalogue.public),
        )
        km = geo.chord_km(catalogue.points[public], here)
        assert (
            set(public[km < FAR_KM]) <= set(phrases.spatial_index.around(here).rows) <= set(public)
        )

        for name in NAMES:
            its = km[[catalogue.places[row].name == name for row in public]]
            [[found]] = phrases.nearest_km(np.array([[phrases.row(name)]]), here[None])
            nearest = min(its.min(), FAR_KM) if len(its) else UNKNOWN_KM
            assert abs(min(found, FAR_KM) - nearest) < 1e-3
        for prefix in ("", "s", "sol ", "bar l"):
            kinds = {
                row: match(phrases.keys[row], prefix, False)
                for row in np.flatnonzero(phrases.public)
            }
            expected = [[row, kind] for row, kind in kinds.items() if kind != NO_MATCH]
            assert phrases.matches(prefix, False).T.tolist() == expected
