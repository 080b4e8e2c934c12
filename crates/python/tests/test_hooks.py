"""Python code that runs in the middle of a call, and changes an array that the call was given."""

import gc
import sys
import warnings
from itertools import count, product

import numpy as np
import pytest
import torch
from support import normal

import narrowcast as nc

SHAPE = (8, 64)


def set_dtype(array):
    array.dtype = np.uint8 if array.itemsize > 1 else np.float32


def set_shape(array):
    array.shape = (1,) * 9 + (array.size,)


def set_strides(array):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        array.strides = (0,) * array.ndim


def shrink(array):
    array.resize(1, refcheck=False)


def grow(array):
    array.resize((64, 1024), refcheck=False)


def replace_memory(array):
    array.__setstate__(np.ones_like(array).__reduce__()[2])


def protect(array):
    array.flags.writeable = False


CHANGES = [set_dtype, set_shape, set_strides, shrink, grow, replace_memory, protect]


def hooked(method, value, action):
    """An object that stands for `value` by way of `method`, and runs `action` first."""

    def hook(self, *args, **keywords):
        action()
        return value.__dlpack__(**keywords) if method == "__dlpack__" else value

    return type("Hooked", (), {method: hook})()


def hooked_out(array, action):
    """A view of `array` that runs `action` when `isinstance` looks at it."""

    def look(self):
        action()
        return type(self)

    return array.view(type("Hooked", (np.ndarray,), {"__class__": property(look)}))


def zeros(dtype, shape=SHAPE):
    return np.zeros(shape, dtype)


def floats():
    return normal(SHAPE).copy()


def codes():
    return np.arange(512).astype("int8").reshape(SHAPE).copy()


def reduction(operator):
    return (
        lambda: [floats(), zeros("float32", (1, 64))],
        lambda h, x, y: operator(x, h("__index__", 0), keepdims=h("__bool__", True), out=h("out", y)),
    )


# For each call: how to make its arrays, and how to call it on them. `h` wraps an argument in a hook.
CALLS = {
    "cast": (lambda: [floats()], lambda h, x: nc.cast(x, h("__index__", 10), saturate=h("__bool__", True))),
    "cast by repr": (lambda: [floats(), zeros("f2")], lambda h, x, y: nc.cast(x, h("__repr__", "float16"), out=y)),
    "cast into": (lambda: [floats(), zeros("f2")], lambda h, x, y: nc.cast(x, "float16", out=h("out", y))),
    "cast to strings": (lambda: [floats()], lambda h, x: nc.cast(x, h("__index__", 8))),
    "cast from strings": (
        lambda: [np.full(SHAPE, "12.5"), zeros("f2")],
        lambda h, x, y: nc.cast(x, h("__index__", 10), out=h("out", y)),
    ),
    "cast into packed": (
        lambda: [floats(), zeros("uint8", 256)],
        lambda h, x, y: nc.cast(h("__array__", x), h("__index__", 22), out=nc.Packed(y, "int4", SHAPE)),
    ),
    "cast from packed": (
        lambda: [np.full(256, 0x21, "uint8")],
        lambda h, x: nc.cast(nc.Packed(x, "int4", SHAPE), h("__index__", 1)),
    ),
    "cast_like": (lambda: [floats()], lambda h, x: nc.cast_like(x, h("__dlpack__", zeros("f2")))),
    "cast_like into": (
        lambda: [floats(), zeros("f2"), zeros("f2")],
        lambda h, x, like, y: nc.cast_like(x, like, out=h("out", y)),
    ),
    "pack": (lambda: [codes().astype("int4")], lambda h, x: nc.pack(h("__array__", x))),
    "unpack": (lambda: [codes().astype("int4")], lambda h, x: nc.unpack(h("__array__", x))),
    "is_inf": (lambda: [floats(), zeros(bool)], lambda h, x, y: nc.is_inf(x, out=h("out", y))),
    "is_nan": (lambda: [floats(), zeros(bool)], lambda h, x, y: nc.is_nan(x, out=h("out", y))),
    "reduce_max": reduction(nc.reduce_max),
    "reduce_min": reduction(nc.reduce_min),
    "reduce_max_abs": reduction(nc.reduce_max_abs),
    "stats": (lambda: [floats()], lambda h, x: nc.stats(h("__array__", x))),
    "quantize_linear": (lambda: [floats()], lambda h, x: nc.quantize_linear(x, h("__array__", np.ones((), "f4")))),
    "quantize_linear into": (
        lambda: [floats(), np.full(64, 0.1, "f4"), zeros("int8")],
        lambda h, x, s, y: nc.quantize_linear(
            x, s, h("__dlpack__", zeros("int8", 64)), precision=h("__index__", 1), out=h("out", y)
        ),
    ),
    "dequantize_linear": (
        lambda: [codes(), np.full(64, 0.1, "f4"), zeros("f4")],
        lambda h, x, s, y: nc.dequantize_linear(
            x, s, h("__array__", zeros("int8", 64)), output_dtype=h("__repr__", "float32"), out=h("out", y)
        ),
    ),
    "quantize": (
        lambda: [floats(), zeros("int8"), zeros("f4", (8, 1))],
        lambda h, x, q, s: nc.quantize(x, "int8-row", out=nc.Quantized("int8-row", q, h("out", s))),
    ),
    "dequantize": (
        lambda: [codes(), np.ones((8, 1), "f4"), zeros("f4")],
        lambda h, q, s, y: nc.dequantize(nc.Quantized("int8-row", q, s), h("__index__", 1), out=h("out", y)),
    ),
    "split": (lambda: [floats()], lambda h, x: nc.split_to_sequence(x, h("__index__", 4))),
    "split into": (
        lambda: [floats(), zeros("f4", (4, 64)), zeros("f4", (4, 64))],
        lambda h, x, a, b: nc.split_to_sequence(x, 4, out=[a, h("out", b)]),
    ),
}


def contents(result):
    if isinstance(result, nc.Quantized):
        return contents([result.codes, result.scales])
    if isinstance(result, nc.Packed):
        return result.dtype, result.shape, result.data.tobytes()
    if isinstance(result, list):
        return [contents(part) for part in result]
    if isinstance(result, np.ndarray):
        return result.dtype, result.shape, result.tolist() if result.dtype == object else result.tobytes()
    return repr(result)


def outcome(name, target=0, change=None, when="before"):
    """What the call gives, or None if it refuses, when one of its arrays is changed at the moment `when`.

    A number is that of a garbage collection, and a pair names a hook and its place among the arguments.
    """
    make, call = CALLS[name]
    arrays, hooks, collections, done = make(), [], count(), []

    def act(moment):
        if moment == when and change and not done:
            done.append(moment)
            change(arrays[target])

    def wrap(method, value):
        moment = (method, len(hooks))
        hooks.append(moment)
        if method == "out":
            return hooked_out(value, lambda: act(moment))
        return hooked(method, value, lambda: act(moment))

    def on_collection(phase, info):
        act(next(collections))

    threshold = gc.get_threshold()
    try:
        act("before")
        if isinstance(when, int):
            gc.callbacks.append(on_collection)
            gc.set_threshold(1, 1 << 30, 1 << 30)
        result = call(wrap, *arrays)
    except (TypeError, ValueError):
        result = None
    finally:
        gc.set_threshold(*threshold)
        if on_collection in gc.callbacks:
            gc.callbacks.remove(on_collection)
    return result, hooks, bool(done)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", CALLS)
def test_a_change_by_a_hook_counts_as_made_before_the_call(name, change):
    result, hooks, _ = outcome(name)
    assert result is not None
    arrays = CALLS[name][0]()
    for target, moment in product(range(len(arrays)), hooks):
        # A hooked `out` is a view of the last array, and keeps the type and shape that it was made with.
        if target == len(arrays) - 1 and any(method == "out" for method, _ in hooks):
            continue
        actual, _, was_changed = outcome(name, target, change, moment)
        assert was_changed
        assert contents(actual) == contents(outcome(name, target, change)[0]), (target, moment)


def test_the_type_that_counts_is_the_one_after_the_last_hook():
    x = np.ones(1 << 20, "float32")
    with pytest.raises(TypeError, match="uint8"):
        nc.quantize_linear(x, hooked("__array__", np.ones((), "f4"), lambda: set_dtype(x)))


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("change", [shrink, replace_memory])
@pytest.mark.parametrize("dtype", ["float32", "U4"])
@pytest.mark.parametrize("make", [lambda x: x[1:], Subclass.__array__, lambda x: hooked("__array__", x[1:], int)])
def test_a_view_whose_owner_is_resized_is_refused(make, dtype, change):
    owner = Subclass(1 << 20, dtype)
    owner[:] = 1
    with pytest.raises(ValueError, match="resized"):
        nc.cast(make(owner), hooked("__index__", 10, lambda: change(owner)))


@pytest.mark.parametrize("change", [shrink, replace_memory])
def test_an_array_that_is_resized_behind_a_memoryview_is_refused(change):
    owner = np.ones(1 << 20, "uint8")
    packed = nc.Packed(memoryview(owner), "int4", 1 << 21)
    change(owner)
    with pytest.raises(ValueError, match="resized"):
        nc.unpack(packed)


@pytest.mark.parametrize("change", [shrink, replace_memory])
def test_a_subclass_that_is_resized_is_refused(change):
    x = Subclass(1 << 20, "float32")
    with pytest.raises(ValueError, match="resized"):
        nc.cast(x, hooked("__index__", 10, lambda: change(x)))
    first, second = Subclass(1 << 19, "float32"), zeros("f4", 1 << 19)
    with pytest.raises(ValueError, match="resized"):
        nc.split_to_sequence(zeros("f4", 1 << 20), 1 << 19, out=[first, hooked_out(second, lambda: change(first))])


@pytest.mark.parametrize("resize", [lambda x: x.resize_(1 << 23), lambda x: x.untyped_storage().resize_(0)])
def test_a_torch_tensor_that_is_resized_is_refused(resize):
    x, out = torch.ones(1 << 20), torch.ones(1 << 20, dtype=torch.uint8)
    with pytest.raises(ValueError, match="resized"):
        nc.quantize_linear(x, hooked("__array__", np.ones((), "f4"), lambda: resize(out)), out=out)
    with pytest.raises(ValueError, match="resized"):
        nc.cast(x, hooked("__index__", 10, lambda: resize(x)))
    data = torch.ones(1 << 10, 1 << 10, dtype=torch.uint8)
    packed = nc.Packed(data, "int4", 1 << 21)
    resize(data)
    with pytest.raises(ValueError, match="resized"):
        nc.unpack(packed)


def test_a_torch_tensor_that_gets_other_memory_keeps_the_old_alive():
    out = torch.ones(1 << 24, dtype=torch.uint8)
    nc.quantize_linear(zeros("f4", 1 << 24), hooked("__array__", np.ones((), "f4"), out.set_), out=out)


def test_a_list_of_outs_may_change_while_it_is_read():
    first, second = zeros("f4", 2), zeros("f4", 2)
    outs = [hooked_out(first, lambda: outs.clear()), second]
    nc.split_to_sequence(np.float32([1, 2, 3, 4]), 2, out=outs)
    assert [first.tolist(), second.tolist()] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_while_numpy_looks_for_overlap_is_seen(change, monkeypatch):
    def split(when):
        x, buffer = floats(), zeros("f4")
        monkeypatch.setattr(np, "shares_memory", lambda a, b: when == "during" and bool(change(x)))
        if when == "before":
            change(x)
        try:
            return contents(nc.split_to_sequence(x, 4, out=[buffer[::2], buffer[1::2]]))
        except (TypeError, ValueError):
            assert not buffer.any()

    assert split("during") == split("before")


@pytest.mark.skipif(sys.implementation.name != "cpython", reason="relies on when CPython collects")
@pytest.mark.parametrize("change", [set_dtype, set_shape, set_strides, protect])
@pytest.mark.parametrize("name", CALLS)
def test_a_change_by_any_garbage_collection_gives_a_true_answer_or_an_error(name, change):
    for target, array in enumerate(CALLS[name][0]()):
        allowed = [contents(result) for result in (None, outcome(name)[0], outcome(name, target, change)[0])]
        for collection in count(0, 2):
            actual, _, was_changed = outcome(name, target, change, collection)
            if not was_changed:
                break
            # Outputs start as zeros. They are returned, so they also show a change that came after the kernel.
            if any(array.tobytes()):
                assert contents(actual) in allowed, (target, collection)
