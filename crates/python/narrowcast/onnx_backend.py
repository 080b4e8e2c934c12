"""An `onnx.backend` for graphs of narrowcast's operators, and of Constant and SequenceConstruct.

This module is itself the backend: pass it to `onnx.backend.test.BackendTest`, or call `prepare`.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import narrowcast as nc
from narrowcast._native import check_split, onnx_keywords

Inputs = Sequence[Any] | Mapping[str, Any]

_DEFAULT_DOMAINS = ("", "ai.onnx")
_NEWEST_OPSET = onnx.defs.onnx_opset_version()


def _copied(split: Callable[..., list[Any]], x: Any, *arguments: Any, **keywords: Any) -> list[Any]:
    # Views would let a change to an output reach the caller's input, or the model's initializers.
    parts = split(x, *arguments, **keywords)
    return split(x, *arguments, out=[np.empty(part.shape, part.dtype) for part in parts], **keywords)


def _split(x: Any, split: Any = None, *, outputs: int, num_outputs: int | None, **keywords: Any) -> tuple[Any, ...]:
    check_split(None if split is None else np.size(split), num_outputs, outputs)
    return tuple(_copied(nc.split, x, split, num_outputs=outputs if split is None else None, **keywords))


def _top_k(x: Any, k: Any, **keywords: Any) -> tuple[Any, Any]:
    return nc.top_k(x, np.asarray(k).item(), **keywords)


def _dynamic_quantize_linear(x: Any) -> tuple[Any, ...]:
    codes, scale, zero_point = nc.dynamic_quantize_linear(x)
    return codes, np.array(scale, np.float32), np.array(zero_point, np.uint8)


def _constant(**attributes: Any) -> Any:
    [(form, value)] = attributes.items()
    if form == "value":
        return numpy_helper.to_array(value)
    dtypes = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
    if form.removesuffix("s") not in dtypes:
        raise NotImplementedError(f"narrowcast does not run a Constant with {form}")
    return np.array(value, dtypes[form.removesuffix("s")])


# Each takes a node's inputs in order, and the keywords that the extension makes of its attributes.
# It returns a tuple for several outputs, and a list for a sequence.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Cast": nc.cast,
    "CastLike": nc.cast_like,
    "ReduceMax": nc.reduce_max,
    "ReduceMin": nc.reduce_min,
    "IsInf": nc.is_inf,
    "IsNaN": nc.is_nan,
    "QuantizeLinear": nc.quantize_linear,
    "DequantizeLinear": nc.dequantize_linear,
    "DynamicQuantizeLinear": _dynamic_quantize_linear,
    "ArgMax": nc.arg_max,
    "ArgMin": nc.arg_min,
    "TopK": _top_k,
    "Split": _split,
    "SplitToSequence": partial(_copied, nc.split_to_sequence),
    "Concat": lambda *parts, **keywords: nc.concat(parts, **keywords),
    "ConcatFromSequence": nc.concat,
    "BitCast": nc.bit_cast,
    "Pack": nc.pack_codes,
    "Unpack": nc.unpack_codes,
    "DequantizePacked": nc.dequantize_packed,
    "SequenceConstruct": lambda *parts: [np.array(part) for part in parts],
    "Constant": _constant,
}


def _unsupported(nodes: Iterable[onnx.NodeProto]) -> list[str]:
    names = {node.op_type if node.domain in _DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}" for node in nodes}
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


def _bind(inputs: Inputs, names: Sequence[str], required: Sequence[str], sequences: Container[str]) -> dict[str, Any]:
    """Names the inputs. A list gives either the required ones or all of them. Those in `sequences` are lists."""
    if not isinstance(inputs, Mapping):
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(values) not in (len(required), len(names)):
            raise ValueError(f"expected the {len(required)} inputs {list(required)}, got {len(values)}")
        inputs = dict(zip(required if len(values) == len(required) else names, values, strict=True))
    if not set(required) <= inputs.keys() <= set(names):
        raise ValueError(f"expected the inputs {list(required)}, got {list(inputs)}")
    return {
        name: list(map(_as_array, value)) if name in sequences else _as_array(value) for name, value in inputs.items()
    }


def _run(
    nodes: Iterable[onnx.NodeProto], opset: int, values: dict[str, Any], outputs: Sequence[str]
) -> tuple[Any, ...]:
    for node in nodes:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        is_plain = node.op_type in ("Constant", "SequenceConstruct")
        keywords = attributes if is_plain else onnx_keywords(node.op_type, opset, attributes)
        if node.op_type == "Split":
            keywords["outputs"] = len(node.output)
        # An empty name leaves out an optional input.
        inputs = [values[name] if name else None for name in node.input]
        results = _OPERATORS[node.op_type](*inputs, **keywords)
        values.update(zip(node.output, results if isinstance(results, tuple) else [results], strict=True))
    return namedtupledict("Outputs", outputs)(*(values[name] for name in outputs))


class PreparedModel(BackendRep):
    """A checked model, ready to run."""

    def __init__(self, graph: onnx.GraphProto, opset: int = _NEWEST_OPSET) -> None:
        self._graph, self._opset = graph, opset
        self._initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes inputs in order or by name. The outputs can be indexed both ways too."""
        types = {value.name: value.type for value in self._graph.input}
        sequences = {
            name: kind.sequence_type.elem_type for name, kind in types.items() if kind.HasField("sequence_type")
        }
        given = _bind(inputs, list(types), [name for name in types if name not in self._initializers], sequences)
        for name, value in given.items():
            expected = helper.tensor_dtype_to_np_dtype(sequences.get(name, types[name]).tensor_type.elem_type)
            for dtype in (tensor.dtype for tensor in (value if name in sequences else [value])):
                if dtype != expected and not (expected.kind == "O" and dtype.kind in "STU"):
                    raise TypeError(f"input {name!r} is {dtype}, but the model takes {expected}")
        outputs = [value.name for value in self._graph.output]
        return _run(self._graph.node, self._opset, self._initializers | given, outputs)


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
        opsets = (opset.version for opset in model.opset_import if opset.domain in _DEFAULT_DOMAINS)
        # Only a model from before ONNX had opsets names none.
        return PreparedModel(model.graph, next(opsets, 1))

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
        values = _bind(inputs, names, names, names if node.op_type == "ConcatFromSequence" else ())
        return _run([node], kwargs.get("opset_version", _NEWEST_OPSET), values, list(node.output))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True only for the CPU."""
        return device.partition(":")[0] == "CPU"


is_compatible = NarrowcastBackend.is_compatible
prepare = NarrowcastBackend.prepare
run_model = NarrowcastBackend.run_model
run_node = NarrowcastBackend.run_node
supports_device = NarrowcastBackend.supports_device
