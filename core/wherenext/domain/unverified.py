"""Events that no backend has vouched for, because they came with a user's own token.

Anyone with a token can check in at a guessed id or search for a guessed text, so these never open a
place or help to make anything public. In windows and in the archive, their subject has a mark
before it.
"""

MARK = "\0"  # no id or query starts with it; it sorts first, so a verified copy of an event wins


def unmarked(subject: str) -> str:
    return subject.removeprefix(MARK)


def is_verified(subject: str) -> bool:
    return not subject.startswith(MARK)
