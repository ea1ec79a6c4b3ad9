"""What a newcomer sees once the system is serving."""

import heapq
import json
import os
import shlex
import sys
import threading
import webbrowser
from pathlib import Path

from wherenext.common import clock
from wherenext.datasets.dataset import Dataset
from wherenext.domain.kinds import CHECK_INS, EVENT_KINDS, INTERACTIONS, QUERIES
from wherenext.gateway.map_page import DemoHints
from wherenext.local.printing import print_places, print_suggestions
from wherenext.settings import Settings
from wherenext.transport.api import Handlers
from wherenext.v1.recommender_pb2 import RecommendRequest, SuggestRequest

_SUGGESTED_USERS = 50


def hints_of(dataset: Dataset, is_generated: bool) -> DemoHints:
    """People with a varied recent past."""
    kind = next((k for k in (CHECK_INS, INTERACTIONS) if dataset.events(k)), QUERIES)
    by_user = dataset.events(kind)
    variety = {user: len({e.subject for e in events[-30:]}) for user, events in by_user.items()}
    spots = {p.place_id: p.location for p in dataset.places if p.HasField("location")}
    users = {}
    for user in heapq.nlargest(_SUGGESTED_USERS, variety, key=variety.__getitem__):
        last = by_user[user][-1]
        place_id = kind.subject.item_id(last.subject)
        spot = last.as_query(user).location if kind is QUERIES else spots.get(place_id)
        users[user] = clock.zone_name(spot.latitude, spot.longitude) if spot else "UTC"
    timelines = [events for kind in EVENT_KINDS for events in dataset.events(kind).values()]
    return DemoHints(
        users, max((events[-1].time for events in timelines), default=0) // 1000, is_generated
    )


async def welcome(
    settings: Settings,
    handlers: Handlers,
    addresses: dict[str, str],
    hints: DemoHints,
    opens_page: bool,
) -> None:
    request = RecommendRequest(user_id=next(iter(hints.users), "ada"), limit=5)
    scheme = "https" if settings.tls_cert_file else "http"
    http = f"{scheme}://{settings.address(settings.http_port)}"
    grpc = settings.address(settings.grpc_port)
    answer = await handlers["Recommend"](request)
    print(
        "\nwherenext is serving"
        + (" a generated city: nothing in it is real." if hints.is_generated else ".")
    )
    for name, address in {
        "Map and HTTP": http,
        "gRPC": grpc,
        **addresses,
        "Home": settings.home,
    }.items():
        print(f"  {name:17} {address}")
    print()
    if answer.places:
        print_places(request.user_id, answer)
    searches = await handlers["Suggest"](
        SuggestRequest(user_id=request.user_id, limit=request.limit)
    )
    if searches.suggestions:
        print_suggestions(request.user_id, searches)

    question = json.dumps({"user_id": request.user_id, "limit": request.limit})
    # Somewhere else than where they are, so that the next answer differs.
    elsewhere = max(answer.places, key=lambda place: place.distance_meters, default=None)
    check_in = {
        "user_id": request.user_id,
        "place_id": elsewhere.place_id if elsewhere else "cafe-1",
        "event_time": clock.iso(clock.now() // clock.SECOND * clock.SECOND),
    }
    program = str(Path(sys.executable).with_name("wherenext"))
    print("Ask, check in, and ask again:")
    for command in (
        ["curl", f"{http}/v1/recommend", "-d", question],
        ["curl", f"{http}/v1/events", "-d", json.dumps({"check_ins": [check_in]})],
        ["grpcurl", "-plaintext", "-d", question, grpc, "wherenext.v1.Recommender/Recommend"],
        [program, "recommend", "--address", grpc, "--", request.user_id],
        [program, "suggest", "--address", grpc, "--", request.user_id, "co"],
    ):
        print(" ", shlex.join(command))
    if settings.service_key_list:
        print("With curl and grpcurl, add -H 'Authorization: Bearer KEY'.")
    print("\nCtrl-C stops it.", flush=True)
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if opens_page and has_screen and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[http], daemon=True).start()  # it may block
