"""`fake_quantize`, on its own and as a torch operator."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from support import assert_same_bits, normal
from test_quantize import MX, SCHEMES
from torchao.prototype.mx_formats import mx_tensor

import narrowcast as nc

OPTIONS = [
    ("nvfp4", {"tensor_amax": 9.0, "axis": 0}),
    ("nvfp4", {"tensor_scale": 0.002, "scale_rule": "search"}),
    ("fp8-row", {"block": (4, 16), "scale_dtype": torch.bfloat16}),
    ("int4-group", {"block": "row", "scale_dtype": np.float16}),
    (nc.Scheme("mxfp4", scale_rule="even"), {}),
    (nc.Scheme(element="int8", block=(2, 8)), {"block": 16}),
]
CASES = [(scheme, {}) for scheme in SCHEMES] + OPTIONS


def in_two_steps(x, scheme, **options):
    return nc.dequantize(nc.quantize(x, scheme, **options), x.dtype)


@pytest.mark.parametrize(("scheme", "options"), CASES)
def test_the_bits_are_those_of_two_steps(scheme, options):
    x = normal((3, 130, 100), "bfloat16").swapaxes(1, 2)
    expected = in_two_steps(x, scheme, **options)
    assert_same_bits(nc.fake_quantize(x, scheme, **options), expected)
    assert torch.equal(nc.fake_quantize(nc.to_torch(x), scheme, **options), nc.to_torch(expected))
    assert nc.fake_quantize(x, scheme, **options, out=x) is x
    assert_same_bits(x, expected)


@pytest.mark.parametrize("name", MX)
def test_mx_equals_torchao(name):
    x = nc.to_torch(normal((64, 256), "bfloat16"))
    scales, codes = mx_tensor.to_mx(x, MX[name], 32)
    assert torch.equal(nc.fake_quantize(x, name), mx_tensor.to_dtype(codes, scales, MX[name], 32, x.dtype))


def test_the_gradient_passes_straight_through():
    x, weights = (torch.from_numpy(normal((8, 64)) * size) for size in (1, 3))
    for scheme, options in OPTIONS:
        (gradient,) = torch.autograd.grad((nc.fake_quantize(x.requires_grad_(), scheme, **options) * weights).sum(), x)
        assert torch.equal(gradient, weights)
    torch.library.opcheck(torch.ops.narrowcast.fake_quantize.default, (x.T, "nvfp4"))


def test_forward_mode_and_torch_func():
    x, rounded = torch.from_numpy(normal((2, 32))), lambda x: nc.fake_quantize(x, "mxfp4")
    assert torch.equal(torch.func.jvp(rounded, (x,), (3 * x,))[1], 3 * x)
    assert torch.equal(torch.func.grad(lambda x: rounded(x).square().sum())(x), 2 * rounded(x))


def test_lengths_and_factors_may_change_under_compile():
    def run(x, block, amax):
        return nc.fake_quantize(x, scheme) + nc.fake_quantize(x, "nvfp4", block=block, tensor_amax=amax)

    scheme, x = nc.Scheme("int4-group", block=32), torch.from_numpy(normal((4, 64)))
    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager")
    for block, amax in [(16, 5.0), (32, 7.0), (8, x.abs().max())]:
        expected = in_two_steps(x, scheme) + in_two_steps(x, "nvfp4", block=block, tensor_amax=amax)
        assert torch.equal(compiled(x, block, amax), expected)


def test_each_scheme_compiles_to_one_graph_of_its_own():
    compiled = torch.compile(
        lambda x, scheme, options: nc.fake_quantize(x * 2, scheme, **options), fullgraph=True, backend="aot_eager"
    )
    x = torch.from_numpy(normal((32, 64)))
    for scheme, options in [*OPTIONS, (nc.Scheme("mxfp4", scale_rule="ceil"), {}), ("mxfp8", {})]:
        assert torch.equal(compiled(x, scheme, options), in_two_steps(x * 2, scheme, **options))


def test_a_new_program_trains_under_inductor():
    program = """if True:
        import torch, narrowcast as nc
        layer = torch.nn.Linear(64, 32)
        loss = lambda x: (nc.fake_quantize(x.T, "mxfp8") @ nc.fake_quantize(layer.weight, "nvfp4").T).square().sum()
        compiled = torch.compile(loss, fullgraph=True, dynamic=True)
        for rows in (5, 9):
            x = torch.randn(64, rows, requires_grad=True)
            gradients = [torch.autograd.grad(run(x), (x, layer.weight)) for run in (compiled, loss)]
            torch.testing.assert_close(*gradients)
            assert gradients[0][1].abs().sum() > 0
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)


def test_bad_arguments_are_named():
    for x in (torch.ones(32), np.ones(32, "f4")):
        with pytest.raises(ValueError, match="mxpf4"):
            nc.fake_quantize(x, "mxpf4")
        with pytest.raises(ValueError, match="block is 'a row'"):
            nc.fake_quantize(x, "mxfp4", block="a row")
        with pytest.raises(TypeError, match="float64"):
            nc.fake_quantize(nc.cast(x, "f64"), "mxfp4")


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize("fullgraph", [False, True])
def test_torch_func_under_compile(backend, fullgraph):
    def rounded(x):
        return nc.fake_quantize(x, "mxfp4")

    def tangent(x):
        return torch.func.jvp(rounded, (x,), (torch.ones_like(x),))[1]

    def dual(x):
        with torch.autograd.forward_ad.dual_level():
            return torch.autograd.forward_ad.unpack_dual(rounded(torch.autograd.forward_ad.make_dual(x, 3 * x)))[1]

    torch.compiler.reset()
    x, gradient = torch.from_numpy(normal((2, 32))), torch.func.grad(lambda x: rounded(x).square().sum())
    for function, expected in [(tangent, torch.ones_like(x)), (dual, 3 * x), (gradient, 2 * rounded(x))]:
        assert torch.equal(torch.compile(function, backend=backend, fullgraph=fullgraph)(x), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_usual_mask_stays_finite(scheme, dtype):
    x = torch.tensor([[torch.finfo(dtype).min, 1]], dtype=dtype)
    assert 0.75 <= nc.fake_quantize(x, scheme)[0, 0] / x[0, 0] <= 1


def test_an_exported_program_has_the_same_derivatives():
    class Rounding(torch.nn.Module):
        def forward(self, x):
            return nc.fake_quantize(x, "mxfp4")

    x = torch.from_numpy(normal((2, 32)))
    exported = torch.export.export(Rounding(), (x,)).module()
    values, tangent = torch.func.jvp(exported, (x,), (3 * x,))
    assert_same_bits(values.numpy(), nc.fake_quantize(x.numpy(), "mxfp4"))
    assert torch.equal(tangent, 3 * x)
    gradient, curvature = torch.func.jvp(torch.func.grad(lambda x: exported(x).square().sum()), (x,), (x,))
    assert torch.equal(gradient, 2 * values)
    assert torch.equal(curvature, 2 * x)


@pytest.mark.filterwarnings("error::UserWarning")
def test_each_member_of_a_batch_has_its_own_scales():
    x = torch.from_numpy(normal((32, 3)) * np.float32([1, 10, 1000]))
    batched = torch.vmap(lambda x: nc.fake_quantize(x, "nvfp4", block=8), in_dims=1)(x)
    assert torch.equal(batched, torch.stack([nc.fake_quantize(column, "nvfp4", block=8) for column in x.T]))
