"""Lists and maps as people and programs write them in a cell."""

import ast
import csv
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from wherenext.datasets.readers.json_cells import dumps
from wherenext.datasets.readers.table import text_of
from wherenext.errors import InvalidInput

_LABEL_KEYS = ("name", "title", "label", "value", "text")
_HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"\s*=>\s*"((?:[^"\\]|\\.)*)"')
_PAIR = re.compile(r"([^=:]+?)\s*[=:]\s*(.*)", re.DOTALL)


def parse_list(text: str) -> list[str]:
    """JSON, Python's, NumPy's or PostgreSQL's, or parts between semicolons, bars or commas."""
    value = _literal(re.sub(r"(?<=')\s+(?=')", ",", text) if text.startswith("['") else text)
    if isinstance(value, dict):
        value = [value] if any(key in value for key in _LABEL_KEYS) else list(value.values())
    labels = map(_label, value) if isinstance(value, list) else _parts(text)
    return list(dict.fromkeys(filter(None, labels)))


def parse_map(text: str) -> dict[str, str]:
    """JSON, Python's, hstore, or parts such as `wifi=yes`. A bare word's value is "yes"."""
    value = _literal(text)
    if isinstance(value, list) and all(isinstance(e, dict) and "key" in e for e in value):
        value = {str(entry["key"]): entry.get("value") for entry in value}  # as BigQuery has it
    if isinstance(value, dict):
        return {str(key): _text(each) for key, each in value.items() if each is not None}
    if pairs := _HSTORE_PAIR.findall(text):
        return {key: re.sub(r"\\(.)", r"\1", each) for key, each in pairs}
    entries = {}
    for part in parse_list(text):
        pair = _PAIR.fullmatch(part)
        entries[pair[1] if pair else part] = pair[2] if pair else "yes"
    return entries


def _literal(text: str) -> Any:
    if text[0] in "[{":
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        unreadable = ValueError, SyntaxError, TypeError, MemoryError, RecursionError
        with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    return None


def _parts(text: str) -> list[str]:
    if text[0] + text[-1] in ("[]", "{}"):
        text = text[1:-1]
    unquoted = re.sub(r'"[^"]*"', "", text)
    # Commas part the items only where nothing stronger does.
    separator = next((mark for mark in ";|；、" if mark in unquoted), None)
    lines = text.splitlines()
    if separator or len(lines) == 1:
        rows = csv.reader(lines, delimiter=separator or ",", skipinitialspace=True)
        lines = [part for row in rows for part in row]
    return list(map(str.strip, lines))


def _label(item: Any) -> str:
    if isinstance(item, dict):
        label = next((item[key] for key in _LABEL_KEYS if item.get(key)), None)
        if label is None:
            raise InvalidInput(f"the list item {_text(item)[:80]} has no name or title")
        return _text(label)
    return "" if item is None else _text(item)


def _text(value: Any) -> str:
    try:
        text = dumps(value) if isinstance(value, dict | list | bool) else text_of(value)
    except TypeError:  # Python's own, such as a set
        text = str(value)
    return text.encode(errors="replace").decode().strip()
