"""Where other libraries give other answers. docs/switching.md lists these, and they agree everywhere else."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from support import (
    FLOAT8,
    INTEGERS,
    NUMERIC,
    SUB_BYTE,
    SUB_BYTE_FLOATS,
    WIDE_FLOATS,
    all_codes,
    assert_same_bits,
    bits,
    hard_floats,
    normal,
)

import narrowcast as nc

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")

X = hard_floats()
NOWHERE = np.zeros(X.shape, bool)
RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}
RANGES |= {name: (np.iinfo(name).min, np.iinfo(name).max) for name in INTEGERS}


def out_of_range(to):
    low, high = RANGES[to]
    return (np.trunc(X) < float(low)) | (np.trunc(X) >= float(high + 1))


def assert_differ_only_in(region, ours, theirs):
    differs = bits(ours) != bits(theirs)
    assert not differs[~region].any(), X[differs & ~region]
    assert differs.any() == region.any(), "this difference is gone; take it out of the manual"


def torch_cast(x, to):
    return torch.from_numpy(x).to(getattr(torch, to)).view(torch.uint8).numpy().view(to)


def ort_run(operator, x, out, *constants, **attributes):
    source, target = (helper.np_dtype_to_tensor_dtype(array.dtype) for array in (x, out))
    ends = [helper.make_tensor_value_info("x", source, x.shape)], [helper.make_tensor_value_info("y", target, None)]
    constants = [numpy_helper.from_array(np.asarray(value), f"c{at}") for at, value in enumerate(constants)]
    node = helper.make_node(operator, ["x", *(constant.name for constant in constants)], ["y"], **attributes)
    graph = helper.make_graph([node], "g", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)], ir_version=13)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, source, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, target, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding)
    return out


def ort_cast(x, to, saturate=True):
    y = ort_run("Cast", x, np.zeros(x.shape, to), to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), saturate=saturate)
    if to in SUB_BYTE:
        return nc.unpack(nc.Packed(bits(y)[: -(-x.size * SUB_BYTE[to] // 8)], to, x.shape))
    return y


@pytest.mark.parametrize("to", NUMERIC)
def test_numpy_and_ml_dtypes_from_float32(to):
    region = out_of_range(to) if to in RANGES else NOWHERE
    if to in RANGES and to in SUB_BYTE:
        region = region | (np.trunc(X) != np.rint(X))
    if to == "float8_e8m0fnu":
        region = (X > 0) & (X < 2.0**-126) | (X > 2.0**127)
    assert_differ_only_in(region, nc.cast(X, to, saturate=False, round_mode="nearest"), X.astype(to))


@pytest.mark.parametrize("source", ["float16", "bfloat16", *FLOAT8, "float8_e8m0fnu", *SUB_BYTE])
def test_numpy_and_ml_dtypes_decode_every_code_alike(source):
    x = all_codes(source)
    np.testing.assert_array_equal(nc.cast(x, "float64"), x.astype("float64"))


@pytest.mark.parametrize("to", [name for name in NUMERIC if name not in SUB_BYTE])
def test_torch_from_float32(to):
    region = out_of_range(to) if to in RANGES else NOWHERE
    if to == "float8_e8m0fnu":
        region = (X < 2.0**-126) | (X > 2.0**127)
    ours = nc.cast(X, to, saturate=to == "float8_e4m3fn", round_mode="nearest")
    assert_differ_only_in(region, ours, torch_cast(X, to))


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("to", [name for name in NUMERIC if name not in SUB_BYTE_FLOATS])
def test_onnx_runtime_from_float32(to, saturate):
    region = NOWHERE
    if to in RANGES:
        region = np.abs(X) % 1 == 0.5 if to in SUB_BYTE else out_of_range(to)
    if to == "float8_e4m3fn" and not saturate:
        region = (np.abs(X) >= 480) & (np.abs(X) < 496)
    if to == "float8_e5m2" and not saturate:
        region = (np.abs(X) >= 61440) & (np.abs(X) < 65536)
    saturate |= not to.startswith("float8")  # ONNX Runtime refuses the attribute elsewhere
    assert_differ_only_in(region, nc.cast(X, to, saturate=saturate), ort_cast(X, to, saturate))


def test_torch_and_onnx_runtime_can_round_twice():
    integer, wide = np.int32([16842753]), np.float64([1 + 2**-11 + 2**-40])
    assert [bits(cast(integer, "bfloat16"))[0] for cast in (nc.cast, torch_cast, ort_cast)] == [0x4B81, 0x4B80, 0x4B80]
    assert [bits(cast(wide, "float16"))[0] for cast in (nc.cast, ort_cast)] == [0x3C01, 0x3C00]


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_maxima_of_numbers_agree(dtype, axes):
    x = normal((9, 33, 70), dtype)
    assert_same_bits(nc.reduce_max(x, axes), x.max(axes, keepdims=True))
    tensor = nc.cast(torch.from_numpy(x.astype("float64")), dtype)
    assert torch.equal(nc.reduce_max(tensor, axes), tensor.amax(axes, keepdim=True))


def test_maxima_of_nan_and_zeros_differ():
    x = np.float32([1, np.nan, 2])
    assert np.isnan(nc.reduce_max(x))
    assert ort_run("ReduceMax", x, np.zeros(1, "float32")) == 2
    orders = np.float32([[0.0, -0.0], [-0.0, 0.0]])
    assert not np.signbit(nc.reduce_max(orders, 1)).any()
    assert np.signbit(orders.max(1)).any()
    assert torch.from_numpy(orders).amax(1).signbit().any()


def test_onnx_runtime_does_not_apply_a_float8_zero_point():
    x, scale, zero_point = np.ones(1, "float32"), np.float32(1), np.array(2, "float8_e4m3fn")
    codes = nc.quantize_linear(x, scale, zero_point)
    assert (codes, nc.dequantize_linear(codes, scale, zero_point)) == (3, 1)
    assert ort_run("QuantizeLinear", x, np.zeros_like(codes), scale, zero_point) == 1
    with pytest.raises(RuntimeError, match="zero point"):
        ort_run("DequantizeLinear", codes, np.zeros_like(x), scale, zero_point)


def test_dequantize_linear_multiplies_in_float32_as_the_cpu_provider_does():
    codes, scale = np.arange(-(2**15), 2**15, dtype="int16"), np.float16(3)
    ours = nc.dequantize_linear(codes, scale)
    assert (ours[codes == 2049], np.float16(2049) * scale) == (6148, 6144)
    assert_same_bits(ours, ort_run("DequantizeLinear", codes, np.zeros_like(ours), scale))
