"""An `onnx.backend` for graphs of narrowcast's operators, and of Constant.

This module is itself the backend: pass it to `onnx.backend.test.BackendTest`, or call `prepare`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import narrowcast as nc

Attributes = dict[str, Any]
Inputs = Sequence[Any] | Mapping[str, Any]


def _cast_options(attributes: Attributes) -> dict[str, Any]:
    return {"saturate": attributes.get("saturate", 1), "round_mode": attributes.get("round_mode", b"up").decode()}


def _cast(attributes: Attributes, x: Any) -> Any:
    to = attributes["to"]  # a name up to opset 5, and a number since
    return nc.cast(x, to.decode() if isinstance(to, bytes) else to, **_cast_options(attributes))


def _cast_like(attributes: Attributes, x: Any, like: Any) -> Any:
    return nc.cast_like(x, like, **_cast_options(attributes))


def _reduce(operator: Callable[..., Any], attributes: Attributes, x: Any, axes: Any = None) -> Any:
    options = dict(attributes)
    return operator(x, options.pop("axes", axes), **options)  # an attribute up to opset 17


def _by_keywords(operator: Callable[..., Any], attributes: Attributes, *inputs: Any) -> Any:
    # The type number 0 is ONNX's way to leave one out.
    given = {name: value for name, value in attributes.items() if value or name not in ("output_dtype", "precision")}
    return operator(*inputs, **given)


def _split_to_sequence(attributes: Attributes, x: Any, split: Any = None) -> Any:
    # Views would let a change to an output reach the caller's input, or the model's initializers.
    parts = nc.split_to_sequence(x, split, **attributes)
    return nc.split_to_sequence(x, split, out=[np.empty(part.shape, part.dtype) for part in parts], **attributes)


def _constant(attributes: Attributes) -> Any:
    [(form, value)] = attributes.items()
    if form == "value":
        return numpy_helper.to_array(value)
    dtypes = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
    if form.removesuffix("s") not in dtypes:
        raise NotImplementedError(f"narrowcast does not run a Constant with {form}")
    return np.array(value, dtypes[form.removesuffix("s")])


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "ReduceMax": partial(_reduce, nc.reduce_max),
    "ReduceMin": partial(_reduce, nc.reduce_min),
    "IsInf": partial(_by_keywords, nc.is_inf),
    "IsNaN": partial(_by_keywords, nc.is_nan),
    "QuantizeLinear": partial(_by_keywords, nc.quantize_linear),
    "DequantizeLinear": partial(_by_keywords, nc.dequantize_linear),
    "SplitToSequence": _split_to_sequence,
    "Constant": _constant,
}


def _unsupported(nodes: Iterable[onnx.NodeProto]) -> list[str]:
    names = {node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}" for node in nodes}
    return sorted(names - _OPERATORS.keys())


def _require_support(nodes: Iterable[onnx.NodeProto], device: str) -> None:
    if not supports_device(device):
        raise ValueError(f"narrowcast runs on the CPU, not on {device!r}")
    if unsupported := _unsupported(nodes):
        raise NotImplementedError(f"narrowcast does not run {unsupported}; it runs {', '.join(_OPERATORS)}")


def _as_array(value: Any) -> Any:
    if isinstance(value, nc.Packed):
        return value
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _bind(inputs: Inputs, names: Sequence[str], required: Sequence[str]) -> dict[str, Any]:
    """Names the inputs. A sequence gives either the required ones or all of them."""
    if not isinstance(inputs, Mapping):
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(values) not in (len(required), len(names)):
            raise ValueError(f"expected the {len(required)} inputs {list(required)}, got {len(values)}")
        inputs = dict(zip(required if len(values) == len(required) else names, values, strict=True))
    if not set(required) <= inputs.keys() <= set(names):
        raise ValueError(f"expected the inputs {list(required)}, got {list(inputs)}")
    return {name: _as_array(value) for name, value in inputs.items()}


def _run(nodes: Iterable[onnx.NodeProto], values: dict[str, Any], outputs: Sequence[str]) -> tuple[Any, ...]:
    for node in nodes:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        # An empty name leaves out an optional input.
        inputs = [values[name] if name else None for name in node.input]
        values[node.output[0]] = _OPERATORS[node.op_type](attributes, *inputs)
    return namedtupledict("Outputs", outputs)(*(values[name] for name in outputs))


class PreparedModel(BackendRep):
    """A checked model, ready to run."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes inputs in order or by name. The outputs can be indexed both ways too."""
        types = {value.name: value.type.tensor_type.elem_type for value in self._graph.input}
        given = _bind(inputs, list(types), [name for name in types if name not in self._initializers])
        for name, value in given.items():
            expected = helper.tensor_dtype_to_np_dtype(types[name])
            if value.dtype != expected and not (expected.kind == "O" and value.dtype.kind in "STU"):
                raise TypeError(f"input {name!r} is {value.dtype}, but the model takes {expected}")
        return _run(self._graph.node, self._initializers | given, [value.name for value in self._graph.output])


class NarrowcastBackend(Backend):
    """The backend as a class, for callers that want one."""

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether every node of `model` can run."""
        return cls.supports_device(device) and not _unsupported(model.graph.node)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Checks `model`. Operators that cannot run are named in a `NotImplementedError`."""
        _require_support(model.graph.node, device)
        super().prepare(model, device, **kwargs)
        return PreparedModel(model.graph)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Inputs, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, of the opset `opset_version` if that is given."""
        _require_support([node], device)
        if any(attribute.name == "axes" for attribute in node.attribute):
            kwargs.setdefault("opset_version", 13)  # the last to have that attribute
        super().run_node(node, inputs, device, outputs_info, **kwargs)
        names = [name for name in node.input if name]
        return _run([node], _bind(inputs, names, names), list(node.output))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True only for the CPU."""
        return device.partition(":")[0] == "CPU"


is_compatible = NarrowcastBackend.is_compatible
prepare = NarrowcastBackend.prepare
run_model = NarrowcastBackend.run_model
run_node = NarrowcastBackend.run_node
supports_device = NarrowcastBackend.supports_device
