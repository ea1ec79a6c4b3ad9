"""The rules that a list gets unless its request says otherwise."""

from wherenext.common import clock, geo
from wherenext.domain.validation import CLOCK_TOLERANCE
from wherenext.ranking.catalogue import Catalogue
from wherenext.ranking.recommend.request import RecommendInput, Rules

MAX_PER_BRAND = 2
_SOON = 30 * clock.MINUTE  # a later visit may well be a return to where the user is now
_STAY, _LONG_STAY = 3 * clock.HOUR, 12 * clock.HOUR
_AT_KM, _LEFT_KM = 0.05, 0.3


def switch_on_defaults(asked: RecommendInput, catalogue: Catalogue) -> None:
    """`asked.here` must be the user's own location, or None. `asked.now` defaults to its time."""
    asked.now = asked.now or asked.time
    if asked.here:
        asked.position = asked.here.point
    elif len(asked.history.rows):
        asked.position = tuple(catalogue.points[asked.history.rows[0]].tolist())
    current = _current_place(asked, catalogue)
    asked.rules = Rules(current, minds_hours=True, max_per_brand=MAX_PER_BRAND)


def _current_place(asked: RecommendInput, catalogue: Catalogue) -> int:
    """That of a recent check-in, unless the location is elsewhere; or an own place at the location.

    Never a place that the user has not been to: a phone cannot tell one from its neighbours.
    """
    rows = asked.history.rows
    if not len(rows) or asked.time > asked.now + _SOON:
        return 0
    last, since = int(rows[0]), asked.time - int(asked.history.latest[0])
    if since < -CLOCK_TOLERANCE:
        return 0
    if asked.here is None:
        return last if since <= _STAY else 0
    km = geo.chord_of_product(catalogue.points.take(rows, axis=0) @ asked.here.point)
    if km[0] <= (_AT_KM if since > _STAY else _LEFT_KM) and since <= _LONG_STAY:
        return last
    nearest = km.argmin()
    return int(rows[nearest]) if km[nearest] <= _AT_KM else 0
