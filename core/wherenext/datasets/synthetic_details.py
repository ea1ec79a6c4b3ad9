"""What a catalogue would say of the generated city's places. All of it is invented."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from wherenext.v1.resources_pb2 import Location, Place


class _Trade(NamedTuple):
    in_spanish: str
    categories: tuple[str, ...]
    chain: str = ""


_TRADES = {
    "Coffee Shop": _Trade("Café", ("Roastery", "Tea Room", "Breakfast Spot"), "Bean Meridian"),
    "Bakery": _Trade("Panadería", ("Pastry Shop", "Sandwich Shop"), "Crumb & Comet"),
    "Restaurant": _Trade("Mesón", ("Tapas", "Pizzeria", "Vegetarian", "Grill"), "Ninth Ladle"),
    "Bar": _Trade("Taberna", ("Wine Bar", "Pub", "Live Music")),
    "Gym": _Trade("Gimnasio", ("Yoga Studio", "Climbing Wall", "Swimming Pool"), "Heave Ho Club"),
    "Supermarket": _Trade("Mercado", ("Greengrocer", "Delicatessen"), "Basket & Barrow"),
    "Park": _Trade("Jardines", ("Playground", "Dog Park")),
    "Viewpoint": _Trade("Mirador", ("Landmark",)),
    "Museum": _Trade("Museo", ("Art Gallery", "History Museum")),
    "Cinema": _Trade("Cine", ("Theatre",)),
    "Office": _Trade("Oficinas", ("Coworking Space",)),
}
# The nouns in places' names, with their Spanish.
NOUNS = {
    "Anchor": "El Ancla",
    "Bridge": "El Puente",
    "Fox": "El Zorro",
    "Heron": "La Garza",
    "Lantern": "El Farol",
    "Maple": "El Arce",
    "Mill": "El Molino",
    "Olive": "El Olivo",
    "Otter": "La Nutria",
    "Sparrow": "El Gorrión",
    "Willow": "El Sauce",
}
_STREETS = [
    f"{trade} {way}"
    for way in ("Street", "Lane", "Row", "Avenue", "Walk", "Road", "Way")
    for trade in ("Cooper", "Dyer", "Fletcher", "Glover", "Mason", "Potter", "Tanner", "Weaver")
]


def add_details(place: Place, charm: float, hours: Sequence[int], chance: random.Random) -> None:
    """`charm` is how much it draws people, typically 1, and `hours` are when they go."""
    trade, (adjective, noun, _) = _TRADES[place.category], place.name.split()
    place.address = _address(place.location)
    if trade.chain and chance.random() < 0.2:
        place.brand = trade.chain
    if chance.random() < 0.4:
        place.categories.append(chance.choice(trade.categories))
    if chance.random() < 0.3:
        place.other_names.extend([f"The {adjective} {noun}", f"{trade.in_spanish} {NOUNS[noun]}"])
    if chance.random() < 0.85:
        place.opening_hours = _opening_hours(hours, chance)
    fame = charm * chance.lognormvariate(0, 0.5)  # a catalogue knows it only roughly
    place.prominence = round(fame / (fame + 2), 2)
    place.attributes["rating"] = f"{min(3.2 + 1.5 * place.prominence + chance.random() / 2, 5):.1f}"
    place.attributes["wheelchair"] = chance.choice(["yes", "yes", "limited", "no"])


def duplicate_of(place: Place) -> Place:
    """The same place from a second source, a few steps away, and known to be a duplicate."""
    north = round(place.location.latitude + 0.0001, 6)
    return Place(
        place_id=f"{place.place_id}-2",
        name=place.name.upper(),
        category=place.category,
        location=Location(latitude=north, longitude=place.location.longitude),
        private=False,
        merged_into=place.place_id,
    )


def _address(location: Location) -> str:
    """Streets run from west to east, 220 m apart, so neighbours have neighbouring addresses."""
    street = _STREETS[int(location.latitude / 0.002) % len(_STREETS)]
    return f"{int(location.longitude / 0.0004) % 500 + 1} {street}"


def _opening_hours(hours: Sequence[int], chance: random.Random) -> str:
    """They cover every visit, but do not depend on the visits, which would give labels away."""
    if not hours:  # a workplace
        return f"Mo-Fr {chance.choice([7, 8]):02}:00-{chance.choice([18, 19, 20])}:00"

    def span() -> str:
        # People keep winter time, so in summer they arrive up to two hours after the hour.
        opens, closes = min(hours) - chance.randrange(2), max(hours) + 2 + chance.randrange(3)
        return f"{opens:02}:00-{closes if closes <= 24 else closes - 24:02}:00"

    weekdays, weekends = span(), span()
    return weekdays if weekdays == weekends else f"Mo-Fr {weekdays}; Sa-Su {weekends}"
