"""Takes what a model has learnt about single users, places or phrases out of its bundle.

The tables are found by following the graphs' inputs, so their names do not matter.
"""

from collections.abc import Iterable
from dataclasses import replace

import onnx

from wherenext.errors import WherenextError
from wherenext.ranking.vocabulary import Vocabulary
from wherenext.registry.bundle import Bundle

_INPUTS = {"users": "user", "places": "place", "phrases": "phrase"}  # by the vocabulary's kind
_RESHAPING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand"}


def tables_of(graph: onnx.GraphProto, kind: str) -> list[onnx.TensorProto]:
    """The tables that have a row for each name of one kind.

    Raises if the graph uses a user's number for anything but to look up such a row. So once a
    user's rows equal an unknown user's, nothing in the graph can tell the two apart. A place's
    number has other uses, such as counts of moves, which say nothing once its id is gone.
    """
    if all(value.name != _INPUTS[kind] for value in graph.input):
        return []
    weights = {tensor.name: tensor for tensor in graph.initializer}
    numbers, tables = {_INPUTS[kind]}, {}  # the values that hold the input's numbers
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
        elif kind == "users":
            raise WherenextError(
                f"a user could not be erased from this model: its {node.op_type} node may use "
                "their number, and only looking up a row of a table may"
            )
    return list(tables.values())


def without(bundle: Bundle, kind: str, erased: Iterable[str]) -> Bundle:
    """The names go, and their vectors become an unknown one's. With none, it is the same bundle."""
    if not (numbers := sorted({bundle.vocabulary.number(kind, name) for name in erased} - {0})):
        return bundle
    names, graphs = list(bundle.vocabulary.names[kind]), {}
    for number in numbers:
        names[number - 1] = f"erased-{number}"
    for name, data in bundle.graphs.items():
        model = onnx.load_from_string(data)
        for table in tables_of(model.graph, kind):
            vectors = onnx.numpy_helper.to_array(table).copy()
            vectors[numbers] = vectors[0]
            table.CopyFrom(onnx.numpy_helper.from_array(vectors, table.name))
        graphs[name] = model.SerializeToString()
    vocabulary = Vocabulary(bundle.vocabulary.names | {kind: names})
    return replace(bundle, vocabulary=vocabulary, graphs=graphs)
