"""Checks a graph against ONNX Runtime's published list of CUDA kernels, with no GPU."""

import onnx

from tests.support.programs import ROOT

_LINES = (ROOT / "tests" / "fixtures" / "cuda-kernels.txt").read_text().splitlines()
_KERNELS = {name: rest for name, *rest in (line.split() for line in _LINES if line[0] != "#")}
_LISTED_OPSET = 18


def nodes_without_a_cuda_kernel(graph):
    """Each as its operator and what the kernel lacks."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    assert [(each.domain, each.version) for each in model.opset_import] == [("", _LISTED_OPSET)]
    values = (*model.graph.input, *model.graph.value_info, *model.graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    nodes = (node for node in model.graph.node if node.op_type != "Constant")  # it needs no kernel
    return {f"{node.op_type}: {lack}" for node in nodes for lack in _lacks(node, types)}


def _lacks(node, types):
    if node.op_type not in _KERNELS:
        yield "no kernel"
        return
    schema = onnx.defs.get_schema(node.op_type, _LISTED_OPSET)
    versions, *constraints = _KERNELS[node.op_type]
    first, _, last = versions.partition("-")
    if not int(first) <= schema.since_version <= int(last or _LISTED_OPSET):
        yield f"version {schema.since_version}"
    supported = {name: kinds.split(",") for name, kinds in (c.split("=") for c in constraints)}
    for parameters, names in ((schema.inputs, node.input), (schema.outputs, node.output)):
        for index, name in enumerate(names):
            constraint = parameters[min(index, len(parameters) - 1)].type_str  # the last may repeat
            if name and constraint in supported:
                kind = onnx.TensorProto.DataType.Name(types[name]).lower()
                if kind not in supported[constraint]:
                    yield f"{constraint} = {kind}"
