import pytest

from tests.support.lists import released_bundle  # noqa: F401


@pytest.fixture(params=["model", "fallback"], scope="module")
def bundle(request):
    return request.getfixturevalue("released_bundle") if request.param == "model" else None
