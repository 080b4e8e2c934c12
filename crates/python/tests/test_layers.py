"""The layers for torch. `crates/cli/tests` has whole models."""

import copy
import gc

import pytest
import torch

import narrowcast as nc
from narrowcast.torch import Embedding, Linear


def make(scheme="nvfp4", **options):
    torch.manual_seed(0)
    q, bias = nc.quantize(torch.randn(40, 64), scheme), torch.nn.Parameter(torch.randn(40))
    return Linear(q, bias, **options), nc.dequantize(q, torch.float32)


@pytest.mark.parametrize(
    ("scheme", "asked", "used"), [("nvfp4", None, "int8"), ("nvfp4", "float", "float"), ("mxfp8", None, "float")]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_is_linear_with_and_without_gradients(scheme, asked, used, dtype):
    layer, _ = make(scheme, activations=asked)
    x = torch.randn(2, 3, 64, dtype=dtype)
    expected = nc.linear(x, layer.weight, layer.bias, activations=used)
    with torch.no_grad():
        assert torch.equal(layer(x), expected)
    assert layer(x).requires_grad and torch.equal(layer(x), expected) and expected.dtype == dtype


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_reach_the_input_and_the_bias(compiles):
    layer, weight = make()
    x, gradient = torch.randn(2, 3, 64, requires_grad=True), torch.randn(2, 3, 40)
    y = (torch.compile(layer, fullgraph=True) if compiles else layer)(x)
    assert torch.equal(y, layer(x))
    y.backward(gradient)
    torch.testing.assert_close(x.grad, gradient @ weight)
    torch.testing.assert_close(layer.bias.grad, gradient.sum((0, 1)))


def test_a_backward_pass_outlives_its_layer():
    (layer, weight), x = make(), torch.randn(3, 64, requires_grad=True)
    y = layer(x)
    del layer
    y.sum().backward()
    torch.testing.assert_close(x.grad, weight.sum(0).expand(3, 64))


def test_no_transform_loses_its_derivative():
    layer, weight = make(activations="float")
    layer.requires_grad_(False)
    x, tangent = torch.randn(2, 64)
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(layer)(x), weight)
    torch.testing.assert_close(
        torch.func.hessian(lambda x: layer(x).square().sum())(x), 2 * weight.T @ weight, atol=1e-4, rtol=1e-4
    )
    with torch.autograd.forward_ad.dual_level():
        y = torch.autograd.forward_ad.unpack_dual(layer(torch.autograd.forward_ad.make_dual(x, tangent)))
    torch.testing.assert_close(y.tangent, weight @ tangent)


def test_layers_share_one_compilation_and_keep_their_own_weights():
    layers, x = [Linear(torch.full((4, 8), float(value))) for value in range(12)], torch.ones(1, 8)
    run = torch.compile(lambda layer, x: layer(x), fullgraph=True, backend="eager")
    assert [run(layer, x)[0, 0].item() for layer in layers] == [8 * value for value in range(12)]


def test_an_embedding_shares_its_table_and_follows_to():
    layer, weight = make()
    table, ids = Embedding(layer.weight), torch.tensor([[3, 39]])
    assert table.weight is layer.weight and torch.equal(table(ids), weight[ids])
    assert torch.equal(torch.compile(table, fullgraph=True, backend="aot_eager")(ids), weight[ids])
    assert torch.equal(table.to(torch.bfloat16)(ids), weight[ids].bfloat16())
    for wrong in (-1, 40):
        with pytest.raises(IndexError, match=str(wrong)):
            table(torch.tensor([wrong]))


def test_a_copy_outlives_its_layer_and_the_state_has_the_weight():
    layer, weight = make()
    x = torch.randn(64, requires_grad=True)
    other, expected = copy.deepcopy(layer), layer(x).detach()
    del layer
    gc.collect()
    assert torch.equal(other(x), expected)
    plain = torch.nn.Linear(64, 40)
    plain.load_state_dict(other.state_dict())
    assert torch.equal(plain.weight, weight)


def test_errors_come_when_it_is_made():
    with pytest.raises(ValueError, match="fp8-row take only float"):
        make("fp8-row", activations="int8")
    with pytest.raises(ValueError, match=r"need the shape \[4\]"):
        Linear(torch.ones(4, 8), torch.ones(8))
