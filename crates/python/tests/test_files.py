"""`save` and `load`. The command's tests compare `load` with the command, in each layout."""

import errno
import json
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import FLOAT8, INTEGERS, WIDE_FLOATS, assert_same_bits, normal
from test_quantize import SCHEMES

import narrowcast as nc

CHANGES = [
    ("nvfp4", {"scale_rule": "search"}),
    ("nvfp4", {"axis": 0}),
    ("mxfp4", {"scale_rule": "rceil", "packed": False}),
    ("int4-group", {"block": 24, "scale_dtype": "float16"}),
    ("int8-row", {"axis": -2}),
    ("fp8-block", {"block": (16, 48), "scale_dtype": "bf16"}),
]


def assert_same_parts(a, b):
    unpacked = lambda q: nc.unpack(q.codes) if isinstance(q.codes, nc.Packed) else q.codes  # noqa: E731
    assert_same_bits(unpacked(a), unpacked(b))
    assert_same_bits(a.scales, b.scales)
    assert a.tensor_scale == b.tensor_scale
    assert_same_bits(nc.dequantize(a, "f32"), nc.dequantize(b, "f32"))


@pytest.mark.parametrize(("scheme", "changes"), [(scheme, {}) for scheme in SCHEMES] + CHANGES)
def test_a_quantized_tensor_comes_back_whole(scheme, changes, tmp_path):
    q = nc.quantize(normal((130, 300)), scheme, **changes)
    nc.save(path := tmp_path / "q.safetensors", {"any name": q, "in torch": nc.to_torch(q), "top": q[:128]})
    for name, expected in {"any name": q, "in torch": q, "top": q[:128]}.items():
        assert_same_parts(found := nc.load(path, name), expected)
        assert found.scheme == nc.Scheme(q.scheme, axis=found.scheme.axis)
        assert found.scheme.axis % 2 == q.scheme.axis % 2
    assert "any name_scale" in load_file(path)


@pytest.mark.parametrize("shape", [(64,), (2, 3, 64), (0, 64)])
@pytest.mark.parametrize("scheme", ["fp8-tensor", "int8-row", "nvfp4", "int4-group"])
def test_any_rank(shape, scheme, tmp_path):
    nc.save(path := tmp_path / "q.safetensors", {"q": (q := nc.quantize(normal(shape), scheme))})
    assert_same_parts(nc.load(path, "q"), q)


def test_plain_tensors_come_back_and_safetensors_reads_them(tmp_path):
    types = [*WIDE_FLOATS, *FLOAT8, *INTEGERS, "bool", "complex64"]
    tensors = {dtype: np.abs(normal((3, 5))).astype(dtype).T[::-1] for dtype in types}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4"), "naïve 名": np.int8([1])}
    nc.save(path := tmp_path / "plain.safetensors", tensors | {"torch": torch.ones(2, dtype=torch.bfloat16)})
    loaded, theirs = nc.load(str(path)), load_file(path)
    for name, array in tensors.items():
        assert_same_bits(loaded[name], array.copy())
        assert theirs[name].flatten().view(torch.uint8).numpy().tobytes() == array.tobytes()
    assert loaded["torch"].dtype == "bfloat16"
    assert list(nc.load(path, ["scalar", "bool"])) == ["scalar", "bool"]


def test_the_scales_of_activations_are_kept(tmp_path):
    tensors = {"l.weight": nc.quantize(normal((2, 8)), "fp8-row"), "l.input_scale": np.float32([0.5])}
    nc.save(path := tmp_path / "q.safetensors", tensors)
    assert nc.load(path).keys() == tensors.keys()
    assert nc.load(path, "l.input_scale").tolist() == [0.5]


def test_a_global_scale_divides(tmp_path):
    q, divisor = nc.quantize(normal((64, 64)), "nvfp4"), np.float32(777.7)
    parts = {"packed": torch.from_numpy(q.codes.data).view(64, 32), "scale": nc.to_torch(q.scales)}
    parts["global_scale"] = torch.tensor([divisor])
    save_file({f"up.weight_{name}": part for name, part in parts.items()}, path := tmp_path / "ct.safetensors")
    expected = nc.cast(q.codes, "f32") * np.repeat(q.scales.astype("f4") / divisor, 16, 1)
    loaded = nc.load(path, "up.weight")
    nc.save(again := tmp_path / "again.safetensors", {"up.weight": loaded})
    by_hand = nc.Quantized("nvfp4", q.codes, q.scales, nc.GlobalScale(divisor))
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), nc.load(again, "up.weight"), by_hand):
        assert_same_bits(nc.dequantize(other, "f32"), expected)
    assert_same_bits(nc.dequantize(loaded[8:, 16:], "f32"), expected[8:, 16:])
    assert loaded.tensor_scale == 1 / divisor


def test_the_note_of_the_schemes(tmp_path):
    nc.save(path := tmp_path / "q.safetensors", {"w": nc.quantize(normal((2, 64)), "mxfp4")})
    with safe_open(path, "pt") as file:
        note = json.loads(file.metadata()["narrowcast_schemes"])
    parts = {"element": "float4_e2m1fn", "block": {"group": 32}, "scale_dtype": "float8_e8m0fnu", "scale_rule": "floor"}
    assert note == {"w": {"shape": [2, 64], "axis": -1, **parts}}


def test_what_cannot_be_loaded_is_named(tmp_path):
    nc.save(path := tmp_path / "q.safetensors", {"up.weight": nc.quantize(normal((2, 64)), "nvfp4")})
    for name in ("up.wieght", "up.weight_packed", ["up.weight", "up"]):
        with pytest.raises(KeyError, match=r"q.safetensors has no tensor 'up"):
            nc.load(path, name)
    with pytest.raises(KeyError, match="did you mean 'up.weight'"):
        nc.load(path, "up.weight_scale")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        nc.load(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no variant `fp16`"):
        nc.load(path, variant="fp16")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="q.safetensors"):
        nc.load(path)


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path):
    nc.save(path := tmp_path / "q.safetensors", {"old": [1]})
    q = nc.quantize(normal((2, 64)), "nvfp4")
    for tensors, message in [
        ({"w": nc.quantize(normal((2, 33)), "mxfp4")}, "`w`.*whole bytes"),
        ({"w": nc.quantize(normal((2, 2, 2)), "int8-row", axis=0)}, "`w`.*last two axes"),
        ({"w": nc.Quantized("nvfp4", q.codes, q.scales[:1], 1.0)}, "`w`.*shape"),
        ({"w": nc.Quantized("nvfp4", q.codes, q.scales)}, "`w`.*scale"),
        ({"w": q, "w_scale": [1.0]}, "`w_scale`.*twice"),
        ({"w": np.array(["text"])}, "`w`"),
        ({"w": nc.cast([1, 2], "int4")}, "`w`"),
        ({"w": None}, "`w`"),
        ([q], "mapping"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            nc.save(path, tensors)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        nc.save(tmp_path / "nowhere/q.safetensors", {})
    assert list(nc.load(path)) == ["old"]
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    nc.save(target := tmp_path / "target.safetensors", {"old": [1]})
    target.chmod(0o600)
    (link := tmp_path / "link.safetensors").symlink_to(target.name)
    nc.save(link, {"new": [2]})
    assert link.is_symlink() and list(nc.load(target)) == ["new"]
    assert target.stat().st_mode & 0o777 == 0o600


def test_an_interrupt_leaves_the_old_file(tmp_path):
    nc.save(path := tmp_path / "q.safetensors", {"old": [1]})

    def interrupt_once_writing(*_):
        if len(os.listdir(tmp_path)) > 1:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt_once_writing)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        with pytest.raises(KeyboardInterrupt):
            nc.save(path, dict.fromkeys(map(str, range(64)), np.zeros(1 << 20, "f4")))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert list(nc.load(path)) == ["old"] and list(tmp_path.iterdir()) == [path]


def test_the_systems_errors_keep_their_numbers(tmp_path):
    (tmp_path / "file").touch()
    for name, number in [
        ("none/q.safetensors", errno.ENOENT),
        ("file/q.safetensors", errno.ENOTDIR),
        ("", errno.EISDIR),
    ]:
        with pytest.raises(OSError) as raised:
            nc.save(tmp_path / name, {})
        assert raised.value.errno == number


@pytest.mark.parametrize("beside", ["l.weight_scale", "l.g_idx", "l.weight_scale_inv", "l.qweight"])
def test_plain_tensors_come_back_whatever_their_names_suggest(beside, tmp_path):
    tensors = {"l.weight": np.ones((2, 8), "i1"), beside: np.ones((2, 1), "f4")}
    nc.save(path := tmp_path / "q.safetensors", tensors | {"m.weight": nc.quantize(normal((2, 32)), "mxfp4")})
    loaded = nc.load(path)
    assert isinstance(loaded.pop("m.weight"), nc.Quantized) and loaded.keys() == tensors.keys()
    for name, array in tensors.items():
        assert_same_bits(loaded[name], array)


def test_one_tensor_does_not_fail_because_of_another(tmp_path):
    tensors = {"l.qweight": torch.ones(2, 2, dtype=torch.int32), "l.g_idx": torch.ones(2), "norm": torch.ones(2)}
    save_file(tensors, path := tmp_path / "gptq.safetensors")
    assert nc.load(path, "norm").tolist() == [1, 1]
    with pytest.raises(ValueError, match="raw=True"):
        nc.load(path)
    assert nc.load(path, raw=True).keys() == tensors.keys()


def test_what_format_1_stored_opens():
    pickled, expected = pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())
    assert pickled.keys() == expected.keys() >= set(SCHEMES)
    for name, x in pickled.items():
        assert_same_bits(nc.dequantize(x, "f32") if isinstance(x, nc.Quantized) else nc.cast(x, "f32"), expected[name])


def test_what_format_2_stored_opens():
    folder = Path(__file__).with_name("format_2")
    expected = nc.load(folder / "values.safetensors")
    saved, pickled = nc.load(folder / "saved.safetensors"), pickle.loads((folder / "objects.pickle").read_bytes())
    assert saved.keys() | pickled.keys() == expected.keys() >= set(SCHEMES)
    for name, x in [*saved.items(), *pickled.items()]:
        assert_same_bits(nc.dequantize(x, "f32") if isinstance(x, nc.Quantized) else nc.cast(x, "f32"), expected[name])
