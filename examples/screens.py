"""Builds each screen of an app, for one user. Start `wherenext demo`, and then run this.

For other data: python examples/screens.py USER LATITUDE LONGITUDE
"""

import os
import sys
import time

from wherenext.client import Client

# People's next new place is often a station or an airport, which is nothing to discover.
ON_THE_WAY = ["Airport", "Train Station", "Subway", "Bus Station", "Road", "Bridge", "Office"]
NEW_FOR_YOU = {"exclude_visited": True, "exclude_categories": ON_THE_WAY}


def show(title, answer):
    print(f"\n{title}")
    for place in answer.places:
        print(f"  {place.name:<32} {place.distance_meters:>6.0f} m  {place.reason}")
    return answer


def home_feed(client, user, here):
    """Each row leaves out what the rows above it show, and has a hit rate of its own."""
    rows, shown = {}, []
    for title, surface, options in (
        ("Your usual", "usual", {"only_visited": True}),
        ("New for you", "new", NEW_FOR_YOU),
        ("Open near here", "open", {"only_open": True, "radius_meters": 2000}),
    ):
        asked = {"location": here, "limit": 4, "exclude_place_ids": shown, "surface": surface}
        rows[surface] = show(title, client.recommend(user, **asked, **options))
        shown += [place.place_id for place in rows[surface].places]
    return rows


def map_screen(client, user, here):
    """The map has been dragged to the north. Distances are still from the user."""
    latitude, longitude = here
    corners = (latitude + 0.005, longitude - 0.02), (latitude + 0.03, longitude + 0.02)
    options = {"viewport": corners, "exclude_categories": ["Office"], "surface": "map"}
    show("On the map", client.recommend(user, location=here, limit=5, **options))


def long_list(client, user, here):
    """Each page repeats the first one's request, even if the user has walked on since."""
    token = ""
    for number in (1, 2, 3):
        page = client.recommend(user, location=here, limit=3, page_token=token, surface="all")
        if not (token := show(f"Page {number}", page).next_page_token):
            break


def search_results(client, user, here):
    """Your own search finds the places, and this puts them in the user's order."""
    found = [each.place_id for each in client.suggest(user, "b", location=here).suggestions]
    if found := list(filter(None, found)):  # with no ids, it would rank the whole catalogue
        options = {"place_ids": found, "boosts": {found[-1]: 3}, "surface": "search"}
        show("Search results, re-ranked", client.recommend(user, location=here, **options))


def place_page(client, user, place, list_id):
    """`list_id` gives the list that led here the credit."""
    client.interact(user, place.place_id, "view", list_id=list_id)
    for title, relation in (("People go next to", "next"), ("Similar places", "similar")):
        related = client.related(place.place_id, relation, user_id=user, limit=3, surface=relation)
        show(f"{place.name}: {title}", related)


def save_and_dismiss(client, user, here, row):
    liked, disliked = (place.place_id for place in row.places[:2])
    client.interact(user, liked, "save", list_id=row.list_id)
    client.interact(user, disliked, "dismiss", list_id=row.list_id)
    while disliked not in (marks := client.get_user(user)).dismissed_place_ids:
        time.sleep(0.1)  # events take effect a moment after they are published
    print(f"\nSaved: {', '.join(marks.saved_place_ids)}; dismissed: {disliked}")
    again = client.recommend(user, location=here, limit=4, surface="new", **NEW_FOR_YOU)
    show("New for you, after that", again)
    client.delete_events(user, place_ids=[liked, disliked], kinds=["save", "dismiss"])  # undo


def main(user="user-1", latitude=40.4168, longitude=-3.7038):
    address, token = os.environ.get("GRPC", "127.0.0.1:50051"), os.environ.get("TOKEN", "")
    here = float(latitude), float(longitude)
    with Client(address, token=token) as client:
        new = home_feed(client, user, here)["new"]
        map_screen(client, user, here)
        long_list(client, user, here)
        search_results(client, user, here)
        if len(new.places) > 1:
            place_page(client, user, new.places[0], new.list_id)
            save_and_dismiss(client, user, here, new)


if __name__ == "__main__":
    main(*sys.argv[1:])
