"""HTTP bodies: the proto3 JSON form of the API's messages."""

import json
from typing import Any

from google.protobuf import json_format

from wherenext.errors import InvalidInput
from wherenext.transport.api import MAX_ITEMS, Method, in_turns
from wherenext.v1.events_pb2 import PublishResponse

Malformed = dict[tuple[str, int], str]  # the reason, by list and index


def read_object(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InvalidInput("the body must be a JSON object")
    return fields


async def parse(fields: dict[str, Any], method: Method) -> tuple[Any, Malformed]:
    """A malformed item of a batch must not fail its neighbours, so it is replaced by an empty one.

    The service refuses the empty one, and `render` then gives the real reason.
    """
    message, malformed = method.request_type(), {}
    lists = {name: len(value) for name, value in fields.items() if isinstance(value, list)}
    if (count := sum(lists.values())) > MAX_ITEMS:  # now, because parsing them would take seconds
        raise InvalidInput(
            f"{', '.join(lists)[:200]} hold {count} items, and the limit is {MAX_ITEMS}"
        )
    if method.is_batch:
        for field in message.DESCRIPTOR.fields:
            for name in dict.fromkeys([field.name, field.json_name]):
                items = getattr(message, field.name)
                given = fields.pop(name) if isinstance(fields.get(name), list) else ()
                async for item in in_turns(given):
                    try:
                        _merge(item, items.add())
                    except InvalidInput as error:
                        items[-1].Clear()
                        malformed[field.name, len(items) - 1] = str(error)
    _merge(fields, message)
    return message, malformed


def render(response: Any, malformed: Malformed) -> str:
    if isinstance(response, PublishResponse):
        for rejection in response.rejected:
            rejection.reason = malformed.get((rejection.list, rejection.index), rejection.reason)
    else:
        for (_, index), reason in malformed.items():
            response.responses[index].error = reason
    fields = json_format.MessageToDict(response, always_print_fields_with_no_presence=True)
    return json.dumps(fields)


def _merge(fields: object, message: Any) -> None:
    if not isinstance(fields, dict):
        raise InvalidInput("each item must be a JSON object")
    try:
        json_format.ParseDict(fields, message)
    except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        raise InvalidInput(str(error)[:1000].encode(errors="replace").decode()) from None
    except SystemError:  # how protobuf's C code fails on half a surrogate pair
        raise InvalidInput("a field's name is not valid Unicode") from None
