"""Takes what a model has learnt about single users out of its bundle.

The tables are found by following the graphs' `user` input, so their names do not matter.
"""

from collections.abc import Sequence
from dataclasses import replace

import onnx

from wherenext.errors import WherenextError
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle

_USER_INPUT = "user"
_RESHAPING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand"}


def user_tables(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """The tables that have a row for each user.

    Raises if the graph uses a user's number for anything but to look up such a row. So once a
    user's rows equal an unknown user's, nothing in the graph can tell the two apart.
    """
    if all(value.name != _USER_INPUT for value in graph.input):
        return []
    weights = {tensor.name: tensor for tensor in graph.initializer}
    numbers, tables = {_USER_INPUT}, {}  # the values that hold users' numbers
    for node in graph.node:  # ONNX lists a node after those that feed it
        uses = [index for index, name in enumerate(node.input) if name in numbers]
        attributes = {each.name: each for each in node.attribute}
        # A subgraph can read any value without listing it as an input.
        has_subgraph = any(each.HasField("g") for each in node.attribute)
        if not has_subgraph and (not uses or node.op_type in ("Shape", "Size")):
            continue
        is_by_row = "axis" not in attributes or attributes["axis"].i == 0
        if node.op_type in _RESHAPING and uses == [0]:
            numbers.update(node.output)
        elif node.op_type == "Gather" and uses == [1] and is_by_row and node.input[0] in weights:
            tables[node.input[0]] = weights[node.input[0]]
        else:
            raise WherenextError(
                f"a user could not be erased from this model: its {node.op_type} node may use "
                "their number, and only looking up a row of a table may"
            )
    return list(tables.values())


def without_users(bundle: Bundle, numbers: Sequence[int]) -> Bundle:
    """Their names go, and their vectors become an unknown user's."""
    names, graphs = list(bundle.vocabulary.names["users"]), {}
    for number in numbers:
        names[number - 1] = f"erased-{number}"
    for name, data in bundle.graphs.items():
        model = onnx.load_from_string(data)
        for table in user_tables(model.graph):
            vectors = onnx.numpy_helper.to_array(table).copy()
            vectors[list(numbers)] = vectors[0]
            table.CopyFrom(onnx.numpy_helper.from_array(vectors, table.name))
        graphs[name] = model.SerializeToString()
    vocabulary = Vocabulary(bundle.vocabulary.names | {"users": names})
    return replace(bundle, vocabulary=vocabulary, graphs=graphs)
