"""Check-ins that no backend has vouched for, because they came with a user's own token.

Anyone with a token can check in at a guessed id, so these never open a place that strangers may
not see. In windows and in the archive, their subject is the place's id with a mark before it.
"""

MARK = "\0"  # no id starts with it; it sorts first, so a verified copy of the same event wins


def place_id_of(subject: str) -> str:
    return subject.removeprefix(MARK)
