"""A check-in that rests on its user's word alone.

Anyone with a token can check in at a guessed id, so a claim never opens a place that strangers may
not see. In windows and the archive its subject is the place's id behind a mark.
"""

UNVERIFIED_MARK = (
    "\0"  # no id starts with it; and it sorts first, so a backend's copy of an event stands
)


def place_id_of(subject: str) -> str:
    return subject.removeprefix(UNVERIFIED_MARK)
