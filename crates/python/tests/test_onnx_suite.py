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
# The expanded cases of DynamicQuantizeLinear are graphs of arithmetic, without that operator.
NEIGHBOURS = re.compile(r"test_(argm(ax|in)|top_k|concat|split(?!_to)|dynamicquantizelinear)(?!.*expanded)(_.*)?_cpu")
PACKING = re.compile(r"test_(bitcast|pack|unpack|dequantizepacked)_(?!.*expanded).*_cpu")
# ConcatFromSequence has no node cases. These models join what SequenceConstruct gives.
SEQUENCES = ["test_sequence_model4_cpu", "test_sequence_model5_cpu"]
WRAPPING = re.compile(r"test_cast(like)?_FLOAT(16)?_to_U?INT[42]_")

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # from computing the cases of other operators
    SUITES = onnx.backend.test.BackendTest(narrowcast.onnx_backend, __name__).test_cases
SUITE = SUITES["OnnxBackendNodeModelTest"]
SUITE.__test__ = False  # or pytest would collect the cases of every other operator too
CASES = [name for name in dir(SUITE) if OURS.fullmatch(name)]
NEIGHBOUR_CASES = [name for name in dir(SUITE) if NEIGHBOURS.fullmatch(name)]
PACKING_CASES = [name for name in dir(SUITE) if PACKING.fullmatch(name)]


def test_the_suite_has_our_cases():
    assert len([name for name in CASES if "_expanded" not in name]) >= 172
    assert len([name for name in CASES if "_expanded" not in name and WRAPPING.match(name)]) == 16
    assert len(NEIGHBOUR_CASES) >= 70
    assert len(PACKING_CASES) >= 27


@pytest.mark.parametrize("name", CASES + NEIGHBOUR_CASES + PACKING_CASES)
def test_case(name, each_backend):
    if WRAPPING.match(name) and tuple(map(int, ml_dtypes.__version__.split(".")[:2])) >= (0, 7):
        pytest.skip("needs ml_dtypes < 0.7, which computes the published vectors")
    SUITE(name).debug()


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequence_model(name, each_backend):
    SUITES["OnnxBackendSimpleModelTest"](name).debug()
