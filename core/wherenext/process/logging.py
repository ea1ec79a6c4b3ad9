"""Logs, one JSON object a line, with nothing in them about anyone."""

import json
import logging
import threading
import traceback
from pathlib import Path

from wherenext.common import clock
from wherenext.errors import WherenextError

_LEVELS = {
    "wherenext": logging.INFO,
    "kafka.net.selector": logging.ERROR,  # it warns whenever we are busy
    "faust.transport.consumer": logging.ERROR,  # its warnings list records
}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": clock.iso(int(record.created * 1000) * 1000),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Another library's error may quote a request, so it gives only its kind and its place.
            is_ours = isinstance(error, WherenextError)
            if not record.name.startswith("wherenext"):
                line["message"] = str(record.msg).partition("\n")[0]
            line["error"] = str(error) if is_ours else type(error).__name__
            line["stack"] = [
                f"{Path(frame.filename).name}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return json.dumps(line)


class _FewerRepeats(logging.Filter):
    """In an outage, Kafka's clients say the same thing many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        source = record.pathname, record.lineno
        if record.name.startswith("wherenext") or record.created > self._said.get(source, 0) + 10:
            self._said[source] = record.created
            return True
        return False


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(_FewerRepeats())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    threading.excepthook = lambda failure: logging.getLogger("threading").error(
        "a thread failed", exc_info=failure.exc_value
    )
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)
