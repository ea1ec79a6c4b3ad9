"""Exports a model as two ONNX graphs, and checks them against torch."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from wherenext.errors import WherenextError
from wherenext.models.networks.base import Model, TorchNetwork
from wherenext.ranking.onnx import OnnxNetwork
from wherenext.registry.vectors import tables_of

# The axes that vary, by the start of an input's name. Any other input varies in its first.
_AXES = {"visit_": "BN", "own_": "BS", "candidate_": "GC", "allowed": "BA", "choice_": "BA"}
_EXAMPLE_SIZES = {"B": 6, "N": 7, "S": 5, "G": 6, "C": 11, "A": 16}
PARITY = 2e-3  # in log-probability


class Sample(NamedTuple):
    """Real inputs of both graphs."""

    features: Any
    context: Any
    choices: Any


class _ByName(nn.Module):
    def __init__(self, model: Model, call: Callable[..., Tensor], templates: Sequence[Any]) -> None:
        super().__init__()
        self.model, self._call, self._templates = model, call, templates

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self._call(*(t._make(inputs[name] for name in t._fields) for t in self._templates))


def export(model: Model, sample: Sample) -> dict[str, bytes]:
    """`encode` and `top`, as wherenext.ranking.onnx runs them."""
    model = model.cpu().eval()
    encode = _trace(_ByName(model, model.encode, [sample.features]), sample.features._asdict())
    scoring = _ByName(model, model.log_probabilities, [sample.context, sample.choices])
    top = _trace(scoring, sample.context._asdict() | sample.choices._asdict())
    _end_in_top_k(top.graph)
    tables_of(top.graph, "users")  # raises now, so that every stored model can forget a user
    return {"encode": encode.SerializeToString(), "top": top.SerializeToString()}


def check_parity(model: Model, graphs: Mapping[str, bytes], sample: Sample) -> None:
    k = min(10, sample.choices.allowed.shape[1])
    expected, exported = (
        np.append(
            network.encode(sample.features), network.top(sample.context, sample.choices, k)[0]
        )
        for network in (TorchNetwork(model.cpu().eval(), "cpu"), OnnxNetwork(graphs))
    )
    if not (np.isfinite(exported).all() and np.allclose(exported, expected, 1e-4, PARITY)):
        raise WherenextError("the exported model's scores are not finite, or differ from torch's")


def _trace(module: nn.Module, arrays: Mapping[str, Any]) -> onnx.ModelProto:
    # Made-up sizes: the exporter would freeze an axis that happened to be 0 or 1 long.
    examples, shapes = {}, {}
    for name, array in arrays.items():
        axes = next((axes for start, axes in _AXES.items() if name.startswith(start)), "B")
        shape = (*(_EXAMPLE_SIZES[axis] for axis in axes), *array.shape[len(axes) :])
        examples[name] = torch.from_numpy(np.zeros(shape, array.dtype))
        shapes[name] = dict.fromkeys(range(len(axes)), torch.export.Dim.AUTO)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            kwargs={"inputs": examples},
            input_names=list(arrays),
            output_names=["output"],
            dynamic_shapes={"inputs": shapes},
            opset_version=18,  # the CUDA provider lacks some kernels of later ones
            verbose=False,
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    # G equals B in the example, and the exporter would record that they always do.
    del proto.graph.value_info[:]
    for value in (*proto.graph.input, *proto.graph.output):
        for axis in value.type.tensor_type.shape.dim:
            axis.ClearField("dim_param")
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the trainer's paths
    return proto


def _end_in_top_k(graph: onnx.GraphProto) -> None:
    """Added by hand, because torch cannot export a k that is an input."""
    value, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    graph.input.append(value("k", types.INT64, [1]))
    graph.node.append(onnx.helper.make_node("TopK", ["output", "k"], ["scores", "columns"]))
    del graph.output[:]
    graph.output.append(value("scores", types.FLOAT, [None, None]))
    graph.output.append(value("columns", types.INT64, [None, None]))
