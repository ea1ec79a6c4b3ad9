"""Questions and a catalogue in this process, for the parts that time a model without a server."""

import itertools

import numpy as np

from benchmarks import world
from wherenext.common import clock
from wherenext.domain.window import Window, parse_window, user_hash
from wherenext.ranking.recommend.past import place_history
from wherenext.ranking.recommend.request import RecommendInput


def catalogue_of(dataset, copies=1):
    catalogue = dataset.catalogue()
    visited = ({event.subject for event in events} for events in dataset.check_ins.values())
    rows = [catalogue.rows[place] for places in visited for place in places]
    catalogue.count_visitors(np.array(rows), np.array(rows))
    originals, user_count = (
        catalogue.places[1:],
        catalogue.visitor_count[1 : len(catalogue)].tolist(),
    )
    for copy in range(1, copies):
        for place, visitors in zip(world.copied_places(originals, copy), user_count, strict=True):
            catalogue.put(place, visitors)
    return catalogue


def requests_of(dataset, catalogue, vocabulary, count, copies=1):
    requests, users = [], itertools.cycle(dataset.check_ins.items())
    for number, (user, events) in zip(range(count), users, strict=False):
        window = Window().merged(world.copied_visits(events, number % copies))
        history = place_history(parse_window(window.encode()), catalogue, None)
        requests.append(RecommendInput(vocabulary.user(user_hash(user)), history, clock.now()))
    return requests
