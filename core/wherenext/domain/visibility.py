"""Who may see a place or a phrase. Serving, GetUser, training and evaluation all ask here."""

import math
from typing import Any

from wherenext.domain.dwellings import is_dwelling
from wherenext.v1.resources_pb2 import Place, Withheld

MIN_USERS_TO_GO_PUBLIC = 20  # verified ones; five could be one family
# Verified people, before strangers learn what they did at public places: went from one to another,
# went to both, or came lately.
MIN_USERS_FOR_A_PATTERN = 5


def is_visible(
    user_count: Any,
    min_users: Any = MIN_USERS_TO_GO_PUBLIC,
    *,
    is_hidden: Any = False,
    is_own: Any = False,
) -> Any:
    """The privacy rule, for one item or for arrays of them. By default the viewer is a stranger.

    `user_count` distinct users have a verified check-in there or query for it, and `min_users` must
    have before strangers may see it. It `is_own` if a check-in of the viewer's `opens` the place,
    or if they have made that query.
    """
    is_not_hidden = is_hidden ^ True  # `not`, in a form that also takes arrays
    return is_not_hidden & (is_own | (user_count >= min_users))


def opens(verified_visit: int, moved: int) -> bool:
    """Whether a verified check-in at that time shows its visitor a place that last moved then."""
    return verified_visit > moved


def withholds_more(after: Place, before: Place) -> bool:
    """Whether a change takes a place from some who could see it."""
    return after.hidden > before.hidden or min_visitors(after) > min_visitors(before)


def why_withheld(place: Place, verified_visitors: int) -> "Withheld.ValueType":
    """From strangers. 0 if it is not."""
    if not place.HasField("location"):
        return Withheld.WITHHELD_NO_LOCATION
    if is_visible(verified_visitors, needed := min_visitors(place), is_hidden=place.hidden):
        return Withheld.WITHHELD_UNSPECIFIED
    if place.hidden:
        return Withheld.WITHHELD_HIDDEN
    if place.private:
        return Withheld.WITHHELD_PRIVATE
    return Withheld.WITHHELD_DWELLING if needed == math.inf else Withheld.WITHHELD_FEW_VISITORS


def min_visitors(place: Place) -> float:
    """A place's `min_users`."""
    if place.HasField("private"):
        return math.inf if place.private else 0
    return math.inf if is_lived_in(place) else MIN_USERS_TO_GO_PUBLIC


def is_lived_in(place: Place) -> bool:
    """Whether any of its categories is a dwelling or a shelter."""
    return is_dwelling(place.category) or any(map(is_dwelling, place.categories))
