import re

from tests.support.programs import ROOT
from wherenext.transport.api import EVENTS, METHODS, RECOMMENDER


def test_every_rpc_is_a_method_with_a_route_of_its_own():
    rpcs = {f"/{s.full_name}/{rpc.name}" for s in (EVENTS, RECOMMENDER) for rpc in s.methods}
    assert rpcs == {method.grpc_path for method in METHODS.values()}
    assert len({(method.http_verb, method.http_path) for method in METHODS.values()}) == len(rpcs)


def test_the_manual_lists_every_route():
    manual = (ROOT / "docs" / "api.md").read_text()
    for method in METHODS.values():
        route = f"{method.http_verb} {re.sub('{.*?}', '{id}', method.http_path)}"
        assert f"| `{method.service.name}.{method.name}` | `{route}` |" in manual
