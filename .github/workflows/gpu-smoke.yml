name: GPU smoke

# A self-hosted runner runs whatever it is given. Only people with write access can cause these events.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency: gpu-smoke

jobs:
  gpu:
    # Without a runner, the job would wait for a day and then fail.
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          clean: false  # keeps .venv
      - run: make smoke DEVICE=cuda
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: smoke-cuda
          path: runs/smoke.xml
