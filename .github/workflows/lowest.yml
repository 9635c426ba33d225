name: Lower bounds

on:
  push:
    branches: [main]
  pull_request:
    paths: [pyproject.toml, .ci/lowest]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lowest:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt uv
      - run: .ci/lowest
        env:
          UV_TORCH_BACKEND: cpu
