"""Overture's places."""

from typing import Any

import shapely


def place(cells: dict[str, Any]) -> dict[str, Any]:
    if isinstance(cells.get("geometry"), bytes):
        point = shapely.from_wkb(cells["geometry"])
        cells |= {"latitude": point.y, "longitude": point.x}
    address = (cells.get("addresses") or [{}])[0]
    brand = cells.get("brand.names.primary")
    firsts = {name: cells.get(f"{name}s") for name in ("website", "phone", "social")}
    attributes = {name: each[0][:256] for name, each in firsts.items() if each}
    known = 0.05 * len(attributes) + 0.15 * bool(brand) + 0.15 * (len(cells["sources"]) > 1)
    return {
        **{name: cells[name] for name in ("id", "latitude", "longitude")},
        "name": cells["names.primary"],
        "category": (cells.get("categories.primary") or "").replace("_", " "),
        "categories": [c.replace("_", " ") for c in cells.get("categories.alternate") or ()],
        "brand": brand,
        "address": ", ".join(filter(None, map(address.get, ("freeform", "locality", "region")))),
        "attributes": attributes,
        "prominence": round(cells["confidence"] ** 2 * (0.35 + known), 3),
        "is_published": True,
    }
