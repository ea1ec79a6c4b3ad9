"""From OpenStreetMap's tags to categories that can be shown."""

from collections.abc import Mapping
from functools import lru_cache

from wherenext.domain.dwellings import is_dwelling


def _words(text: str) -> list[str]:
    return text.split()


# The keys that say what a place is used for, in order of preference.
USES = _words("""
    social_facility amenity shop tourism leisure healthcare office craft club historic aeroway
    railway public_transport aerialway natural man_made place highway landuse""")
_FORMS = ("building", "building:use", "residential")
KEYS = {*USES, *_FORMS, "social_facility:for", "shelter_type"}
_STOREFRONTS = _words("""
    restaurant cafe bar pub fast_food ice_cream nightclub pharmacy bank post_office library cinema
    theatre doctors dentist clinic veterinary museum gallery hotel""")
_OPEN_FACILITIES = ("food_bank", "soup_kitchen", "clothing_bank")

# A value such as `shop=books` or `office=company` makes sense only with its key.
_FORMATS = {
    "shop": "{} shop",
    "office": "{} office",
    "club": "{} club",
    "historic": "historic {}",
    "residential": "residential {}",
    "social_facility:for": "social facility for {}",
}
_WHOLE_NAMES = _words("""
    bakery bookmaker butcher chemist deli department_store dry_cleaning estate_agent florist
    funeral_directors garden_centre greengrocer hairdresser kiosk laundry locksmith mall newsagent
    optician pawnbroker supermarket tailor travel_agency variety_store car_repair coworking lawyer
    accountant architect notary castle memorial monument ruins archaeological_site""")
_LABELS = {
    "shop=alcohol": "liquor store",
    "shop=beauty": "beauty salon",
    "shop=books": "bookshop",
    "shop=car": "car dealer",
    "shop=convenience": "convenience store",
    "shop=doityourself": "DIY store",
    "shop=shoes": "shoe shop",
    "amenity=atm": "ATM",
    "amenity=fuel": "fuel station",
    "railway=station": "railway station",
    "railway=halt": "railway station",
    "aeroway=aerodrome": "airport",
    "place=farm": "homestead",
    "historic=yes": "historic site",
    "shelter_type=public_transport": "transit shelter",
    "shelter_type=weather_shelter": "rain shelter",
}


def categories(tags: Mapping[str, str]) -> list[str]:
    """The main one first. Any tag that marks a dwelling or a shelter gives one that says so."""
    keys = [key for key in (*USES, "social_facility:for") if key in tags]
    if tags.get("social_facility") in _OPEN_FACILITIES:
        keys = ["social_facility"]
    elif tags.get("amenity") == "shelter" and "shelter_type" in tags:
        keys[keys.index("amenity")] = "shelter_type"
    found = [label for key in keys for label in _labels(key, tags[key])]
    if tags.get("amenity") in ("restaurant", "fast_food"):
        cuisines = _labels("cuisine", tags.get("cuisine", "no"))
        found += (each if each.endswith("shop") else f"{each} restaurant" for each in cuisines)
    if is_shop := tags.get("shop", "no") not in ("no", "vacant"):
        found.append("shop")
    # A bakery on the outline of a block of flats is a bakery, but an office in a house is a home.
    if not (is_shop or any(tags.get(key) in _STOREFRONTS for key in ("amenity", "tourism"))):
        forms = [label for key in _FORMS if key in tags for label in _labels(key, tags[key])]
        found += filter(is_dwelling, forms) if found else forms
    return list(dict.fromkeys(found))


@lru_cache(maxsize=4096)
def _labels(key: str, values: str) -> tuple[str, ...]:
    labels = []
    for value in filter(None, map(str.strip, values.lower().split(";"))):
        if value == "no":
            continue
        form = "{}" if value in _WHOLE_NAMES else _FORMATS.get(key, "{}")
        label = _LABELS.get(f"{key}={value}") or (key if value == "yes" else form.format(value))
        labels.append(label := label.replace("_", " "))
        if key in _FORMS and is_dwelling(f"{key}={value}") and not is_dwelling(label):
            labels.append("dwelling")
    return tuple(labels)
