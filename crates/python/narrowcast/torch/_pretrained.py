"""Opens a checkpoint as a model of transformers whose weights stay packed.

transformers does the loading, so that its renamings, ties and buffers all apply. For each matrix it gets a *stand-in*,
which takes the memory of one row. The layers that end up holding one are then replaced.
"""

import os
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import torch

from .. import _native
from .._checkpoint import read
from .._interop import as_torch
from .._native import Prepared
from .._product import prepare
from .._quantize import dequantize
from .._quantized import Quantized
from . import _experts
from ._experts import Experts, Stack, find_stacks
from ._layers import Embedding, Linear


def from_pretrained(
    path: str | os.PathLike[str],
    *,
    activations: Literal["float", "int8"] | None = None,
    dtype: torch.dtype = torch.float32,
    **options: Any,
) -> Any:
    """The model in a folder, or of that name on the hub, with `Linear` and `Embedding` for its packed weights.

    Its weights may be in any layout that `narrowcast.load` reads. `activations` is as for `Linear`, and applies to the
    quantized layers. `dtype` is that of all else, and `options` go to transformers' own `from_pretrained`.
    """
    import transformers

    folder = Path(path)
    if not folder.exists():
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(os.fspath(path), allow_patterns=["*.json", "*.safetensors"]))
    checkpoint = _native.Checkpoint(folder, options.pop("variant", None), False, only_weights=True)
    checkpoint.check_all_readable()
    config = transformers.AutoConfig.from_pretrained(folder)
    for part in (config, config.get_text_config()):
        vars(part).pop("quantization_config", None)
    model_class = getattr(transformers, (config.architectures or [""])[0], None)
    if model_class is None:
        raise ValueError(f"{folder} has the architectures {config.architectures}, and transformers has no such model")

    weights = _Weights(checkpoint, dtype)
    if weights.stacks and config.get_text_config().model_type == "llama4_text":
        raise ValueError(f"{folder} is a Llama 4, whose quantized experts cannot be run here; dequantize it first")
    while True:
        state = weights.values | weights.stand_ins
        model, report = model_class.from_pretrained(
            None, config=config, state_dict=state, dtype=dtype, output_loading_info=True, **options
        )
        # transformers would make up random ones.
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{folder} lacks {len(missing)} tensors of a {model_class.__name__}: {missing[0]!r}, ...")
        places = weights.places_in(model)
        if places.keys() == weights.stand_ins.keys():
            break
        # The model does more with the others than a plain layer does, so it is loaded again with their values.
        del model
        for name in weights.stand_ins.keys() - places.keys():
            weights.inflate(name)
    if inflated := sorted(weights.quantized - weights.prepared.keys()):
        warnings.warn(f"{len(inflated)} weights of unusual layers were dequantized: {inflated[0]!r}, ...", stacklevel=2)

    def linear(name: str, bias: Any = None) -> Linear:
        return Linear(weights.prepared[name], bias, activations=activations if name in weights.quantized else None)

    for name, place in ((name, place) for name, paths in places.items() for place in paths):
        old = model.get_submodule(place)
        if isinstance(old, torch.nn.Linear):
            model.set_submodule(place, linear(name, old.bias))
        elif isinstance(old, torch.nn.Embedding):
            model.set_submodule(place, Embedding(weights.prepared[name], dtype=dtype))
        elif not isinstance(old, Experts):
            model.set_submodule(place, Experts(old, weights.stacks[name], linear))
    if model.can_generate() and (folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model.eval()


class _Weights:
    """A checkpoint's tensors, each as its values or else prepared and under a stand-in."""

    def __init__(self, checkpoint: _native.Checkpoint, dtype: torch.dtype) -> None:
        self.checkpoint, self.dtype = checkpoint, dtype
        self.prepared: dict[str, Prepared] = {}
        self.values: dict[str, torch.Tensor] = {}
        self.quantized: set[str] = set()
        for name in checkpoint.names():
            stored = read(checkpoint, name)
            if isinstance(stored, Quantized):
                self.quantized.add(name)
            is_weight = isinstance(stored, Quantized) or stored.dtype.name in ("float32", "float16", "bfloat16")
            if is_weight and len(stored.shape) == 2:
                self.prepared[name] = prepare(stored)
            else:
                self.values[name] = self._values(stored)
        shapes: dict[str, tuple[int, ...]] = {name: w.shape for name, w in self.prepared.items()}
        # The experts that each stacked tensor stands for.
        self.stacks: dict[str, Stack] = {}
        for stack in find_stacks(self.prepared):
            for name in stack.names():
                del shapes[name]
            shapes |= stack.stacked_shapes(self.prepared)
            self.stacks |= dict.fromkeys(stack.stacked_shapes(self.prepared), stack)
        self.stand_ins = {
            name: torch.full(shape[-1:], torch.nan, dtype=dtype).expand(shape) for name, shape in shapes.items()
        }

    def _values(self, stored: Any) -> Any:
        return as_torch(dequantize(stored, self.dtype) if isinstance(stored, Quantized) else stored)

    def inflate(self, name: str) -> None:
        """Replaces a stand-in by the values of all that it stands for."""
        del self.stand_ins[name]
        for member in self.stacks[name].names() if name in self.stacks else [name]:
            if self.prepared.pop(member, None) is not None:
                self.values[member] = self._values(read(self.checkpoint, member))

    def places_in(self, model: Any) -> dict[str, list[str]]:
        """The layers that hold each stand-in, for those that only plain layers hold, and just as it was given.

        Models often reach into the weight of a small layer. So a matrix that is not quantized counts only if it is the
        table of tokens, the head, or an expert's.
        """
        names = {stand_in.untyped_storage().data_ptr(): name for name, stand_in in self.stand_ins.items()}
        ends = [model.get_output_embeddings(), _input_table(model)]
        places, refused, wanted = defaultdict(list), set(), self.quantized | self.stacks.keys()
        for path, tensor in model.state_dict(keep_vars=True).items():
            name = names.get(tensor.untyped_storage().data_ptr())
            if name is None:
                continue
            place, _, role = path.rpartition(".")
            layer, given = model.get_submodule(place), self.stand_ins[name]
            is_plain = _experts.is_plain(layer) if name in self.stacks else _is_plain(layer) and role == "weight"
            if not is_plain or (tensor.shape, tensor.stride()) != (given.shape, given.stride()):
                refused.add(name)
            if layer in ends:
                wanted.add(name)
            places[name].append(place)
        return {name: paths for name, paths in places.items() if name in wanted and name not in refused}


def _is_plain(layer: torch.nn.Module) -> bool:
    return type(layer) in (torch.nn.Linear, torch.nn.Embedding) and getattr(layer, "max_norm", None) is None


def _input_table(model: Any) -> Any:
    try:
        return model.get_input_embeddings()
    except NotImplementedError:  # transformers' way to say that a model has none
        return None
