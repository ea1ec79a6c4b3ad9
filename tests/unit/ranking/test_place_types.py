import pytest

from wherenext.ranking.place_types import NAMES, USUAL_HOURS, type_of


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        (["Coffee Shop"], "coffee"),
        (["Café"], "coffee"),
        (["amenity=fast_food"], "quick_meal"),
        (["breakfast_and_brunch_restaurant"], "breakfast"),
        (["Dining and Drinking > Restaurant > Peruvian Restaurant"], "meal"),
        (["Sushi Bars"], "meal"),
        (["Hotel Bar"], "drinks"),
        (["Bed & Breakfast"], "lodging"),
        (["rv_park"], "lodging"),
        (["Post Office"], "errand"),
        (["pizza_delivery_service"], "unwanted"),
        (["ATM"], "unwanted"),
        (["taxidermist", "gift shop"], "browsing"),
        (["", "喫茶店"], "unknown"),
    ],
)
def test_a_category_has_the_type_of_its_last_known_word(categories, expected):
    assert NAMES[type_of(categories)] == expected


def test_every_type_has_every_hour():
    assert USUAL_HOURS.shape == (len(NAMES), 24)
