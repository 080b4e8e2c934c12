"""A refused allocation is an exception, after which the process goes on."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits and measures memory as Linux does")

SCRIPT = """
import itertools, resource
import numpy as np
import narrowcast as nc

def ones(*shape, dtype="float32"):
    return np.broadcast_to(np.ones((), dtype), shape)

def used():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[0]) * resource.getpagesize()

def is_refusal(error):
    return isinstance(error, MemoryError) or ("session" in globals() and "alloc" in str(error))

nc.cast(ones(1 << 22), "float16")  # starts the threads
{setup}
refusals, (_, hard) = 0, resource.getrlimit(resource.RLIMIT_AS)
for limit in {limits}:
    resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
    try:
        {call}
    except Exception as error:
        if not is_refusal(error):
            raise
        refusals += 1
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
assert refusals
assert nc.cast([1.5], "STRING").tolist() == ["1.5"]
"""
# Each limit lets the call get a little further, so that each of its allocations in turn is the one refused.
RISING = "(used() + (mebibytes << 20) for mebibytes in (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128))"


def assert_survives(setup, call, limits=RISING):
    script = SCRIPT.format(setup=setup, call=call, limits=limits)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-2000:]


@pytest.mark.parametrize(
    "call", ['nc.cast(ones(2**27), "STRING")', "nc.split_to_sequence(ones(2**24, *(1,) * 30))"], ids=["cast", "split"]
)
def test_under_four_gibibytes(call):
    assert_survives("", call, "[4 << 30]")


CASES = {
    "to strings": ("x = ones(1 << 20) / 3", 'nc.cast(x, "STRING")'),
    "from strings": ('x = np.full(1 << 20, "12.5")', 'nc.cast(x, "float32")'),
    "from objects": ('x = np.broadcast_to(np.array("12.5", object), 1 << 21)', 'nc.cast(x, "float32")'),
    "strings to strings": ('x = np.full(1 << 20, "12.5"); y = x.astype(object)', 'nc.cast(x, "STRING", out=y)'),
    "split": ("x = ones(1 << 18)", "nc.split_to_sequence(x)"),
    "split into long parts": ("x = ones(1 << 28)", "nc.split_to_sequence(x, 1 << 10)"),
    "split of a high rank": ("x = ones(1 << 16, *(1,) * 30)", "nc.split_to_sequence(x)"),
    "split by an iterator": ("x = ones(1 << 20)", "nc.split_to_sequence(x, (1 for _ in range(1 << 20)))"),
    "split by a tuple": ("x = ones(1 << 20); lengths = (1,) * len(x)", "nc.split_to_sequence(x, lengths)"),
    "split into outs": ('y = list(np.empty((1 << 17, 1), "f4"))', "nc.split_to_sequence(ones(len(y)), out=y)"),
    "split into strided outs": (
        'y = list(np.empty((1 << 17, 1, 4), "f4")[..., ::2])',
        "nc.split_to_sequence(ones(len(y), 2), out=y)",
    ),
    "split into outs of a high rank": (
        'y = list(np.empty((1 << 15, *(1,) * 30, 4), "f4")[..., ::2])',
        "nc.split_to_sequence(ones(len(y), *(1,) * 29, 2), out=y)",
    ),
    "split of strings": ('x = np.full(1 << 18, "1"); y = list(x.copy()[:, None])', "nc.split_to_sequence(x, out=y)"),
    "a strided out": ('y = np.empty((1 << 24, 1), "f4")[::2]', "nc.reduce_max(ones(len(y), 2), 1, out=y)"),
    "an out over the input": ('x = np.ones(1 << 23, "f4")', 'nc.cast(x, "int32", out=x.view("i4"))'),
    "a packed result": ("", 'nc.cast(ones(1 << 26), "int4", packed=True)'),
    "quantize": ("", 'nc.quantize(ones(1 << 12, 1 << 12), "mxfp4")'),
    "quantize_linear": ("", "nc.quantize_linear(ones(1 << 24), 0.5)"),
}


@pytest.mark.parametrize(("setup", "call"), CASES.values(), ids=CASES)
def test_under_rising_limits(setup, call):
    assert_survives(setup, call)


def test_endless_axes():
    assert_survives("", "nc.reduce_max(ones(1), itertools.repeat(0))", "[used() + (32 << 20)]")


SESSION = """
import onnx.parser, onnxruntime, narrowcast.ort
options = narrowcast.ort.session_options()
options.enable_cpu_mem_arena, options.intra_op_num_threads, options.log_severity_level = False, 1, 4
model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g {graph}')
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
assert narrowcast.ort.taken_nodes(session)
binding = session.io_binding()
x = np.ones(1 << 22, "f4")
binding.bind_cpu_input("x", x)
{output}
"""
PLUGIN_CASES = {
    "through strings": (
        "(float[n] x) => (int32[n] y) <int64[1] all = {-1}>"
        "{ s = Cast <to = 8> (x) t = Reshape (s, all) y = Cast <to = 6> (t) }",
        'binding.bind_output("y")',
    ),
    "an output over the input": (
        "(float[n] x) => (int32[n] y) { y = Cast <to = 6> (x) }",
        'binding.bind_output("y", "cpu", 0, np.int32, x.shape, x.ctypes.data)',
    ),
}


@pytest.mark.parametrize(("graph", "output"), PLUGIN_CASES.values(), ids=PLUGIN_CASES)
def test_the_plugin_gives_a_status(graph, output):
    limits = "(used() + (mebibytes << 20) for mebibytes in (4, 160, 256, 320, 384, 448))"
    assert_survives(SESSION.format(graph=graph, output=output), "session.run_with_iobinding(binding)", limits)
