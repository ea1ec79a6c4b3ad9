"""Makes places public that have no flag, dwellings and shelters aside."""

from wherenext.domain.visibility import is_lived_in
from wherenext.v1.resources_pb2 import Place


def made_public(updates: list[Place]) -> list[Place]:
    """The flag goes in an undated update, which cannot loosen one that Publish has set."""
    flagged = {update.place_id for update in updates if update.HasField("private")}
    lived_in = {update.place_id for update in updates if is_lived_in(update)}
    added = []
    for update in updates:
        if update.place_id not in flagged:
            flagged.add(update.place_id)
            if not update.undated:
                time = update.update_time
                added.append(update := Place(place_id=update.place_id, update_time=time))
            update.private, update.undated = update.place_id in lived_in, True
    return updates + added
