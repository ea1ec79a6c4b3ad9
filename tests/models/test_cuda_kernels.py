"""The default bundles as they are served. Each task's tests check its other models too."""

import numpy as np
import onnx
import pytest

from tests.support.cuda_kernels import nodes_without_a_cuda_kernel
from wherenext.ranking.onnx import gather_graph
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.model_store import ModelStore


@pytest.mark.parametrize("task", DEFAULT_MODELS)
def test_every_node_of_a_trained_bundle_has_a_cuda_kernel(task, trained_models):
    store = ModelStore(trained_models)
    for graph in store.open(task, store.deployment(task).live).graphs.values():
        assert nodes_without_a_cuda_kernel(graph) == set()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_graph_that_gathers_rows_on_the_card_has_one(dtype):
    assert nodes_without_a_cuda_kernel(gather_graph(np.dtype(dtype))) == set()


def test_a_missing_kernel_or_type_is_found():
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]>'
        "g (int64[2] n, float[2] x) => (int64[A] p, float[2] y) { p = Pad(n, n) y = Acosh(x) }"
    )
    lacking = nodes_without_a_cuda_kernel(model.SerializeToString())
    assert lacking == {"Pad: T = int64", "Acosh: no kernel"}
