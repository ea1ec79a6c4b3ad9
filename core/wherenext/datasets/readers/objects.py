"""Reads JSON: a document with a list of objects in it, or an object on each line."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import ijson

from wherenext.datasets.readers.columns import Layout, describe_missing, plain
from wherenext.datasets.readers.table import Row, Table, open_file, text_of
from wherenext.errors import InvalidInput

_RECORD_MARK = "\x1e"  # starts each line of a GeoJSON sequence
# Longer GeoJSON and Overpass documents are parsed a row at a time, by a parser that takes no NaN.
MOST_HELD_CHARACTERS = 1 << 24
_STREAMED = re.compile(r'\s*\{[^\[]*?"(features|elements)"\s*:\s*\[')
_DEGREES = {"lat", "latitude", "lon", "lng", "long", "longitude"}


class Objects(Table):
    def __init__(self, path: Path, layout: Layout, is_lines: bool) -> None:
        super().__init__(path)
        self._layout, self._streamed = layout, ""
        self._held: list[Any] | None = None
        with self._open() as text:
            start = text.read(MOST_HELD_CHARACTERS)
            if _are_lines(start[: 1 << 20], is_lines):
                return
            match = _STREAMED.match(start) if len(start) == MOST_HELD_CHARACTERS else None
            if match and match[0].count("{") == match[0].count("}") + 1:  # so the key is outermost
                self._streamed = match[1]
            else:
                self._held = self._rows_of(json.loads(start + text.read()))

    @cached_property
    def columns(self) -> list[str]:
        return list({column: None for row in self.rows() for column in row.cells})

    def rows(self) -> Iterator[Row]:
        for number, item in self._items():
            if not isinstance(item, dict):
                yield Row(number, {}, item, "it is not a JSON object")
            elif _is_feature(item):
                self.has_features = True
                yield Row(number, _feature_cells(item), item)
            else:
                yield Row(number, _cells(item), item)

    def _open(self) -> IO[str]:
        return open_file(self.path, "rt", encoding=self._layout.encoding)

    def _items(self) -> Iterator[tuple[int, Any]]:
        if self._held is not None:
            yield from enumerate(self._held, 1)
            return
        with self._open() as text:
            if not self._streamed:
                lines = ((n, line.strip()) for n, line in enumerate(text, 1))
                yield from ((number, _parsed(line)) for number, line in lines if line)
                return
            chunks = map(str.encode, iter(partial(text.read, 1 << 16), ""))
            try:
                yield from enumerate(
                    ijson.items(ijson.from_iter(chunks), f"{self._streamed}.item"), 1
                )
            except ijson.JSONError as error:
                raise InvalidInput(f"it is not JSON: {' '.join(str(error).split())}") from None

    def _rows_of(self, document: Any) -> list[Any]:
        """An API's reply holds its rows under some key, beside counts and such."""
        if not isinstance(document, dict):
            return document if isinstance(document, list) else [document]
        for key in ("features", "elements"):
            if isinstance(rows := document.get(key), list) and not self._is_one_row(document):
                if remark := document.get("remark"):  # Overpass's, as when it ran out of time
                    self.notes.append(f"the file remarks: {remark}")
                return rows
        lists = dict(_lists_of_objects(document))
        if not lists or self._is_one_row(document):
            return [document]
        key, *others = sorted(lists, key=lambda key: -len(lists[key]))
        self.notes += [f"the rows are those under {key!r}"]
        self.notes += (f"the {len(lists[k]):,} objects under {k!r} were left out" for k in others)
        return lists[key]

    def _is_one_row(self, document: dict[str, Any]) -> bool:
        columns = list(_cells({k: v for k, v in document.items() if not isinstance(v, list)}))
        return _is_feature(document) or not describe_missing(*self._layout.resolve(columns))


def _is_feature(item: dict[str, Any]) -> bool:
    return item.get("type") == "Feature" or ("properties" in item and "geometry" in item)


def _are_lines(start: str, is_named_so: bool) -> bool:
    """Yelp, for one, names its files of lines `.json`."""
    if is_named_so:
        return not start.lstrip().startswith("[")
    lines = list(islice(filter(None, map(str.strip, start.split("\n"))), 2))
    return start.startswith(_RECORD_MARK) or (
        len(lines) == 2 and isinstance(_parsed(lines[0]), dict)
    )


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return line


def _lists_of_objects(item: dict[str, Any], start: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in item.items():
        if isinstance(value, dict):
            yield from _lists_of_objects(value, f"{start}{name}.")
        elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
            yield start + name, value


def _feature_cells(feature: dict[str, Any]) -> dict[str, str]:
    properties = feature.get("properties")
    cells = _cells(properties) if isinstance(properties, dict) else {}
    if feature.get("geometry"):
        for column in [column for column in cells if plain(column) in _DEGREES]:
            cells[f"properties.{column}"] = cells.pop(column)  # the geometry outranks them
    cells["geometry"] = _json(feature["geometry"]) if feature.get("geometry") else ""
    own = "" if feature.get("id") is None else _text(feature["id"])
    other = cells.pop("id", "") or cells.get("@id", "")
    # GeoPandas and GDAL number the features, and leave the real id among the properties.
    if other and (not own or own.isdigit()):
        own = other
    elif other not in ("", own, cells.get("@id")):
        cells["properties.id"] = other
    return {"id": own, **cells} if own else cells


def _cells(item: dict[str, Any], start: str = "") -> dict[str, str]:
    cells = {}
    for key, value in item.items():
        name = start + _text(key)
        if not isinstance(value, dict):
            cells[name] = "" if value is None else _text(value)
        elif "coordinates" in value and "type" in value:
            cells["geometry" if name == "location" else name] = _json(value)
        else:
            cells |= _cells(value, f"{name}.")
    return cells


def _text(value: Any) -> str:
    if not isinstance(value, str):
        if not isinstance(value, list):
            return text_of(float(value) if isinstance(value, Decimal) else value)
        value = _json(value) if value else ""
    # JSON can spell half of a surrogate pair, which UTF-8 cannot hold.
    text: str = value if value.isascii() else value.encode(errors="replace").decode()
    return text.strip()


_json = json.JSONEncoder(ensure_ascii=False, default=float).encode
