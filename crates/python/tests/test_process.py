"""Settings, threads, and the state of the host process."""

import ctypes
import ctypes.util
import multiprocessing
import os
import platform
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from support import assert_same_bits, normal

import narrowcast as nc


def run_python(code, **variables):
    command = [sys.executable, "-c", f"import narrowcast as nc; {code}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_backends():
    assert nc.backends()[:2] == ["scalar", "baseline"]
    nc.set_backend("baseline")
    with pytest.raises(ValueError, match="sse9.*baseline"):
        nc.set_backend("sse9")
    assert nc.backend() == "baseline"
    nc.self_test()


def test_the_environment_is_read_at_import():
    result = run_python("print(nc.backend(), nc.is_checked())", NARROWCAST_BACKEND="scalar", NARROWCAST_CHECK="1")
    assert result.stdout.split() == ["scalar", "True"]
    assert "sse9" in run_python("pass", NARROWCAST_BACKEND="sse9").stderr


def test_the_number_of_threads_is_an_upper_limit():
    nc.set_num_threads(1)
    assert nc.num_threads() == 1
    nc.set_num_threads(1 << 40)
    assert nc.num_threads() <= os.cpu_count()
    with pytest.raises(ValueError, match="positive"):
        nc.set_num_threads(0)


def test_an_awake_pool_sleeps_when_it_is_idle():
    code = (
        "import time, numpy as np; nc.set_num_threads(2, awake=True); x = np.arange(1 << 18, dtype='float32'); "
        "print(all(nc.reduce_max(x) == x[-1] for _ in range(200))); time.sleep(0.1); "
        "start = time.process_time(); time.sleep(0.5); print(time.process_time() - start)"
    )
    are_right, cpu_seconds = run_python(code, OPENBLAS_NUM_THREADS="1").stdout.split()
    assert are_right == "True" and float(cpu_seconds) < 0.02


def test_the_gil_is_released_on_large_inputs():
    x, counts, stop = normal(1 << 22), [0], threading.Event()

    def count():
        while not stop.wait(0.001):
            counts[0] += 1

    nc.set_backend("scalar")  # slow enough for the other thread to wake up
    interval, thread = sys.getswitchinterval(), threading.Thread(target=count)
    sys.setswitchinterval(100)  # so that the interpreter never hands the GIL over by itself
    try:
        thread.start()
        before = counts[0]
        nc.cast(x, "float16")
        assert counts[0] > before
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_the_parents_threads():
    x = normal(1 << 22)
    expected = nc.cast(x, "bfloat16")

    def child():
        assert_same_bits(nc.cast(x, "bfloat16"), expected)
        nc.set_num_threads(1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def sensitive_results():
    """Results that a host's floating-point settings would change, from inputs large enough for the threads."""
    subnormals = np.arange(1, 1 << 21, dtype="u4").view("float32")
    wide = nc.cast(subnormals, "float64")
    integers = np.arange(1 << 20, dtype="int32") * 2047 + (1 << 24)
    halves = np.uint32([0x3F000000, 0x3FC00000, 0x40200000, 0xC0200000]).view("float32")
    return [
        wide,
        nc.cast(wide, "float32"),
        nc.reduce_max(subnormals),
        nc.reduce_max(subnormals[:99].reshape(-1, 3), 1),
        nc.cast(integers, "float32"),
        nc.cast(halves, "int4"),
    ]


def test_flush_to_zero_changes_nothing_and_stays_set(each_backend):
    expected, tiny = sensitive_results(), np.uint32([1]).view("float32")
    nc.set_num_threads(64)  # a new pool, whose threads inherit the setting
    assert torch.set_flush_denormal(True)
    try:
        actual, still_flushed = sensitive_results(), (tiny * 2).view("u4")[0] == 0
    finally:
        torch.set_flush_denormal(False)
    assert still_flushed
    for pair in zip(actual, expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constants are those of x86")
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00], ids=["down", "up", "toward zero"])
def test_the_rounding_mode_changes_nothing_and_stays_set(mode, each_backend):
    libm, expected = ctypes.CDLL(ctypes.util.find_library("m")), sensitive_results()
    inexact = np.float64([1 + 2**-30, -1 - 2**-30, 1 + 2**-23 - 2**-30])
    assert libm.fesetround(mode) == 0
    try:
        before, actual, after = inexact.astype("float32"), sensitive_results(), inexact.astype("float32")
    finally:
        libm.fesetround(0)
    assert before.tolist() == after.tolist() != inexact.astype("float32").tolist()
    for pair in zip(actual, expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task") or nc.num_threads() < 2, reason="counts Linux's threads")
@pytest.mark.parametrize(
    "call",
    [
        "nc.gguf.quantize(x, 'Q4_K')",
        "nc.quantize(x, 'nvfp4', scale_rule='search')",
        "nc.fake_quantize(x, 'nvfp4', scale_rule='search')",
    ],
)
def test_a_search_has_threads_from_a_small_size(call):
    count = "len(os.listdir('/proc/self/task'))"
    code = f"import os, numpy; x = numpy.ones((128, 256), 'f4'); before = {count}; {call}; print({count} - before)"
    assert int(run_python(code).stdout) >= 1
