import math

import pytest

from tests.support.builders import MADRID, TOKYO
from wherenext.domain.validation import MAX_ID_LENGTH
from wherenext.errors import InvalidInput
from wherenext.scoring.requests import MAX_FILTER_ENTRIES, check_request
from wherenext.v1.recommender_pb2 import RecommendRequest, RelatedRequest
from wherenext.v1.resources_pb2 import Location, Viewport


@pytest.mark.parametrize(
    ("field", "length"), [("exclude_place_ids", MAX_ID_LENGTH), ("categories", 32)]
)
def test_a_filter_is_limited_in_characters_as_well_as_in_entries(field, length):
    entries = ["x" * length] * MAX_FILTER_ENTRIES
    check_request(RecommendRequest(user_id="ada", **{field: entries}))
    entries[-1] += "x"
    with pytest.raises(InvalidInput, match=f"{field} may have .* characters"):
        check_request(RecommendRequest(user_id="ada", **{field: entries}))


@pytest.mark.parametrize(
    "fields",
    [
        {"limit": 1001, "place_ids": ["a"]},
        {"place_ids": ["a"] * 1001},
        {"exclude_place_ids": ["a"], "place_ids": ["a"] * 1000, "categories": ["a"] * 1000},
        {"exclude_categories": ["a"] * 1001},
        {"boosts": {str(n): 2 for n in range(1001)}},
        *({"boosts": {"a": factor}} for factor in (0, -1, math.nan, math.inf)),
        {"attributes": {str(n): "yes" for n in range(11)}},
        {"attributes": {"a": "x" * 257}},
        {"viewport": Viewport()},
        {"viewport": Viewport(low=MADRID, high=TOKYO)},
        {"viewport": Viewport(low=TOKYO, high=Location(latitude=50, longitude=math.nan))},
        {"max_per_brand": -1},
        {"only_visited": True, "exclude_visited": True},
        {"only_open": True, "include_closed": True},
        {"page_token": "A" * 20_000},
        {"page_token": "AAAA"},
        {"surface": "x" * 65},
        {"surface": "two\nlines"},
    ],
)
@pytest.mark.parametrize("request_type", [RecommendRequest, RelatedRequest])
def test_a_bad_option_is_refused_by_name(request_type, fields):
    with pytest.raises(InvalidInput, match=f"(^|of ){next(iter(fields))}"):
        check_request(request_type(user_id="ada", **fields))
