import pytest

from wherenext.domain.validation import MAX_ID_LENGTH
from wherenext.errors import InvalidInput
from wherenext.scoring.requests import MAX_FILTER_ENTRIES, check_request
from wherenext.v1.recommender_pb2 import RecommendRequest


@pytest.mark.parametrize(
    ("field", "length"), [("exclude_place_ids", MAX_ID_LENGTH), ("categories", 32)]
)
def test_a_filter_is_limited_in_characters_as_well_as_in_entries(field, length):
    entries = ["x" * length] * MAX_FILTER_ENTRIES
    check_request(RecommendRequest(user_id="ada", **{field: entries}))
    entries[-1] += "x"
    with pytest.raises(InvalidInput, match=f"{field} may have .* characters"):
        check_request(RecommendRequest(user_id="ada", **{field: entries}))
