"""Runs a bundle's graphs in ONNX Runtime, on a CPU core or on a GPU."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from wherenext.common.arrays import Array, Floats, Ints
from wherenext.errors import WherenextError
from wherenext.ranking.base import Network

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_PROVIDER_OPTIONS: dict[str, dict[str, str]] = {
    "cpu": {},
    "cuda": {"use_tf32": "0"},  # TF32 is too coarse for distances within a city
}


def open_session(graph: bytes, device: str, options: Any = None) -> Any:
    options = options or onnxruntime.SessionOptions()
    # The default is a thread for each of the host's cores, whatever the container's share.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every shape it meets
    options.log_severity_level = 3
    provider = PROVIDERS[device]
    session = onnxruntime.InferenceSession(
        graph, options, [(provider, _PROVIDER_OPTIONS[device])], enable_fallback=False
    )
    if session.get_providers()[0] != provider:  # by itself it would fall back to the CPU
        raise WherenextError(f"ONNX Runtime could not start its {provider}: check the GPU's driver")
    return session


@cache
def require_device(device: str) -> None:
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise WherenextError(
            "WHERENEXT_DEVICE is cuda, and this ONNX Runtime has no CUDA provider: "
            "install the `gpu` extra, as docs/configuration.md describes"
        )
    if device == "cuda":
        onnxruntime.preload_dlls()  # CUDA's libraries, from their wheels
    try:
        open_session(gather_graph(np.dtype(np.float32)), device)
    except Exception as error:  # its errors share no base class
        raise WherenextError(f"cannot use the device {device}: {error}") from None


class _Graph:
    def __init__(self, graph: bytes, device: str) -> None:
        self._session = open_session(graph, device)
        self.inputs = [node.name for node in self._session.get_inputs()]

    def __call__(self, arrays: Mapping[str, Array], *outputs: str) -> list[Array]:
        feed = {name: arrays[name] for name in self.inputs}
        return list(self._session.run(outputs, feed))


class OnnxNetwork(Network):
    """`encode` turns the items to be ranked into vectors; `top` ranks them. Inputs go by name."""

    def __init__(self, graphs: Mapping[str, bytes], device: str = "cpu") -> None:
        self._encode = _Graph(graphs["encode"], device)
        self._top = _Graph(_with_every_score(graphs["top"]), device)
        self.reads_crowd = "candidate_heat" in self._top.inputs

    def encode(self, features: Any) -> Floats:
        return self._encode(features._asdict(), "output")[0]

    def top(self, context: Any, choices: Any, k: int) -> tuple[Floats, Ints]:
        scores, columns = self._run(context, choices, k, "scores", "columns")
        return scores, columns

    def scores(self, context: Any, choices: Any) -> Floats:
        return self._run(context, choices, 0, "output")[0]

    def _run(self, context: Any, choices: Any, k: int, *outputs: str) -> list[Array]:
        return self._top({**context._asdict(), **choices._asdict(), "k": np.array([k])}, *outputs)


def _with_every_score(top: bytes) -> bytes:
    """Makes the input of the graph's last node, which keeps the best k, an output too."""
    model = onnx.load_from_string(top)
    model.graph.output.append(helper.make_tensor_value_info("output", TensorProto.FLOAT, None))
    return bytes(model.SerializeToString())


class ResidentNetwork(OnnxNetwork):
    """Keeps the items' tables in the device's memory: sending a batch's rows of them each time
    would take longer than the model does."""

    def __init__(self, graphs: Mapping[str, bytes], device: str) -> None:
        super().__init__(graphs, device)
        self._device = device
        self._tables: dict[str, tuple[Array, int, Any]] = {}
        self._gathers = {
            kind: open_session(gather_graph(kind), device) for kind in map(np.dtype, ("f4", "f8"))
        }

    def take(self, name: str, table: Array, revision: int, rows: Ints) -> Any:
        held = self._tables.get(name)
        if held is None or held[0] is not table or held[1] != revision:
            copy = onnxruntime.OrtValue.ortvalue_from_numpy(table, self._device)
            held = self._tables[name] = table, revision, copy
        session = self._gathers[table.dtype]
        binding = session.io_binding()
        binding.bind_ortvalue_input("table", held[2])
        binding.bind_cpu_input("rows", rows := np.ascontiguousarray(rows, np.int64))
        binding.bind_output("taken", self._device)
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0]


def open_network(graphs: Mapping[str, bytes], device: str) -> OnnxNetwork:
    require_device(device)
    return OnnxNetwork(graphs) if device == "cpu" else ResidentNetwork(graphs, device)


def gather_graph(dtype: np.dtype[Any]) -> bytes:
    kind, value = helper.np_dtype_to_tensor_dtype(dtype), helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "rows"], ["taken"])],
        "gather",
        [value("table", kind, [None] * 2), value("rows", TensorProto.INT64, [None] * 2)],
        [value("taken", kind, [None] * 3)],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    return bytes(model.SerializeToString())
