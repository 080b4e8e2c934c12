"""Quantization, the other reductions and statistics, against torchao, ONNX Runtime and NumPy."""

import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper
from support import FLOAT8, WIDE_FLOATS, all_codes, assert_same_bits, bits, normal
from torchao.prototype.mx_formats import mx_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode

import narrowcast as nc

MX = {
    "mxfp8": torch.float8_e4m3fn,
    "mxfp8-e5m2": torch.float8_e5m2,
    "mxfp6": "fp6_e2m3",
    "mxfp6-e3m2": "fp6_e3m2",
    "mxfp4": torch.float4_e2m1fn_x2,
}
SCHEMES = ["fp8-tensor", "fp8-row", "fp8-block", "int8-row", "int4-group", *MX, "nvfp4"]


def as_bytes(x):
    return (x.view(torch.uint8).numpy() if isinstance(x, torch.Tensor) else x.view("u1")).ravel()


@pytest.mark.parametrize("rule", ["floor", "even", "ceil", "rceil"])
@pytest.mark.parametrize("name", MX)
def test_mx_equals_torchao(name, rule, each_backend):
    # Every bf16 significand leads a block. torchao is wrong at scale byte 0, so the range stays above that.
    amaxes = all_codes("bfloat16")[0x1800:0x6800:3].astype("f4")
    x = np.clip(normal((len(amaxes), 32)) / 3, -1, 1)
    x[:, 7] = -1
    x = torch.from_numpy(x * amaxes[:, None]).bfloat16()
    scales, codes = mx_tensor.to_mx(x, MX[name], 32, ScaleCalculationMode[rule.upper()])
    q = nc.quantize(x, name, scale_rule=rule, packed=name == "mxfp4")
    np.testing.assert_array_equal(as_bytes(q.scales), as_bytes(scales))
    np.testing.assert_array_equal(as_bytes(q.codes.data if name == "mxfp4" else q.codes), as_bytes(codes))
    expected = mx_tensor.to_dtype(codes, scales, MX[name], 32, torch.bfloat16)
    np.testing.assert_array_equal(as_bytes(nc.dequantize(q, torch.bfloat16)), as_bytes(expected))


def runtime(operator, inputs, output, **attributes):
    names = list("xsz"[: len(inputs)])
    types = [helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (*(a.dtype for a in inputs), output)]
    values = [helper.make_tensor_value_info(n, t, None) for n, t in zip([*names, "y"], types, strict=True)]
    graph = helper.make_graph([helper.make_node(operator, names, ["y"], **attributes)], "g", values[:-1], values[-1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, dict(zip(names, inputs, strict=True)))[0]


@pytest.mark.parametrize("codes", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((70,), {"axis": 1}),
        ((100,), {"axis": -1}),
        ((3, 70, 4), {"axis": 2, "block_size": 32}),
        ((3, 10, 100), {"axis": 1, "block_size": 7}),
    ],
)
def test_linear_equals_onnx_runtime(codes, shape, attributes, each_backend):
    x, scale = normal((3, 70, 100)), np.asarray(np.abs(normal(shape)) / 50 + np.float32(0.001))
    zero = np.asarray(np.abs(normal(shape)) * 20).astype(codes)
    q = nc.quantize_linear(x, scale, zero, **attributes)
    assert_same_bits(q, runtime("QuantizeLinear", [x, scale, zero], codes, **attributes))
    expected = runtime("DequantizeLinear", [q, scale, zero], "f4", **attributes)
    assert_same_bits(nc.dequantize_linear(q, scale, zero, **attributes), expected)


def test_python_numbers_take_the_type_that_is_needed():
    assert_same_bits(nc.quantize_linear([0.0, 3.0, 1e3], 2, 128), np.uint8([128, 130, 255]))
    packed = nc.quantize_linear([1.0, -2.0, 30.0], 1.0, -1, output_dtype="int4", packed=True)
    assert packed.data.tobytes() == b"\xd0\x07"
    assert_same_bits(nc.dequantize_linear(packed, 0.5, -1), np.float32([0.5, -1, 4]))
    with pytest.raises(ValueError, match="uint8 cannot hold 300"):
        nc.quantize_linear([1.0], 1.0, 300)
    with pytest.raises(TypeError, match="does not take float64"):
        nc.quantize_linear(np.ones(2), 1.0)


@pytest.mark.parametrize("name", SCHEMES)
def test_round_trips_in_every_kind_of_container(name):
    x = normal((130, 300), "bfloat16")
    q = nc.quantize(x, name)
    back = nc.dequantize(q, "float32")
    assert np.linalg.norm(back - x.astype("f4")) < 0.13 * np.linalg.norm(x.astype("f4"))
    assert isinstance(q.codes, nc.Packed) == ("fp4" in name or "fp6" in name or "int4" in name)

    by_name = nc.Quantized(name, q.codes, q.scales, q.tensor_scale)
    for other in (pickle.loads(pickle.dumps(q)), by_name, nc.quantize(np.asfortranarray(x), name, packed=False)):
        assert_same_bits(nc.dequantize(other, "float32"), back)
    assert torch.equal(nc.dequantize(nc.quantize(torch.from_numpy(x.astype("f4")), name), "FLOAT"), torch.tensor(back))

    reused, out = nc.quantize(x * 0, name), np.zeros((300, 130), "f4").T
    again = nc.quantize(x, name, out=reused)
    assert again.codes is reused.codes
    assert nc.dequantize(again, "float32", out=out) is out
    np.testing.assert_array_equal(out, back)


def test_an_output_may_overlap_the_scales():
    buffer = np.float32([1, 2, 3, 4])
    nc.dequantize_linear(np.int8([[1, 1], [1, 1]]), buffer[:2], axis=0, out=buffer.reshape(2, 2))
    assert buffer.tolist() == [1, 1, 2, 2]


def test_schemes_are_data():
    assert nc.Scheme("mxfp4") == nc.Scheme(element="float4_e2m1fn", block=32, scale_rule="floor")
    scheme = nc.Scheme("fp8-block", block=(2, 3), scale_dtype="bfloat16")
    assert eval(repr(scheme), vars(nc)) == scheme
    scales = nc.quantize(np.ones((5, 7), "f2"), scheme).scales
    assert (scales.shape, scales.dtype, scheme.block) == ((3, 3), scheme.scale_dtype, (2, 3))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: nc.quantize(x, "mxfp5"), ValueError, "expected fp8-tensor, .* nvfp4"),
        (lambda x: nc.quantize(x, "mxfp4", scale_rule="up"), ValueError, "floor, even, ceil or rceil"),
        (lambda x: nc.quantize(x, "int4-group", block=0), ValueError, "lengths of 1 or more"),
        (lambda x: nc.quantize(x, "int4-group", block=-1), ValueError, "a positive length"),
        (lambda x: nc.quantize(x, "fp8-row", scale_rule="even"), TypeError, "float8_e8m0fnu"),
        (lambda x: nc.quantize([1e39, 1], "mxfp4"), ValueError, "float32 cannot hold"),
        (
            lambda x: nc.quantize(x * 1e30, "int8-row", scale_dtype="f16"),
            ValueError,
            "too large for a scale of float16",
        ),
        (lambda x: nc.quantize(x, "mxfp4", out=x), TypeError, "must be a narrowcast.Quantized"),
        (lambda x: nc.quantize(x, "mxfp4", out=nc.quantize(x[:1], "mxfp4")), ValueError, "shape"),
        (lambda x: nc.quantize_linear(x, [1, 2, 3]), ValueError, r"expected \[40\]"),
        (lambda x: nc.quantize_linear(x, np.ones((2, 2), "f4"), block_size=8), ValueError, r"expected \[2, 5\]"),
        (lambda x: nc.dequantize(nc.quantize(x, "mxfp4"), "string"), TypeError, "float32, float16 or bfloat16"),
        (lambda x: nc.stats(x.astype(str)), TypeError, "string"),
        (lambda x: nc.reduce_max_abs(x.astype("i4")), TypeError, "float types"),
    ],
)
def test_errors_say_what_was_expected(call, kind, words):
    with pytest.raises(kind, match=words):
        call(normal((2, 40)))


@pytest.mark.parametrize("dtype", [*WIDE_FLOATS, *FLOAT8])
def test_reductions_and_statistics_equal_numpy(dtype, each_backend):
    x = normal((9, 300), dtype)
    wide = x.astype("f8")
    for axes in (0, 1, None):
        np.testing.assert_array_equal(nc.reduce_min(x, axes, keepdims=False).astype("f8"), wide.min(axes))
        np.testing.assert_array_equal(nc.reduce_max_abs(x, axes, keepdims=False).astype("f8"), abs(wide).max(axes))
    x[2, 5] = x[7, 1] = wide[2, 5] = wide[7, 1] = np.nan
    np.testing.assert_array_equal(nc.is_nan(x), np.isnan(wide))
    assert nc.stats(x.T) == nc.Stats(2, 0, 0, 1 * 9 + 7, np.nanmin(wide), np.nanmax(wide))
    assert bits(nc.reduce_min(x)) == bits(nc.reduce_max(x))


def test_statistics_of_packed_and_of_nothing_finite():
    assert nc.stats(nc.cast([0.5, -3, 2], "float4_e2m1fn", packed=True)) == nc.Stats(0, 0, 0, None, -3, 2)
    assert nc.stats([np.inf, -np.inf, -np.inf]) == nc.Stats(0, 1, 2, 0, None, None)


def test_a_given_tensor_scale_is_used_as_it_is():
    scale = float(np.float32(0.000372))
    q = nc.quantize(np.float32([6 * scale]), "nvfp4", tensor_scale=scale)
    assert (q.tensor_scale, q.scales.tolist(), nc.unpack(q.codes).tolist()) == (scale, [1], [6])
    with pytest.raises(ValueError, match="tensor_scale"):
        nc.quantize(np.float32([1]), "nvfp4", tensor_scale=scale, tensor_amax=1)


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4", "fp8-row"])
def test_blocks_down_the_columns_are_those_of_the_transpose(name):
    x = normal((96, 10))
    down, across = nc.quantize(x, name, axis=0, packed=False), nc.quantize(x.T, name, packed=False)
    assert_same_bits(down.codes, across.codes.T)
    assert_same_bits(down.scales, across.scales.T)
    assert down.scheme == nc.Scheme(name, axis=0) != nc.Scheme(name)
    values = nc.dequantize(across, "float32").T
    assert_same_bits(nc.dequantize(pickle.loads(pickle.dumps(down)), "float32"), values)
    assert_same_bits(nc.dequantize(down[32:64, 3:5], "float32"), values[32:64, 3:5])


def test_dynamic_quantization_follows_its_formula(each_backend):
    x = normal((33, 70)) + 1
    codes, scale, zero_point = nc.dynamic_quantize_linear(x)
    assert scale == (x.max() - x.min()) / np.float32(255)
    assert zero_point == np.round(-x.min() / scale)
    assert_same_bits(codes, (np.round(x / scale) + zero_point).clip(0, 255).astype("uint8"))
