name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  cpu:
    name: Python ${{ matrix.python }}, ${{ matrix.mxnet }} MXNet
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", mxnet: with}
          - {python: "3.13", mxnet: without}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: smoke-cpu-${{ matrix.python }}
          path: runs/smoke.xml

  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: make smoke
      - run: make test

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false  # the tests compare files byte for byte
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python -m pip install --constraint constraints.txt ".[all,dev]"
      - run: python -m trainbook smoke
      - run: python -m pytest --numprocesses=auto --dist=worksteal
