"""The words by which apps' exports say what kind of event a row is."""

import re

from wherenext.datasets.readers.columns import plain
from wherenext.domain.interactions import DIRECTIONS, DISMISS, INTERACTION_KINDS, SAVE, VIEW

CHECK_IN, QUERY, SKIP = "checkin", "query", "skip"
FILE_OF = {CHECK_IN: "checkins", QUERY: "queries"} | dict.fromkeys(
    INTERACTION_KINDS, "interactions"
)

_THING = "(place|venue|poi|item|content|listing|business|page)?(details?|card)?"
_ASKED = "(request(ed)?|click(ed)?|tap(ped)?|open(ed)?|start(ed)?|get)"
_LIST = "(favou?rites?|wishlist|bookmarks|saved)"
_ACTIONS = {
    VIEW: "view(s|ed)?|click(s|ed)?|tap(s|ped)?|open(ed)?|selected|select(?=item|content|place)",
    SAVE: f"(save|favou?rite|like)[sd]?|bookmark(s|ed)?|starred|add(ed)?to{_LIST}|{_LIST}add(ed)?",
    DIRECTIONS: f"{_ASKED}?(directions?|navigation){_ASKED}?|navigated?(to)?|route{_ASKED}",
    DISMISS: "dismiss(ed|als?)?|hide|notinterested|dislike[sd]?",
}
_PATTERNS = {
    CHECK_IN: "(user|place|venue)?(check(ed)?in|visit(ed)?|arriv(al|ed))s?(created)?",
    QUERY: "(user|place)?(search(ed)?|query|searchquery)(submitted|performed)?",
    **{kind: f"(user)?{_THING}({words}){_THING}" for kind, words in _ACTIONS.items()},
}
# Things that users do, which are none of those, or could be several.
_OTHERS = (
    f"(user)?{_THING}(check(ed)?out|impression|(block|shar)(e|ed)?|call(ed)?"
    f"|un(save|favou?rite|like)d?){_THING}"
)


def kind_named(word: str) -> str | None:
    text = plain(word)
    return next((kind for kind, pattern in _PATTERNS.items() if re.fullmatch(pattern, text)), None)


def is_an_event(word: str) -> bool:
    """Whether it names something that a user did, of a known kind or not."""
    return bool(kind_named(word) or re.fullmatch(_OTHERS, plain(word)))
