"""Positions as points in space, in kilometres: distances then need no trigonometry."""

import math

import numpy as np

from wherenext.common.arrays import Floats

EARTH_RADIUS_KM = 6371.0088
Point = tuple[float, float, float]


def point(latitude: float, longitude: float) -> Point:
    north, east = math.radians(latitude), math.radians(longitude)
    ring = EARTH_RADIUS_KM * math.cos(north)
    return ring * math.cos(east), ring * math.sin(east), EARTH_RADIUS_KM * math.sin(north)


def degrees(at: Point) -> Floats:
    """The reverse of `point`."""
    x, y, z = at
    return np.degrees([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])


def chord_km(a: Floats, b: Floats) -> Floats:
    """The straight line, within 0.1% of the way along the surface up to 1,000 km."""
    apart = a - b
    chord: Floats = np.sqrt(np.einsum("...i,...i->...", apart, apart))
    return chord


def chord_of_product(product: Floats) -> Floats:
    """The same from two points' dot product, which is far cheaper for many pairs."""
    chord: Floats = np.sqrt(np.maximum(2 * EARTH_RADIUS_KM**2 - 2 * product, 0))
    return chord


def points(degrees: Floats) -> Floats:
    """`point` for an array that ends in (latitude, longitude). NaN stays NaN."""
    radians = np.radians(degrees)
    cosine, sine = np.cos(radians), np.sin(radians)
    axes = cosine[..., 0] * cosine[..., 1], cosine[..., 0] * sine[..., 1], sine[..., 0]
    stacked: Floats = EARTH_RADIUS_KM * np.stack(axes, -1)
    return stacked


def surface_meters(a: Floats, b: Floats) -> Floats:
    sine = np.minimum(chord_km(a, b) / (2 * EARTH_RADIUS_KM), 1)
    meters: Floats = 2000 * EARTH_RADIUS_KM * np.arcsin(sine)
    return meters


def chord_of_surface(meters: float) -> float:
    """The reverse of `surface_meters`, in kilometres."""
    half_angle = meters / (2000 * EARTH_RADIUS_KM)
    return 2 * EARTH_RADIUS_KM * math.sin(half_angle) if half_angle < math.pi / 2 else math.inf
