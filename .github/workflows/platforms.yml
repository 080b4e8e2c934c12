# The tests on real Linux, macOS, Windows and Arm machines. .ci/run has further checks, which need ONNX's node tests.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup update stable
      - run: cargo test --locked
      - name: Lints, sizes and the fuzzers
        if: matrix.os == 'ubuntu-latest'
        run: .ci/lint && benches/footprint/footprint.py && .ci/fuzz
      - name: The C library and its examples
        run: |
          cmake -DPREFIX=target/prefix -P crates/capi/install.cmake
          cmake -S crates/capi/examples -B target/c -DCMAKE_PREFIX_PATH="$PWD/target/prefix"
          cmake --build target/c
      - name: The Python package
        run: |
          pip install ".[onnx]" pytest
          pytest crates/python/tests/test_inputs.py crates/python/tests/test_out.py crates/python/tests/test_onnx_*.py
