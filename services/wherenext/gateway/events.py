"""The Events service."""

from functools import partial

from wherenext.gateway.delete_events import delete_events
from wherenext.gateway.lookups import get_place, get_user
from wherenext.gateway.publish import Publisher
from wherenext.gateway.removals import Removals
from wherenext.storage.log import Log
from wherenext.storage.store import Store
from wherenext.transport.api import Handlers


def events_handlers(log: Log, store: Store) -> Handlers:
    removals = Removals(log, store)
    return {
        "Publish": Publisher(log, store).publish,
        "GetUser": partial(get_user, store),
        "DeleteUser": removals.delete_user,
        "DeleteEvents": partial(delete_events, log, store),
        "MergeUsers": removals.merge_users,
        "GetPlace": partial(get_place, store),
        "DeletePlace": removals.delete_place,
        "BanPhrase": removals.ban_phrase,
        "UnbanPhrase": removals.unban_phrase,
    }
