"""What a server holds once its own `load_weights` has run."""

import torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The parameters that describe a weight, by what follows its name.
PARTS = ("", "_packed", "_scale", "_global_scale", "_shape")


def unpacked(codes):
    if codes.dtype == torch.int32:
        return ((codes[..., None] >> torch.arange(0, 32, 4) & 15) - 8).flatten(-2).float()
    if codes.dtype == torch.uint8:
        return E2M1[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()]
    return codes.float()


def for_each_row(scales, layer, codes):
    """From one scale for each of the layers that were fused."""
    scales = scales.reshape(*codes.shape[:-2], -1, 1)
    widths = getattr(layer, "output_partition_sizes", [])
    is_listed = codes.ndim == 2 and len(widths) == len(scales)
    return scales.repeat_interleave(torch.tensor(widths) if is_listed else codes.shape[-2] // scales.shape[-2], -2)


def dequantized(layer, weight, scheme):
    plain, packed, scales, whole, _ = (getattr(layer, weight + part, None) for part in PARTS)
    codes = plain if packed is None else packed
    if getattr(codes, "is_transposed", False):
        codes, scales = codes.mT, scales.mT
    codes = unpacked(codes.data)
    scales = torch.exp2(scales.data - 127.0) if scales.dtype == torch.uint8 else scales.data.float()
    if scheme == "fp8-tensor":
        return codes * for_each_row(scales, layer, codes)
    if whole is not None:
        # The kernels take one such scale for all of a fused layer.
        scales = scales / whole.data.reshape(*codes.shape[:-2], 1, -1).amax(-1, keepdim=True)
    scales = scales.reshape(*codes.shape[:-2], scales.shape[codes.ndim - 2], -1)
    rows, cols = (128, 128) if scheme == "fp8-block" else (1, codes.shape[-1] // scales.shape[-1])
    return (
        codes
        * scales.repeat_interleave(rows, -2).repeat_interleave(cols, -1)[..., : codes.shape[-2], : codes.shape[-1]]
    )


def weights(model, scheme=None):
    """All parameters as plain ones, and for each that was quantized the name of the class that runs it."""
    values, classes = {}, {}
    for prefix, layer in model.named_modules():
        own = dict(layer.named_parameters(recurse=False))
        for weight in [name.removesuffix("_scale") for name in own if name.endswith("weight_scale")]:
            own = {name: value for name, value in own.items() if name.removeprefix(weight) not in PARTS}
            own[weight] = dequantized(layer, weight, scheme).bfloat16()
            classes[f"{prefix}.{weight}"] = type(getattr(layer, "scheme", None) or layer.quant_method).__name__
        # SGLang runs latent attention on these two halves of `kv_b_proj`, which it makes as it loads.
        for half in ("w_kc", "w_vc"):
            if torch.is_tensor(getattr(layer, half, None)):
                own[half] = (getattr(layer, half).float() * (1 if layer.w_scale is None else layer.w_scale)).bfloat16()
        values |= {f"{prefix}.{name}": value.data for name, value in own.items()}
    return values, classes
