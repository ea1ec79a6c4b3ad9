"""A place's hours, which are in OpenStreetMap's syntax and the place's local time."""

from functools import lru_cache

import opening_hours


@lru_cache(maxsize=4096)
def is_readable(hours: str) -> bool:
    """Hours that are not count as unknown."""
    return opening_hours.validate(hours)
