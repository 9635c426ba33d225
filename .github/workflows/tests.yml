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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: smoke-cpu-${{ matrix.python }}
          path: runs/smoke.xml
