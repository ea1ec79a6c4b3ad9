"""A row's position: its latitude and longitude, or a point on its WKT, WKB or GeoJSON geometry."""

from typing import Any

import numpy as np
import polars as pl
import shapely

from wherenext.datasets.readers.cells import Cells


def read_position(cells: Cells, start: str = "") -> tuple[pl.Expr, pl.Expr]:
    """`start` is that of the two fields' names."""
    names = f"{start}latitude", f"{start}longitude"
    latitude, longitude = (cells.number(name, "a number of degrees") for name in names)
    is_half = latitude.is_null() != longitude.is_null()
    cells.reject(is_half, f"{' and '.join(names)} go together, and one is empty")
    if not start and cells.has("geometry"):
        texts = pl.when(latitude.is_null()).then(cells.token("geometry"))
        y, x = map(pl.lit, points_on(cells.series(texts)))
        cells.reject(texts.is_not_null() & x.is_null(), "the geometry is not WKT, WKB or GeoJSON")
        latitude, longitude = pl.coalesce(latitude, y), pl.coalesce(longitude, x)
    return latitude, longitude


def read_known_position(cells: Cells, start: str = "") -> dict[str, pl.Expr]:
    """By field. Apps and geocoders write 0, 0 where they have no position."""
    latitude, longitude = read_position(cells, start)
    is_zero = (latitude == 0) & (longitude == 0) & pl.lit(not cells.source.is_literal)
    cells.note(is_zero, "positions that were taken as unknown", pl.lit("0, 0"))
    return {
        f"{start}latitude": pl.when(~is_zero).then(latitude),
        f"{start}longitude": pl.when(~is_zero).then(longitude),
    }


def ids_by_position(cells: Cells, places: pl.DataFrame) -> pl.Series:
    """For features that have none. Unlike a row's number, these last from export to export."""
    source = cells.source
    if source.shared_positions is None:
        frames = source.table.frames(["geometry"])
        points = pl.concat(pl.DataFrame(points_on(frame["geometry"])) for frame in frames)
        source.shared_positions = set(points.filter(points.is_duplicated()).iter_rows())
    ids = [
        f"{y},{x}" + (f",{name[:64]}" if name and (y, x) in source.shared_positions else "")
        for y, x, name in places.select("latitude", "longitude", "name").iter_rows()
    ]
    return pl.Series(ids)


def points_on(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Latitudes and longitudes, which are null where there is no geometry."""
    texts = texts.str.replace(r"^(?:SRID=4326;|\\x|0x)", "")
    is_json, is_hex = texts.str.starts_with("{"), texts.str.starts_with("0")
    shapes = np.full(len(texts), None)
    with np.errstate(invalid="ignore"):
        for where, parse, cells in (
            (is_json, shapely.from_geojson, texts),
            (is_hex, shapely.from_wkb, texts.str.decode("hex", strict=False)),
            (~is_json & ~is_hex, shapely.from_wkt, texts),
        ):
            mask = where.fill_null(False).to_numpy()
            shapes[mask] = parse(cells.filter(mask).to_numpy(), on_invalid="fix")
        for at in np.flatnonzero(shapely.get_type_id(shapes) > shapely.GeometryType.POINT):
            shapes[at] = _point_on(shapes[at])
    x, y = shapely.bounds(shapes).T[:2]
    return pl.Series("y", y, nan_to_null=True), pl.Series("x", x, nan_to_null=True)


def _point_on(shape: Any) -> Any:
    """The centre of its largest part, or a point within that part where the centre is outside."""
    if shape.is_empty or not np.isfinite(shape.bounds).all():
        return None
    west, _, east, _ = shape.bounds
    is_split = 180 < east - west <= 360  # by the 180th meridian
    if is_split:
        shape = shapely.transform(shape, lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]])
    part = max(shapely.get_parts(shape), key=lambda p: (p.area, p.length, not p.is_empty))
    point = part.centroid
    if not (part.is_valid and part.contains(point)):
        is_line = part.geom_type == "LineString"
        point = part.interpolate(0.5, normalized=True) if is_line else part.point_on_surface()
    x = point.x - 360 if is_split and point.x > 180 else point.x
    return shapely.Point(round(x, 7), round(point.y, 7))
