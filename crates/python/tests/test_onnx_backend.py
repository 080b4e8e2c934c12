"""What ONNX's suite does not ask of a backend."""

import numpy as np
import onnx.parser
import pytest
from onnx import helper

from narrowcast import onnx_backend

X = np.float32([[1, -np.inf, 3], [7, 5, 1e6]])


def model(opset, graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')


def test_a_graph_of_all_the_operators():
    prepared = onnx_backend.prepare(
        model(
            21,
            """g (float[2, 3] x) => (seq(bool[1]) parts, float[2] wide) <int64[1] axes = {-1}> {
                half = Cast <to = 10> (x)
                top = ReduceMax <keepdims = 0> (half, axes)
                wide = CastLike (top, x)
                overflowed = IsInf (top)
                parts = SplitToSequence (overflowed)
            }""",
        )
    )
    for inputs in ([X], {"x": X}):
        outputs = prepared.run(inputs)
        assert [part.tolist() for part in outputs["parts"]] == [[False], [True]]
        assert outputs[1].tolist() == [3, np.inf]
    with pytest.raises(TypeError, match="float64"):
        prepared.run([X.astype("float64")])
    with pytest.raises(ValueError, match="inputs"):
        prepared.run({"y": X})


def test_axes_as_an_attribute_and_as_an_input():
    old = model(13, "g (float[2, 3] x) => (float[1, 3] y) { y = ReduceMax <axes = [0]> (x) }")
    results = [
        onnx_backend.run_model(old, [X]),
        onnx_backend.run_node(old.graph.node[0], [X]),
        onnx_backend.run_node(helper.make_node("ReduceMax", ["x", "axes"], ["y"]), [X, np.int64([0])]),
    ]
    assert [y.tolist() for (y,) in results] == [[[7, 5, 1e6]]] * 3


def test_an_unsupported_operator_is_named():
    relu = model(21, "g (float[2] x) => (float[2] y) { y = Relu (x) }")
    assert not onnx_backend.is_compatible(relu)
    with pytest.raises(NotImplementedError, match="Relu"):
        onnx_backend.prepare(relu)
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:0")


def test_num_outputs_must_agree_with_the_node():
    with pytest.raises(ValueError, match="num_outputs is 3, but the node has 2 outputs"):
        onnx_backend.run_node(helper.make_node("Split", ["x"], ["y", "z"], axis=1, num_outputs=3), [X])
    with pytest.raises(ValueError, match="both split and num_outputs"):
        onnx_backend.run_node(helper.make_node("Split", ["x", "s"], ["y", "z"], num_outputs=2), [X, np.int64([1, 1])])
