"""narrowcast as an execution provider of ONNX Runtime.

session = onnxruntime.InferenceSession("model.onnx", narrowcast.ort.session_options())
"""

import threading
from typing import Any, NamedTuple

from narrowcast import _native

try:
    import onnxruntime
except ImportError as error:
    raise ImportError("narrowcast.ort needs ONNX Runtime: pip install 'narrowcast[onnxruntime]'") from error

__all__ = ["PROVIDER", "Node", "session_options", "taken_nodes"]

PROVIDER = "NarrowcastExecutionProvider"

_OLDEST = (1, 24)
_RECORD = "session.record_ep_graph_assignment_info"
# Marks options that have the provider already. A session would refuse a second.
_ADDED = "narrowcast.added"
_registering = threading.Lock()


class Node(NamedTuple):
    """A node of the graph as the runtime holds it, after its first optimizations."""

    name: str
    op_type: str


def session_options(options: Any = None) -> Any:
    """An `onnxruntime.SessionOptions` under which narrowcast runs its nodes: new ones, or `options`, extended.

    Pass no `providers` to the session. They would replace this one, and the CPU provider is always there.
    """
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise RuntimeError(f"narrowcast needs ONNX Runtime {oldest} or later, and this is {onnxruntime.__version__}")
    with _registering:
        if not _devices():
            # The extension module is the plugin too, so the wheel holds the kernels once.
            onnxruntime.register_execution_provider_library("narrowcast", _native.__file__)
    options = onnxruntime.SessionOptions() if options is None else options
    try:
        options.get_session_config_entry(_ADDED)
    except RuntimeError:
        options.add_provider_for_devices(_devices()[:1], {})
        options.add_session_config_entry(_RECORD, "1")
        options.add_session_config_entry(_ADDED, "1")
    return options


def taken_nodes(session: Any) -> list[Node]:
    """The nodes that narrowcast runs in `session`, which was made with `session_options`.

    The runtime keeps no such record for a model in its own `.ort` format, so there the list is empty.
    """
    parts = (part for part in session.get_provider_graph_assignment_info() if part.ep_name == PROVIDER)
    return [Node(node.name, node.op_type) for part in parts for node in part.get_nodes()]


def _devices() -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
