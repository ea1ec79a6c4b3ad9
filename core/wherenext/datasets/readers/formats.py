"""Reads any supported file as rows of text, by field."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import IO, Any

from wherenext.datasets.catalogues import osm_tags as osm
from wherenext.datasets.catalogues import overture
from wherenext.datasets.readers.columns import Layout, Line, describe_missing
from wherenext.datasets.readers.delimited import read_table
from wherenext.domain.dwellings import is_dwelling
from wherenext.errors import InvalidInput

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".geojson", ".json", ".parquet")

# Published files that have no header: how their first line looks, and what is known of them.
_PUBLISHED = {
    rb"([^\t]*\t){7}\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}\s*": (  # Foursquare, TSMC 2014
        "user_id place_id category_id category latitude longitude offset time",
        "latin-1",
    ),
    rb"\d+\t[\d-]{10}T[\d:]{8}Z(\t-?[\d.e-]+){2}\t\w+\s*": (  # SNAP Gowalla and Brightkite
        "user_id time latitude longitude place_id",
        "utf-8",
    ),
}


def read_lines(path: Path, layout: Layout) -> Iterator[Line]:
    """Raises for a file that cannot be read at all. A bad row comes with its `problem`."""
    try:
        for line in _read(path, layout):
            missing = (
                not line.problem and layout.missing(line.row)
                if isinstance(line.raw, dict)
                else None
            )
            yield line._replace(problem=describe_missing(missing)) if missing else line
    except UnicodeError:
        raise InvalidInput(
            f"{path} is not {layout.encoding.removesuffix('-sig').upper()} text: save it as UTF-8, "
            "or use `wherenext convert --encoding`"
        ) from None
    except (InvalidInput, OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise InvalidInput(f"{path}: {error}") from None


def _read(path: Path, layout: Layout) -> Iterator[Line]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with _open(path, "rb") as binary:
        if suffix == ".parquet":
            yield from _objects(enumerate(_parquet_rows(binary), 1), layout)
            return
        first = binary.readline(1000)
    published = next(
        (known for form, known in _PUBLISHED.items() if re.fullmatch(form, first)), None
    )
    if published and not layout.header:
        layout = replace(layout, header=published[0].split(), encoding=published[1])
    with _open(path, "rt", encoding=layout.encoding, newline="") as text:
        if suffix in (".jsonl", ".ndjson"):
            yield from _objects(_json_lines(text), layout)
        elif suffix in (".json", ".geojson"):
            yield from _objects(enumerate(_json_items(text), 1), layout)
        else:
            yield from read_table(text, layout, is_quoted=not published)


def _open(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, **options)
    return file


def _parquet_rows(file: IO[bytes]) -> Iterator[Any]:
    from pyarrow import parquet  # slow to import

    for batch in parquet.ParquetFile(file).iter_batches():
        yield from batch.to_pylist()


def _json_lines(text: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text, 1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                yield number, line.strip()


def _json_items(text: IO[str]) -> list[Any]:
    try:
        document = json.load(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{error}. A file of JSON Lines must end in .jsonl") from None
    items = document.get("features", [document]) if isinstance(document, dict) else document
    return items if isinstance(items, list) else [items]


def _objects(items: Iterable[tuple[int, Any]], layout: Layout) -> Iterator[Line]:
    for number, item in items:
        try:
            if not isinstance(item, dict):
                raise InvalidInput("it is not a JSON object")
            cells = dict(_flatten(_place_of(item) if item.get("type") == "Feature" else item))
            cells = _published(cells) or cells
            values, positions = list(cells.values()), layout.positions(list(cells))
            yield Line(number, {field: _text(values[at]) for field, at in positions.items()}, item)
        except InvalidInput as error:
            yield Line(number, {}, item, str(error))


def _published(cells: dict[str, Any]) -> dict[str, Any] | None:
    if "names.primary" in cells and "confidence" in cells:
        place = overture.place(cells)
    elif re.fullmatch(r"(node|way|relation)/\d+", str(cells.get("id"))):
        place = osm.place({key: str(value) for key, value in cells.items()})
        place |= {key: cells[key] for key in ("id", "latitude", "longitude")}
    else:
        return None
    if place.pop("is_published"):
        place["private"] = any(map(is_dwelling, [place["category"], *place["categories"]]))
    return {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in place.items()}


def _place_of(feature: dict[str, Any]) -> dict[str, Any]:
    """A GeoJSON feature. An area stands at the middle of its first outline."""
    try:
        corners = [feature["geometry"]["coordinates"]]
        while isinstance(corners[0][0], list):
            corners = corners[0]
        longitude, latitude = (
            (min(axis) + max(axis)) / 2 for axis in list(zip(*corners, strict=False))[:2]
        )
        properties = dict(feature.get("properties") or {})
    except (LookupError, TypeError, ValueError):
        raise InvalidInput("the feature has no coordinates") from None
    # With no id of its own, its position serves: that stays the same from export to export.
    ids = feature.get("id"), *(properties.pop(key, None) for key in ("id", "@id", "osm_id"))
    place_id = next((each for each in ids if each is not None), f"{latitude},{longitude}")
    return properties | {"id": place_id, "latitude": latitude, "longitude": longitude}


def _flatten(item: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in item.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{start}{name}.")
        else:
            yield start + name, value


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case float() if value.is_integer():  # a column of ids with a gap in it turns into floats
            return str(int(value))
        case date():
            return value.isoformat()
        case bytes():
            return value.hex()
        case list():
            return _text(value[0]) if value else ""
    return str(value).encode(errors="replace").decode().rstrip("\0").strip()
