import pytest

from tests.support.programs import ROOT, fetched, run


@pytest.mark.parametrize("check", [("lint",), ("format", "--diff", "--exit-code")])
def test_buf_has_no_complaint(check):
    assert run(fetched("buf"), *check, cwd=ROOT / "protos").stdout == ""
