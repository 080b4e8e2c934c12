"""The execution provider, through real sessions."""

import ctypes
import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from support import FLOAT8, INTEGERS, NUMERIC, WIDE_FLOATS, assert_same_bits, normal

import narrowcast as nc
from narrowcast import onnx_backend
from narrowcast.ort import PROVIDER, session_options, taken_nodes

HELD = [name for name in NUMERIC if not name.startswith("float6")]


def parse(opset, graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def one_node(op_type, source, target, opset=25, **attributes):
    """With no shapes, so that any fits."""
    x, y = (helper.make_tensor_value_info(name, type_number(t), None) for name, t in (("x", source), ("y", target)))
    graph = helper.make_graph([helper.make_node(op_type, ["x"], ["y"], **attributes)], "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=13)


def session(model, options=None):
    """One in which narrowcast has taken something."""
    made = onnxruntime.InferenceSession(model.SerializeToString(), session_options(options))
    assert taken_nodes(made)
    return made


def onnx_bytes(array):
    return numpy_helper.from_array(array).raw_data


def run_raw(made, inputs):
    """The first output's shape and bytes. `run` knows only NumPy's own types, so memory is bound instead."""
    binding, held = made.io_binding(), []
    for value, array in zip(made.get_inputs(), inputs, strict=True):
        held.append(data := np.frombuffer(onnx_bytes(array) + b"\0", np.uint8))
        binding.bind_input(value.name, "cpu", 0, type_number(array.dtype), array.shape, data.ctypes.data)
    binding.bind_output(made.get_outputs()[0].name)
    made.run_with_iobinding(binding)
    output = binding.get_outputs()[0]
    size = output.tensor_size_in_bytes()
    return tuple(output.shape()), ctypes.string_at(output.data_ptr(), size) if size else b""


def assert_gives(made, inputs, expected):
    assert run_raw(made, inputs) == (expected.shape, onnx_bytes(expected))


def providers_that_ran(made):
    events = json.loads(Path(made.end_profiling()).read_text())
    return {event["args"]["provider"] for event in events if event["name"].endswith("_kernel_time")}


def test_the_onnx_node_cases(tmp_path):
    if "ONNX_NODE_TESTS" not in os.environ:
        pytest.skip("ONNX_NODE_TESTS does not name a folder of them")
    passed = Counter()
    for case in sorted(Path(os.environ["ONNX_NODE_TESTS"]).glob("test_*")):
        model, data = onnx.load(case / "model.onnx"), case / "test_data_set_0"
        if (op_type := model.graph.node[0].op_type) == "SplitToSequence":
            continue
        inputs, [expected] = (
            [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(data.glob(f"{side}_*.pb"))]
            for side in ("input", "output")
        )
        if (
            op_type.endswith("Linear")
            and (inputs[0] if op_type[0] == "D" else expected).dtype.name.lstrip("u")[0] == "i"
        ):
            continue
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / case.name)
        made = session(model, options)
        assert run_raw(made, inputs) == (expected.shape, onnx_bytes(expected)), case.name
        assert providers_that_ran(made) == {PROVIDER}, case.name
        passed[op_type] += 1
    print(f"ONNX node cases that narrowcast ran in ONNX Runtime: {passed.total()}, {dict(passed)}")
    assert len(passed) == 8


@pytest.mark.parametrize("source", HELD)
def test_casts_between_all_types_that_the_runtime_holds(source):
    x = nc.cast(np.append(normal(97) * 40, [np.nan, np.inf]).reshape(3, 33), source)
    for target in (target for target in HELD if target != source):
        made = session(one_node("Cast", source, target, to=type_number(target), saturate=0, round_mode="down"))
        assert_gives(made, [x], nc.cast(x, target, saturate=False, round_mode="down"))


@pytest.mark.parametrize(("source", "target"), [("float32", "int32"), ("uint16", "bfloat16"), ("int8", "float8_e5m2")])
def test_bit_cast(source, target):
    x = nc.cast(normal((3, 33)) * 40, source)
    assert_gives(session(one_node("BitCast", source, target, 26, to=type_number(target))), [x], x.view(target))


def test_strings():
    x = np.float32([[0.1, -np.inf], [np.nan, 1e20]])
    [text] = session(one_node("Cast", "float32", object, to=onnx.TensorProto.STRING)).run(None, {"x": x})
    assert text.tolist() == nc.cast(x, "STRING").tolist()
    back = session(one_node("Cast", object, "float32", to=onnx.TensorProto.FLOAT))
    assert_same_bits(back.run(None, {"x": text})[0], x)
    with pytest.raises(Exception, match="narrowcast: .*seven"):
        back.run(None, {"x": np.array(["1", "seven"], object)})


@pytest.mark.parametrize("opset", range(7, 29))
def test_every_opset(opset):
    x = np.float32([[1, np.nan, 2], [-np.inf, 0.5, -3]])
    for op_type, reduce in (("ReduceMax", nc.reduce_max), ("ReduceMin", nc.reduce_min)):
        node = f"{op_type} <keepdims = 0, axes = [-1]> (x)" if opset < 18 else f"{op_type} <keepdims = 0> (x, axes)"
        made = session(parse(opset, f"(float[n, m] x) => (float[n] y) <int64[1] axes = {{-1}}> {{ y = {node} }}"))
        assert_gives(made, [x], reduce(x, -1, keepdims=False))
    assert_gives(session(one_node("Cast", "float32", "int8", opset, to=3)), [x], nc.cast(x, "int8"))
    if opset >= 10:
        assert_gives(session(one_node("IsNaN", "float32", bool, opset)), [x], np.isnan(x))
        assert_gives(session(one_node("IsInf", "float32", bool, opset, detect_negative=0)), [x], np.isposinf(x))


def test_the_first_cast_names_its_type():
    assert_gives(session(one_node("Cast", "float32", "int32", 1, to="INT32")), [np.float32([2.5])], np.int32([2]))


def test_reductions_and_tests_on_each_type_and_any_shape():
    shapes = [(), (0, 3), (5,), (2, 3, 70)]
    for dtype in [*WIDE_FLOATS, *(name for name in INTEGERS if "16" not in name), "bool"]:
        for noop, shape in product((0, 1), shapes):
            made, x = session(one_node("ReduceMin", dtype, dtype, noop_with_empty_axes=noop)), normal(shape, dtype)
            assert_gives(made, [np.asarray(x)], nc.reduce_min(x, noop_with_empty_axes=bool(noop)))
    for dtype, (op_type, test) in product(WIDE_FLOATS + FLOAT8, [("IsNaN", nc.is_nan), ("IsInf", nc.is_inf)]):
        x = nc.cast([1, np.nan, -np.inf], dtype, saturate=False)
        assert_gives(session(one_node(op_type, dtype, bool)), [x], test(x))


def test_quantizing_with_every_attribute():
    x, scale = normal((64, 3)) * 900, np.float32([[1, 2, 0.3], [0.7, 5, 1]])
    attributes = "axis = 0, block_size = 32, output_dtype"
    graph = "({}[64, 3] x, float[2, 3] s) => ({}[64, 3] y) {{ y = {} (x, s) }}"
    node = f"QuantizeLinear <{attributes} = 17, saturate = 0, precision = 10>"
    options = {"axis": 0, "block_size": 32}
    codes = nc.quantize_linear(x, scale, **options, output_dtype="float8_e4m3fn", saturate=False, precision="float16")
    assert_gives(session(parse(25, graph.format("float", "float8e4m3fn", node))), [x, scale], codes)
    made = session(parse(25, graph.format("float8e4m3fn", "bfloat16", f"DequantizeLinear <{attributes} = 16>")))
    assert_gives(made, [codes, scale], nc.dequantize_linear(codes, scale, **options, output_dtype="bfloat16"))


@pytest.mark.parametrize("opset", [19, 21, 23])
def test_an_f16_scale_divides_as_in_the_runtime(opset):
    graph = "(float16[n] x, float16 s) => (float8e4m3fn[n] y) <float8e4m3fn z = {0}> { y = QuantizeLinear (x, s, z) }"
    model, inputs = parse(opset, graph), [normal(20000, "float16"), np.array(0.37, "float16")]
    assert run_raw(session(model), inputs) == run_raw(onnxruntime.InferenceSession(model.SerializeToString()), inputs)


def assert_agrees_with_the_backend(model, inputs):
    model.ir_version = 13  # which has every type
    [expected] = onnx_backend.run_model(model, inputs)
    assert_gives(session(model), inputs, expected)
    [of_node] = onnx_backend.run_node(model.graph.node[0], inputs, opset_version=model.opset_import[0].version)
    assert_same_bits(of_node, expected)
    return expected


@pytest.mark.parametrize("opset", range(19, 26))
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_plugin_and_the_backend_divide_alike(dtype, opset):
    graph = f"({dtype}[n] x, {dtype} s, float8e4m3fn z) => (float8e4m3fn[n] y) {{ y = QuantizeLinear (x, s, z) }}"
    inputs = [normal(20000, dtype), np.array(0.37, dtype), np.array(0, "float8_e4m3fn")]
    wide, narrow = (nc.quantize_linear(*inputs, precision=precision) for precision in ("float32", dtype))
    assert wide.tobytes() != narrow.tobytes()
    assert_same_bits(assert_agrees_with_the_backend(parse(opset, graph), inputs), wide if opset < 23 else narrow)


@pytest.mark.parametrize(
    ("opset", "result", "node"),
    [
        (5, "int32[2, 3]", 'Cast <to = "INT32">'),
        (19, "float8e4m3fn[2, 3]", "Cast <to = 17, saturate = 0>"),
        (24, "float8e8m0[2, 3]", 'Cast <to = 24, round_mode = "nearest">'),
        (13, "float[2]", "ReduceMax <axes = [-1], keepdims = 0>"),
        (18, "float[2, 3]", "ReduceMin <noop_with_empty_axes = 1>"),
        (20, "bool[2, 3]", "IsInf <detect_positive = 0>"),
        (20, "bool[2, 3]", "IsInf <detect_negative = 0>"),
    ],
)
def test_the_plugin_and_the_backend_read_attributes_alike(opset, result, node):
    x = np.float32([[1.25, np.inf, 1000], [-np.inf, 0.5, -3]])
    assert_agrees_with_the_backend(parse(opset, f"(float[2, 3] x) => ({result} y) {{ y = {node} (x) }}"), [x])


@pytest.mark.parametrize(
    ("opset", "results", "nodes"),
    [
        (11, "int64[1, 6] y", "y = ArgMax (x)"),
        (13, "int64[70] y", "y = ArgMin <axis = -1, keepdims = 0, select_last_index = 1> (x)"),
        (9, "float[70, 2] y, int64[70, 2] i", "y, i = TopK <k = 2> (x)"),
        (
            24,
            "float[3, 6] y, int64[3, 6] i",
            "k = Constant <value_ints = [3]> () y, i = TopK <axis = 0, largest = 0> (x, k)",
        ),
        (11, "float[70, 1] y, float[70, 5] z", "y, z = Split <axis = 1, split = [1, 5]> (x)"),
        (13, "float[70, 3] y, float[70, 3] z", "y, z = Split <axis = 1> (x)"),
        (18, "float[70, 3] y, float[70, 3] z", "y, z = Split <axis = -1, num_outputs = 2> (x)"),
        (13, "float[70, 12] y", "y = Concat <axis = 1> (x, x)"),
    ],
)
def test_searches_and_joins_equal_the_runtimes(opset, results, nodes):
    assert_equals_the_runtime(
        parse(opset, f"(float[70, 6] x) => ({results}) {{ {nodes} }}"), np.round(normal((70, 6)) * 3)
    )


def test_num_outputs_must_agree_with_the_node():
    graph = "(float[70, 6] x) => (float[70, 2] y, float[70, 2] z) { y, z = Split <axis = 1, num_outputs = 3> (x) }"
    with pytest.raises(Exception, match="narrowcast: num_outputs is 3, but the node has 2 outputs"):
        session(parse(18, graph)).run(None, {"x": normal((70, 6))})


def test_dynamic_quantization_of_a_large_tensor_equals_the_runtimes():
    graph = (
        "(float[n, 1024, 1024] x) => (uint8[n, 1024, 1024] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear (x) }"
    )
    assert_equals_the_runtime(parse(11, graph), normal((1, 1024, 1024)))


def assert_equals_the_runtime(model, x):
    inputs = {"x": x}
    stock = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for ours in (session(model).run(None, inputs), onnx_backend.run_model(model, inputs)):
        for actual, expected in zip(ours, stock, strict=True):
            assert_same_bits(actual, expected)


def test_wide_parts_stay_with_the_runtime():
    model = parse(13, "(float[4, 64] x) => (float[4, 128] y) { y = Concat <axis = 1> (x, x) }")
    assert not taken_nodes(onnxruntime.InferenceSession(model.SerializeToString(), session_options()))


def test_axes_that_the_runtime_tolerates():
    model = one_node("ReduceMax", "float32", "float32")
    model.graph.input.append(helper.make_tensor_value_info("axes", onnx.TensorProto.INT64, None))
    model.graph.node[0].input.append("axes")
    made, misaligned = session(model), np.frombuffer(b"\0" + np.int64([1]).tobytes(), "int64", offset=1)
    for axes in (np.int64([1, -1]), np.int64([1, 1]), misaligned):
        assert made.run(None, {"x": np.float32([[1, 2], [4, 3]]), "axes": axes})[0].tolist() == [[2], [4]]
    assert made.run(None, {"x": np.array(7, "float32"), "axes": np.int64([-1])})[0].tolist() == 7


def test_nodes_in_a_subgraph():
    branch = "{} () => (float[1] r) {{ r = {} (x) }}".format
    node = f"If <then_branch = {branch('a', 'ReduceMax')}, else_branch = {branch('b', 'ReduceMin')}> (c)"
    model = parse(18, f"(bool c, float[3] x) => (float[1] y) {{ y = {node} }}")
    made = onnxruntime.InferenceSession(model.SerializeToString(), session_options())
    # The runtime's own kernels would drop the NaN.
    assert np.isnan(made.run(None, {"c": np.array(True), "x": np.float32([1, np.nan, 2])})[0])


def test_bad_nodes_and_inputs_become_errors():
    made = session(parse(18, "(float[n, m] x, int64[k] axes) => (float[a, b] y) { y = ReduceMax (x, axes) }"))
    with pytest.raises(Exception, match="narrowcast: axis 5"):
        made.run(None, {"x": normal((2, 2)), "axes": np.int64([5])})
    assert made.run(None, {"x": np.float32([[1, 2]]), "axes": np.int64([1])})[0].tolist() == [[2]]
    with pytest.raises(Exception, match="narrowcast: round_mode .*sideways"):
        session(one_node("Cast", "float32", "float8_e8m0fnu", to=24, round_mode="sideways"))


def test_an_output_bound_over_its_input():
    made, x = session(one_node("Cast", "float32", "int32", to=6)), np.arange(1000, dtype="float32")
    binding = made.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.int32, x.shape, x.ctypes.data)
    made.run_with_iobinding(binding)
    assert_same_bits(x.view("int32"), np.arange(1000, dtype="int32"))


@pytest.mark.parametrize("threads", [1, 3])
def test_concurrent_runs_that_flush_denormals_on_the_sessions_threads(threads):
    def make():
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        return session(one_node("Cast", "float32", "float64", to=11), options)

    def check(seed):
        x = np.random.default_rng(seed).integers(1, 1 << 23, 1_000_003 + seed, "uint32").view("float32")
        assert_same_bits(made.run(None, {"x": x})[0], nc.cast(x, "float64"))

    # Making the session changes the mode of the thread that does it.
    with ThreadPoolExecutor(4) as pool:
        made = pool.submit(make).result()
        list(pool.map(check, range(12)))


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads as Linux shows them")
def test_it_starts_no_threads_of_its_own():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    made = session(one_node("Cast", "float32", "float16", to=10), options)
    before = set(os.listdir("/proc/self/task"))
    made.run(None, {"x": np.zeros(1 << 23, "float32")})
    assert set(os.listdir("/proc/self/task")) <= before


def optimized(model, options, folder):
    options.optimized_model_filepath, options.log_severity_level = str(folder / "optimized.onnx"), 3
    made = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return made, Counter(node.op_type for node in onnx.load(folder / "optimized.onnx").graph.node)


FACTORS = "<float s = {2}, uint8 u = {0}, float8e4m3fn f = {0}>"
FUSED = {
    "a maximum of codes": f"""(uint8[4, 4] x) => (uint8[1, 1] y) {FACTORS}
        {{ d = DequantizeLinear (x, s, u) m = ReduceMax (d) y = QuantizeLinear (m, s, u) }}""",
    "a clamp": f"(float[4] x) => (float8e4m3fn[4] y) {FACTORS} {{ r = Relu (x) y = QuantizeLinear (r, s, f) }}",
    "a product of integers": f"""(uint8[4, 4] x, uint8[4, 4] w) => (float[4, 4] y) {FACTORS}
        {{ k = Mul (s, s) p = MatMulInteger (x, w, u, u) c = Cast <to = 1> (p) y = Mul (c, k) }}""",
    "the place of a code": f"""(uint8[4, 4] x) => (int64[1, 4] y) {FACTORS}
        {{ d = DequantizeLinear (x, s, u) y = ArgMax (d) }}""",
    "a join of codes": f"""(uint8[4, 2] x) => (uint8[4, 4] y) {FACTORS}
        {{ d = DequantizeLinear (x, s, u) j = Concat <axis = 1> (d, d) y = QuantizeLinear (j, s, u) }}""",
    "a dynamic product": f"""(float[1024, 1024] x, uint8[1024, 4] w) => (float[1024, 4] y) {FACTORS}
        {{ q, t, z = DynamicQuantizeLinear (x) k = Mul (t, s) p = MatMulInteger (q, w, z, u)
           c = Cast <to = 1> (p) y = Mul (c, k) }}""",
    "f16 in f32": """(float[4, 4] x, float16[4, 4] w) => (float[4, 4] y)
        { h = Cast <to = 10> (x) p = MatMul (h, w) y = Cast <to = 1> (p) }""",
    "an f16 maximum in f32": """(float16[4, 4] x) => (float16[1, 1] y)
        { p = Mul (x, x) m = ReduceMax (p) y = Sqrt (m) }""",
    "a mask into f16": "(bool[4] m, float16[4] x) => (float16[4] y) { c = Cast <to = 10> (m) y = Mul (c, x) }",
    "integers out of f16": "(float16[4] x) => (int32[4] y) { p = Mul (x, x) y = Cast <to = 6> (p) }",
    "a transpose": """(int32[4, 4] x, float[4, 4] w) => (float[4, 4] y)
        { t = Transpose (x) c = Cast <to = 1> (t) y = MatMul (c, w) }""",
}


@pytest.mark.parametrize("name", FUSED)
def test_the_runtimes_fusions_still_happen(name, tmp_path):
    model = parse(21, FUSED[name])
    stock, ours = (optimized(model, make(), tmp_path)[1] for make in (onnxruntime.SessionOptions, session_options))
    assert ours == stock


@pytest.mark.parametrize("file", ["model", "model_quantized"])
def test_a_real_model_gives_the_same_outputs(file, tmp_path):
    model, tokens = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")), np.arange(999, 1059)
    inputs = {"input_ids": tokens, "attention_mask": tokens < 1050, "token_type_ids": tokens * 0}
    inputs = {name: value.astype("int64").reshape(2, -1) for name, value in inputs.items()}
    stock, ours = (optimized(model, make(), tmp_path) for make in (onnxruntime.SessionOptions, session_options))
    assert taken_nodes(ours[0]) == [("/Cast", "Cast")]
    assert ours[1] == stock[1]
    assert_same_bits(ours[0].run(None, inputs)[0], stock[0].run(None, inputs)[0])


def test_options_can_be_extended_again():
    options = session_options()
    assert session_options(options) is options
    session(one_node("IsNaN", "float32", bool), options)


def test_an_old_runtime_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.23.2")
    with pytest.raises(RuntimeError, match="needs ONNX Runtime 1.24 or later, and this is 1.23.2"):
        session_options()
