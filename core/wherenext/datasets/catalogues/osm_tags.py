"""From an OpenStreetMap object's tags to the fields of a place."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from wherenext.datasets.catalogues.osm_categories import KEYS, USES, categories

_LANGUAGE = r"(:[a-z]{2,3}([-_][A-Za-z]+)*)?"
_NO = ("no", "false", "0")
_GONE = ("disused", "abandoned", "closed", "was", "demolished", "razed", "removed", "destroyed")
# The field that each key feeds. Other keys are mappers' notes, or of no use to a visitor.
_FIELDS = {
    "name": "name",
    "other_names": rf"((alt|short|official|int|loc|nat|reg)_)?name{_LANGUAGE}",
    "category": "|".join(sorted(KEYS)),
    "brand": "brand",
    "address": "addr:(full|housenumber|housename|unit|street|place|block_number|neighbourhood"
    "|quarter|suburb|city|state|province|postcode)",
    "opening_hours": "opening_hours",
    "hidden": rf"({'|'.join(_GONE)})(:({'|'.join(USES)}))?",
    "private": "access|(is_?)?(private|hidden)",
    "prominence": "brand:wikidata|heritage",
    "attributes": "(contact:)?(phone|website|email|facebook|instagram)|website:menu|cuisine|stars"
    "|wheelchair|toilets(:wheelchair)?|(out|in)door_seating|takeaway|delivery|drive_through"
    "|reservation|smoking|internet_access|air_conditioning|dog|fee|level|branch|description"
    "|religion|denomination|sport|wikidata|wikipedia|(diet|payment):[a-z_-]+",
}
_STREET_FIRST = re.compile(
    r"(?i)(stra(ss|ß)e|weg|platz|gasse|allee|straat|laan|gracht|plein|gat[ae]n?|vei(en)?|vej|gade"
    r"|vägen|katu|utca)$|^(via|viale|piazza|corso|calle|carrer|avenida|plaza|rua|ulica)\s|улица"
)
# What each sign of being well known adds. An entry that is only complete stays under a half.
_SIGNS = {
    "wikidata": 0.2,
    "wikipedia": 0.2,
    "heritage": 0.05,
    "brand:wikidata": 0.05,
    "brand": 0.05,
    "opening_hours": 0.07,
    "website": 0.06,
    "phone": 0.04,
    "addr:street": 0.03,
}


@lru_cache(maxsize=65536)
def field_of(key: str) -> str | None:
    return next((field for field, keys in _FIELDS.items() if re.fullmatch(keys, key)), None)


def place(tags: Mapping[str, str]) -> dict[str, Any]:
    """All but the id and the position."""
    by_field: dict[str | None, dict[str, str]] = {field: {} for field in (*_FIELDS, None)}
    for key in sorted(tags):
        by_field[field_of(key)][key] = tags[key]
    others = [name.strip() for each in by_field["other_names"].values() for name in each.split(";")]
    name = tags.get("name") or tags.get("name:en") or next(iter(others), tags.get("brand", ""))
    others = [each for each in dict.fromkeys(others) if each and each != name]
    attributes = {k.removeprefix("contact:"): v for k, v in by_field["attributes"].items()}
    gone = {key.partition(":")[2]: value for key, value in by_field["hidden"].items()}
    is_in_use = any(key in tags for key in USES)
    kinds = categories(tags if is_in_use else {**tags, **gone})
    is_closed = gone.get("") == "yes" or (not is_in_use and any(gone))
    # A user may have added flags of their own to the file.
    flags = {key for key, value in by_field["private"].items() if value.lower() not in _NO}
    is_private = tags.get("access") in ("private", "no") or any("private" in key for key in flags)
    is_closed |= any("hidden" in key for key in flags)
    signs = sum(weight for key, weight in _SIGNS.items() if key in tags or key in attributes)
    detail = min(len(others), 10) * 0.02 + min(len(attributes), 10) * 0.01
    return {
        "name": name,
        "category": kinds[0] if kinds else "",
        "categories": kinds[1:],
        "other_names": others,
        "brand": tags.get("brand"),
        "address": _address({key[5:]: value for key, value in by_field["address"].items()}),
        "opening_hours": tags.get("opening_hours"),
        "attributes": attributes,
        "prominence": round(min(0.1 + signs + detail, 1), 3) if name else 0.0,
        "hidden": is_closed or "vacant" in (tags.get("shop"), tags.get("office")),
        "private": is_private or None,
        # A building or an address that is not said to be anything else may well be a home.
        "is_published": not is_private
        and (is_in_use or (bool(name) and "building" not in tags and not by_field["address"])),
    }


def _address(parts: Mapping[str, str]) -> str:
    """The tags do not say which side the number goes on, so the street's language decides."""
    if "full" in parts or not parts:
        return parts.get("full", "")
    street = parts.get("street") or parts.get("place", "")
    number = "-".join(filter(None, map(parts.get, ("block_number", "housenumber"))))
    if not street:
        street = " ".join(filter(None, map(parts.get, ("suburb", "quarter", "neighbourhood"))))
    is_number_last = "block_number" in parts or _STREET_FIRST.search(street)
    line = f"{street} {number}" if is_number_last else f"{number} {street}"
    if unit := parts.get("unit"):
        line += f" {unit}" if " " in unit or unit[0] == "#" else f" #{unit}"
    region = f"{parts.get('state') or parts.get('province', '')} {parts.get('postcode', '')}"
    lines = parts.get("housename", ""), line if street else "", parts.get("city", ""), region
    return ", ".join(filter(None, map(str.strip, lines)))
