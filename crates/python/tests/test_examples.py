"""The examples and the manual's code run as they stand."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def test_the_dask_example():
    command = [sys.executable, ROOT / "crates/python/examples/dask_cluster.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert printed.startswith("32 blocks")
    assert printed.endswith("same as in one call: True\n")


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", "docs/quantization.md", "docs/gguf.md", "docs/products.md", "docs/onnx-runtime.md"],
)
def test_the_manual(page):
    text = (ROOT / page).read_text().replace("```", "")
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page, page, 0))
    assert results.attempted > 0
    assert results.failed == 0
