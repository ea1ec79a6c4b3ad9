"""Answers as tables, for the welcome and for the commands."""

from wherenext.common.console import print_table
from wherenext.v1.recommender_pb2 import RecommendResponse, SuggestResponse


def print_suggestions(user_id: str, response: SuggestResponse) -> None:
    print_table(
        ("Query", "Score", "Place"),
        ((entry.text, f"{entry.score:.3f}", entry.place_id) for entry in response.suggestions),
        f"What {user_id} searches for next, from {response.model_version or 'the fallback'}:",
    )


def print_places(user_id: str, response: RecommendResponse) -> None:
    print_table(
        ("Place", "Category", "Score", "Away", "Open", "Why"),
        (
            (
                *(place.name or place.place_id, place.category, f"{place.score:.3f}"),
                f"{place.distance_meters / 1000:.1f} km"
                if place.HasField("distance_meters")
                else "",
                ("yes" if place.is_open else "no") if place.HasField("is_open") else "",
                place.reason,
            )
            for place in response.places
        ),
        f"Where {user_id} goes next, from {response.model_version or 'the fallback'}:",
    )
