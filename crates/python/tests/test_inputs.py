"""The kinds of object that are taken as tensors and as types."""

import pickle
import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from support import NUMERIC, SUB_BYTE, all_codes, assert_same_bits, bits, normal

import narrowcast as nc

VIEWS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "fortran": np.asfortranarray,
    "stepped": lambda x: x[::2, 1:, ::3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "empty": lambda x: x[:, :0],
    "scalar": lambda x: x[1, 2, 3, ...],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2"])
def test_any_strides(view, dtype, each_backend):
    x = normal((5, 7, 67), dtype)
    x.flat[::11] = np.inf
    x = view(x)
    wide = x.astype("float32")
    assert_same_bits(nc.cast(x, "float16"), wide.astype("float16"))
    assert_same_bits(nc.is_inf(x), np.asarray(np.isinf(wide)))
    for axis in range(x.ndim):
        assert_same_bits(nc.reduce_max(x, axis), wide.max(axis, keepdims=True, initial=-np.inf).astype(dtype))


def test_a_new_result_has_the_memory_order_of_the_input():
    assert nc.cast(normal((4, 6)).T, "float16").flags.f_contiguous


def test_read_only_and_memory_mapped(tmp_path):
    x = normal((40, 9))
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same_bits(nc.cast(mapped, "bfloat16"), x.astype("bfloat16"))
    assert not nc.split_to_sequence(mapped, 20)[0].flags.writeable


def test_unaligned_arrays_are_read_and_written():
    x = normal(1000, "float64")
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "float64", offset=1)
    out = np.frombuffer(bytearray(4001), "float32", offset=1)
    assert not unaligned.flags.aligned
    assert_same_bits(nc.cast(unaligned, "float32", out=out), x.astype("float32"))
    assert nc.reduce_max(unaligned) == x.max()


def test_arrays_that_would_be_misread_are_refused():
    with pytest.raises(ValueError, match="byte-swapped"):
        nc.cast(np.ones(3, ">f4"), "float16")
    with pytest.raises(ValueError, match="not whole float32 elements"):
        nc.reduce_max(np.ones(3, [("tag", "u1"), ("value", "f4")])["value"])
    with pytest.raises(TypeError, match="masked"):
        nc.reduce_max(np.ma.array([1.0, 9.0], mask=[0, 1]))
    for dtype in ("datetime64[s]", np.longdouble, "V2", ml_dtypes.float8_e3m4):
        with pytest.raises(TypeError):
            nc.cast(np.zeros(2, dtype), "float32")


def test_lists_and_scalars():
    assert nc.cast([[1, 2], [3, 300]], "uint8").tolist() == [[1, 2], [3, 44]]
    assert nc.cast(0.3, "float8_e4m3fn").shape == ()
    assert nc.is_inf(np.float16("inf"))
    assert nc.reduce_max(ml_dtypes.bfloat16(-2)) == -2


def test_strings():
    assert nc.cast(np.float32([0.1, -np.inf, 1e-5]), "string").tolist() == ["0.1", "-INF", "0.00001"]
    for x in (["1e3", " 101.5"], np.array([b"1e3", b"101.5"]), np.array(["1e3", "101.5"], object)):
        assert nc.cast(x, "int32").tolist() == [1000, 101]
    with pytest.raises(ValueError, match="seven"):
        nc.cast(["6", "seven"], "float32")
    with pytest.raises(TypeError, match="index 1"):
        nc.cast(np.array(["6", None], object), "float32")
    assert [part.tolist() for part in nc.split_to_sequence(["a", "bc", "d"], 2)] == [["a", "bc"], ["d"]]


@pytest.mark.parametrize("name", NUMERIC)
def test_every_way_to_name_a_type(name):
    dtype = np.dtype(name)
    number = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    for to in (name, dtype, dtype.type, number, np.int64(number), onnx.TensorProto.DataType.Name(number)):
        assert nc.cast([1.0], to).dtype == dtype
    assert nc.cast_like([1.0], np.zeros((0, 3), dtype)).dtype == dtype


def test_the_tests_list_every_type_and_numpy_has_each():
    with pytest.raises(TypeError) as unknown:
        nc.cast([1.0], "")
    names = set(re.findall(r"(\w+) \(\w+, \d+\)", str(unknown.value)))
    assert names == {*NUMERIC, "string", "complex64", "complex128"}
    assert all(np.dtype(name).name == name for name in names - {"string"})


@pytest.mark.parametrize("name", [*NUMERIC, "longlong", "ulonglong", "intc"])
def test_a_dtype_that_is_not_the_shared_one(name):
    x = np.ones(3, np.dtype(name, metadata={"unit": "volt"}))
    assert nc.cast(x, "float32").tolist() == [1, 1, 1]
    assert nc.cast_like([1], x).dtype == x.dtype


@pytest.mark.parametrize("to", ["float8", "", 0, 99, None, 1.0, True, dict, "\udc80"])
def test_a_wrong_type_lists_the_right_ones(to):
    with pytest.raises(TypeError, match="float8_e4m3fn.*bfloat16|bfloat16.*float8_e4m3fn"):
        nc.cast([1.0], to)


@pytest.mark.parametrize(("name", "width"), SUB_BYTE.items())
def test_packing_is_a_little_endian_bit_stream(name, width, each_backend):
    x = np.resize(all_codes(name), (3, 67))
    stream = np.unpackbits(bits(x).reshape(-1, 1), axis=1, count=width, bitorder="little")
    packed = nc.pack(x)
    assert (packed.dtype, packed.shape) == (x.dtype, x.shape)
    assert_same_bits(packed.data, np.packbits(stream, bitorder="little"))
    assert_same_bits(nc.unpack(packed), x)
    assert_same_bits(nc.cast(packed, "float32"), x.astype("float32"))
    assert_same_bits(nc.cast(x.astype("float32"), name, packed=True).data, packed.data)
    assert_same_bits(nc.unpack(nc.pack(x.T)), x.T)


def test_packed_borrows_its_bytes():
    data = bytearray([0xE1, 0x03])
    packed = nc.Packed(data, "int4", [3])
    data[1] = 0x07
    assert nc.cast(packed, "int8").tolist() == [1, -2, 7]


@pytest.mark.parametrize(
    ("data", "dtype", "shape", "message"),
    [
        (bytes(3), "int4", 3, "packs into 2"),
        (bytes(1), "int8", 1, "6-, 4- and 2-bit"),
        (bytes(0), "int4", -1, "negative"),
        (bytes(0), "int4", [1 << 62, 1 << 62], "too"),
        (np.zeros(2, "int8"), "int4", 3, "uint8"),
        (np.zeros(4, "uint8")[::2], "int4", 3, "contiguous"),
    ],
)
def test_bad_packed(data, dtype, shape, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.Packed(data, dtype, shape)


def test_functions_and_packed_pickle():
    for name in set(nc.__all__) - {"__version__", "gguf", "SchemeName"}:
        assert pickle.loads(pickle.dumps(getattr(nc, name))) is getattr(nc, name)
    packed = nc.cast([[1, -2, 3]], "int4", packed=True)
    assert_same_bits(nc.unpack(pickle.loads(pickle.dumps(packed))), nc.unpack(packed))


def test_split_gives_views():
    x = normal((4, 6))
    parts = nc.split_to_sequence(x, [1, 0, 5], axis=-1)
    assert [part.shape for part in parts] == [(4, 1), (4, 0), (4, 5)]
    assert np.shares_memory(parts[2], x)
    assert_same_bits(nc.split_to_sequence(x, keepdims=False)[3], x[3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nc.reduce_max(x, 2), "axis 2"),
        (lambda x: nc.reduce_max(x, [1, -1]), "axis 1"),
        (lambda x: nc.reduce_max(x, 1 << 70), "64 bits"),
        (lambda x: nc.reduce_max(x, 1.5), "integer"),
        (lambda x: nc.reduce_max(x.astype("complex64")), "complex64"),
        (lambda x: nc.is_inf(x.astype("int8")), "int8"),
        (lambda x: nc.cast(x, "complex64"), "complex64"),
        (lambda x: nc.cast(x, "float8_e8m0fnu", round_mode="odd"), "nearest"),
        (lambda x: nc.split_to_sequence(x, 0), "0"),
        (lambda x: nc.split_to_sequence(x, [6, -2]), "-2"),
        (lambda x: nc.split_to_sequence(x, [1, 2]), "3"),
        (lambda x: nc.split_to_sequence(np.broadcast_to(x[0, 0], 1 << 40)), "parts"),
        (lambda x: nc.pack(x), "float32"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(normal((4, 6)))


def test_a_result_too_large_is_a_memory_error():
    with pytest.raises(MemoryError):
        nc.cast(np.broadcast_to(np.float16(1), 1 << 55), "float64")
