"""Tensors of torch, and of any other DLPack producer."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from support import FLOAT8, INTEGERS, WIDE_FLOATS, assert_same_bits, normal

import narrowcast as nc


class Producer:
    """Speaks DLPack and nothing else."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()


@pytest.mark.parametrize("name", [*WIDE_FLOATS, *FLOAT8, "float8_e8m0fnu", *INTEGERS, "bool"])
def test_a_torch_tensor_gives_a_torch_tensor(name):
    x, dtype = torch.tensor([[1.0, 2.0, 4.0], [8.0, 16.0, 1.0]]), getattr(torch, name)
    y = nc.cast(x, dtype)
    assert y.dtype == dtype
    assert torch.equal(nc.cast(y.T, "float32"), x.to(dtype).float().T)
    assert nc.reduce_max(y, 0).dtype == dtype


def test_types_that_torch_lacks_come_as_arrays():
    assert nc.cast(torch.ones(3), "float4_e2m1fn").dtype == np.dtype("float4_e2m1fn")
    assert nc.cast(torch.ones(3), "int4").dtype == np.dtype("int4")
    assert nc.cast(torch.ones(3), "int4", packed=True).data.tolist() == [0x11, 0x01]


@pytest.mark.parametrize("producer", [Producer, OldProducer])
@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn"])
def test_other_producers(producer, name):
    x = normal((6, 10))
    tensor = torch.from_numpy(x).to(getattr(torch, name))[1:, ::2]
    assert_same_bits(nc.cast(producer(tensor), "float32"), x.astype(name)[1:, ::2].astype("float32"))


def test_views_and_outs_share_memory_with_torch():
    x, out = torch.arange(6.0).reshape(2, 3), torch.zeros(2, 3, dtype=torch.bfloat16)
    assert nc.split_to_sequence(x, axis=1)[1].data_ptr() == x[0, 1].data_ptr()
    assert nc.cast(x, "bfloat16", out=out) is out
    assert torch.equal(out, x.bfloat16())


def test_tensors_that_are_not_plain():
    assert nc.reduce_max(torch.nn.Parameter(torch.tensor([1.0, 3.0]))).tolist() == [3.0]
    assert nc.cast(torch.tensor([1 + 2j]).conj().imag, "int8").tolist() == [-2]
    assert nc.cast(torch.ones(0, 3), "float16").shape == (0, 3)
    assert nc.reduce_max(torch.tensor(5)).item() == 5
    for x in (torch.ones(3, device="meta"), torch.ones(3).to_sparse()):
        with pytest.raises(ValueError, match="dense CPU"):
            nc.is_inf(x)
    with pytest.raises(ValueError, match="grad"):
        nc.cast([1.0], "float32", out=torch.ones(1, requires_grad=True))


def test_torch_is_not_imported():
    code = "import sys, narrowcast; narrowcast.cast([1.0], 'int8'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
