"""The facts that a list may give as reasons: each one's code, its arguments and its English."""

from enum import IntEnum, auto
from string import Formatter

# Each starts at that local hour, and lasts until the next.
PARTS_OF_DAY = {"morning": 5, "midday": 11, "afternoon": 14, "evening": 17, "night": 22}
_WHEN = {"midday": "around midday", "night": "at night"}


class Fact(IntEnum):
    """Its code is its name in lower case. In Recommend, an earlier one is a better reason."""

    ASKED_DIRECTIONS = 0
    VIEWED = auto()
    SEARCHED = auto()
    HABIT = auto()
    USUAL_TIME = auto()
    FREQUENT_TIME = auto()
    VISITS = auto()
    VISITED = auto()
    SAVED = auto()
    LIKE_DIRECTIONS = auto()
    LIKE_SAVED = auto()
    LIKE_VIEWED = auto()
    PEOPLE_GO_AFTER = auto()
    POPULAR_LATELY = auto()
    FAMILIAR_KIND_NEARBY = auto()
    FAMILIAR_KIND = auto()
    POPULAR_NEARBY = auto()
    POPULAR = auto()
    WELL_KNOWN_NEARBY = auto()
    WELL_KNOWN = auto()
    OPEN_NEARBY = auto()
    OPEN = auto()
    NEARBY = auto()
    DISTANCE = auto()
    TO_TRY = auto()
    # Related's.
    PEOPLE_GO_NEXT = auto()
    SAME_BRAND = auto()
    SAME_CATEGORY = auto()
    SHARED_VISITORS = auto()
    SIMILAR_KIND = auto()


# A Fact, and then its arguments in the order of its words. Further values are ignored.
Reason = tuple[int, *tuple[int | str, ...]]

WORDS = {
    Fact.ASKED_DIRECTIONS: "You asked for directions here",
    Fact.VIEWED: "You looked at this recently",
    Fact.SEARCHED: "You searched for “{query}”",
    Fact.HABIT: "You often come here after {place}",
    Fact.USUAL_TIME: "You usually come here {part_of_day}",
    Fact.FREQUENT_TIME: "You often come here {part_of_day}",
    Fact.VISITS: "{visits} of your latest check-ins were here",
    Fact.VISITED: "You have been here before",
    Fact.SAVED: "You saved this",
    Fact.LIKE_DIRECTIONS: "Like {place}, which you asked the way to",
    Fact.LIKE_SAVED: "Like {place}, which you saved",
    Fact.LIKE_VIEWED: "Like {place}, which you looked at",
    Fact.PEOPLE_GO_AFTER: "People come here after {place}",
    Fact.POPULAR_LATELY: "Popular this past week",
    Fact.FAMILIAR_KIND_NEARBY: "Nearby, and a kind of place you go to",
    Fact.FAMILIAR_KIND: "A kind of place you go to",
    Fact.POPULAR_NEARBY: "Popular nearby",
    Fact.POPULAR: "Popular",
    Fact.WELL_KNOWN_NEARBY: "Nearby, and well known",
    Fact.WELL_KNOWN: "Well known",
    Fact.OPEN_NEARBY: "Nearby, and open",
    Fact.OPEN: "Open",
    Fact.NEARBY: "Nearby",
    Fact.DISTANCE: "About {km:,} km away",
    Fact.TO_TRY: "Somewhere to try",
    Fact.PEOPLE_GO_NEXT: "People come here afterwards",
    Fact.SAME_BRAND: "Another branch of {brand}",
    Fact.SAME_CATEGORY: "Same category: {category}",
    Fact.SHARED_VISITORS: "Visitors also come here",
    Fact.SIMILAR_KIND: "A similar kind of place",
}
ARGUMENTS = {
    fact: [name for _, name, _, _ in Formatter().parse(words) if name]
    for fact, words in WORDS.items()
}


def stated(reason: Reason) -> tuple[str, str, dict[str, str]]:
    """In English, its code, and its arguments."""
    fact = Fact(reason[0])
    values = dict(zip(ARGUMENTS[fact], reason[1:], strict=False))
    arguments = {name: str(value) for name, value in values.items()}
    if "part_of_day" in values:
        arguments["part_of_day"] = part = list(PARTS_OF_DAY)[int(values["part_of_day"])]
        values["part_of_day"] = _WHEN.get(part, f"in the {part}")
    if "category" in values:
        values["category"] = arguments["category"].replace("_", " ")
    return WORDS[fact].format(**values), fact.name.lower(), arguments
