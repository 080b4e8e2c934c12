"""ONNX's own backend suite, for every case of our operators.

onnx computes its expected outputs at import, with whichever ml_dtypes is installed. From 0.7 on, that gives 0 for
floats that int4 and int2 cannot hold, where the published vectors wrap. Those 16 cases need an older one.
"""

import re
import warnings

import ml_dtypes
import onnx.backend.test
import pytest

import narrowcast.onnx_backend

OURS = re.compile(r"test_(cast|castlike|reduce_m(ax|in)|is(inf|nan)|split_to_sequence|(de)?quantizelinear)(_.*)?_cpu")
WRAPPING = re.compile(r"test_cast(like)?_FLOAT(16)?_to_U?INT[42]_")

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # from computing the cases of other operators
    SUITE = onnx.backend.test.BackendTest(narrowcast.onnx_backend, __name__).test_cases["OnnxBackendNodeModelTest"]
SUITE.__test__ = False  # or pytest would collect the cases of every other operator too
CASES = [name for name in dir(SUITE) if OURS.fullmatch(name)]


def test_the_suite_has_our_cases():
    assert len([name for name in CASES if "_expanded" not in name]) >= 172
    assert len([name for name in CASES if "_expanded" not in name and WRAPPING.match(name)]) == 16


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    if WRAPPING.match(name) and tuple(map(int, ml_dtypes.__version__.split(".")[:2])) >= (0, 7):
        pytest.skip("needs ml_dtypes < 0.7, which computes the published vectors")
    SUITE(name).debug()
