"""A large catalogue made of copies of a real city, with the real city's model.

Each copy keeps its places' learnt vectors and visitors, so that rankings are as hard to guess as
the city's own. Copies that share a site lie on top of one another, a little apart.
"""

import math
from dataclasses import replace

import numpy as np
from onnx import helper, load_from_string, numpy_helper

from wherenext.ranking.vocabulary import Vocabulary
from wherenext.v1.resources_pb2 import Place

SITES = 60


def copy_count(dataset, places):
    return math.ceil(places / len(dataset.places))


def copied_places(places, copy):
    """One name in three is a chain's, the same in every copy."""
    site, chance = copy % SITES, np.random.default_rng(copy)
    shifts = chance.normal(0, 0.002 * (copy >= SITES), (len(places), 2))
    shifts += -3 * (site // 12), 6 * (site % 12)
    for number, (place, (north, east)) in enumerate(zip(places, shifts.tolist(), strict=True)):
        moved = Place()
        moved.CopyFrom(place)
        moved.place_id = copied_id(place.place_id, copy)
        moved.name = f"{place.name} {copy}" if number % 3 else place.name
        moved.location.latitude += north
        moved.location.longitude += east
        yield moved


def copied_id(name, copy):
    return f"{name}/{copy}" if copy else name


def copied_visits(events, copy):
    return [event._replace(subject=copied_id(event.subject, copy)) for event in events]


def widened(bundle, copies):
    """The bundle, with every copy of a place leading to the original's vector."""
    known = bundle.vocabulary.names["places"]
    names = [copied_id(name, copy) for copy in range(copies) for name in ("", *known)][1:]
    encode = load_from_string(bundle.graphs["encode"])
    for node in encode.graph.node:
        node.input[:] = ["original" if name == "place" else name for name in node.input]
    encode.graph.initializer.append(numpy_helper.from_array(np.array(len(known) + 1), "known"))
    encode.graph.node.insert(0, helper.make_node("Mod", ["place", "known"], ["original"]))
    return replace(
        bundle,
        vocabulary=Vocabulary(bundle.vocabulary.names | {"places": names}),
        graphs={**bundle.graphs, "encode": encode.SerializeToString()},
    )
