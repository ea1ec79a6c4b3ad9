import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from wherenext.errors import WherenextError
from wherenext.ranking.onnx import open_session
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle
from wherenext.registry.vectors import without

TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)


def bundle_with(body):
    """A graph in ONNX's text form, with two tables whose names say nothing."""
    header = '<ir_version: 10, opset_import: ["" : 18]> top (int64[B] user) => (float[B, 2] out)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    model.graph.initializer.extend(numpy_helper.from_array(TABLE, name) for name in ("a", "b"))
    return Bundle(None, Vocabulary({"users": ["x", "y", "z"]}), {"top": model.SerializeToString()})


def test_every_table_that_a_user_looks_up_loses_their_row():
    bundle = bundle_with(
        "n = Cast<to = 6>(user) p = Gather(a, n) q = Gather(b, user) out = Add(p, q)"
    )
    erased = without(bundle, "users", ["y"])
    [out] = open_session(erased.graphs["top"], "cpu").run(None, {"user": np.arange(4)})
    assert out.tolist() == (2 * TABLE[[0, 1, 0, 3]]).tolist()
    assert erased.vocabulary.names["users"] == ["x", "erased-2", "z"]


@pytest.mark.parametrize(
    "body",
    [
        "t = Relu(a) out = Gather(t, user)",
        "out = Gather<axis = 1>(a, user)",
        "n = Neg(user) out = Gather(a, n)",
    ],
)
def test_any_other_use_of_a_user_is_refused(body):
    with pytest.raises(WherenextError, match="could not be erased"):
        without(bundle_with(body), "users", ["y"])
