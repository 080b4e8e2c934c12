"""What works on a Quantized of every scheme alike, GGUF's included."""

import pickle
from typing import get_args

import numpy as np
import pytest
import torch
from support import WRITABLE, assert_same_bits, in_scheme

import narrowcast as nc

NAMES = get_args(nc.SchemeName)
GGUF = [name for name in NAMES if name.startswith("gguf:")]
X = np.random.default_rng(0).standard_normal((256, 512), "float32")


def values(q):
    return nc.dequantize(q, "float32")


def test_every_gguf_format_is_a_scheme():
    assert [name.removeprefix("gguf:").upper() for name in GGUF] == list(nc.gguf.FORMATS)
    assert eval(repr(nc.Scheme("gguf:q4_k")), vars(nc)) == nc.Scheme("gguf:Q4_K")
    with pytest.raises(ValueError, match="parts are fixed"):
        nc.quantize(X, "gguf:q4_k", block=32)


@pytest.mark.parametrize("name", NAMES)
def test_sizes_slices_pickles_and_files(name, tmp_path):
    q = in_scheme(X, name)
    whole = values(q)
    assert (q.shape, len(q), bool(q[:0])) == (X.shape, 256, True)
    assert q.nbytes == (q.codes.data if isinstance(q.codes, nc.Packed) else q.codes).size + q.scales.nbytes
    if name not in GGUF:
        assert_same_bits(nc.fake_quantize(X, name), whole)
    assert_same_bits(values(q[128:, 256:]), whole[128:, 256:])
    assert q[128:, 256:].shape == (128, 256)
    nc.save(tmp_path / "q.safetensors", {"w": q, "part": q[:, 256:]})
    loaded = nc.load(tmp_path / "q.safetensors")
    assert_same_bits(values(loaded["part"]), whole[:, 256:])
    for other in (loaded["w"], pickle.loads(pickle.dumps(q)), nc.to_torch(q)):
        assert (other.scheme, other.shape) == (nc.Scheme(name), X.shape)
        assert_same_bits(np.asarray(values(other)), whole)


@pytest.mark.parametrize("name", [f"gguf:{name.lower()}" for name in WRITABLE])
def test_gguf_bytes_are_wrapped_and_written_in_place(name):
    importance, format = np.arange(512, dtype="float32") % 7, name.removeprefix("gguf:")
    q = nc.quantize(X, name, importance=importance)
    data = nc.gguf.quantize(X, format, importance)
    wrapped = nc.Quantized(name, data)
    assert wrapped.codes is data and wrapped.nbytes == data.nbytes
    assert_same_bits(q.codes, data)
    assert_same_bits(nc.fake_quantize(X, name, importance=importance), nc.gguf.dequantize(data, format))
    fake = nc.fake_quantize(torch.from_numpy(X), nc.Scheme(name), importance=torch.from_numpy(importance))
    assert_same_bits(fake.numpy(), values(wrapped))
    nc.quantize(X[:2, :256], name, out=wrapped[4:6, 256:])
    assert_same_bits(values(wrapped)[4:6, 256:], values(nc.quantize(X[:2, :256], name)))
    assert_same_bits(values(wrapped)[6:], values(q)[6:])
    if name != "gguf:f8_e4m3":
        with pytest.raises(ValueError, match="whole blocks"):
            q[:, :8]


def test_what_does_not_suit_a_scheme_is_refused():
    with pytest.raises(ValueError, match="importance"):
        nc.quantize(X, "mxfp4", importance=X[0] ** 2)
    with pytest.raises(ValueError, match="stochastic"):
        nc.quantize(X, "gguf:q4_0", round_mode="stochastic", seed=1)
    # These two have blocks of the same size.
    with pytest.raises(ValueError, match="misread"):
        nc.quantize(X, "gguf:iq4_nl", out=nc.quantize(X, "gguf:q4_0"))
    with pytest.raises(TypeError, match="`scales`"):
        values(nc.Quantized("int8-row", np.ones((2, 2), "int8")))
    with pytest.raises(TypeError, match="not an array"):
        nc.cast(nc.quantize(X, "mxfp4"), "float32")


@pytest.mark.parametrize("name", NAMES)
def test_gather_is_indexing(name):
    q = in_scheme(X, name)
    whole = nc.dequantize(q, "bfloat16")
    for ids in (5, [], [255, -256, 3, 3], np.arange(12, dtype="uint8").reshape(3, 4).T, torch.tensor([[7, -1]])):
        assert_same_bits(nc.gather(q, ids, "bfloat16"), whole[np.asarray(ids, "int64")])
    out = torch.empty(2, 512)
    assert nc.gather(nc.to_torch(q), [1, 0], "float32", out=out) is out
    assert_same_bits(out.numpy(), values(q)[[1, 0]])


def test_gather_names_a_bad_index_and_divides_by_a_global_scale():
    q = nc.quantize(X, "nvfp4")
    with pytest.raises(IndexError, match="index 256, which is element 1 of `ids`"):
        nc.gather(q, [0, 256], "float32")
    with pytest.raises(TypeError, match="float32"):
        nc.gather(q, np.zeros(1, "float32"), "float32")
    divided = nc.Quantized(q.scheme, q.codes, q.scales, nc.GlobalScale(777.7))
    assert_same_bits(nc.gather(divided, [9], "float32"), values(divided)[9:10])


@pytest.mark.parametrize("name", NAMES)
def test_concat_joins_what_slices_cut(name):
    q = in_scheme(X, name)
    for parts, axis in (([q[:128], q[128:]], 0), ([q[:, :256], q[:, 256:]], -1)):
        assert_same_bits(values(nc.concat(iter(parts), axis)), values(q))
        out = nc.Quantized(name, q.codes * 0) if name in GGUF else nc.quantize(X * 0, name)
        assert nc.concat(parts, axis, out=out) is out
        assert_same_bits(values(out), values(q))
    assert_same_bits(values(nc.concat([q, q], new_axis=True)), np.stack([values(q)] * 2))


def test_concat_refuses_to_change_a_value():
    first, second = nc.quantize(X, "nvfp4"), nc.quantize(2 * X, "nvfp4")
    with pytest.raises(ValueError, match="part 1 has another tensor scale"):
        nc.concat([first, second])
    with pytest.raises(ValueError, match="out is part of a tensor"):
        nc.concat([first[:1]], out=second[:1])
    for parts in ([first, X], [X, first]):
        with pytest.raises(TypeError, match="Quantized"):
            nc.concat(parts)
