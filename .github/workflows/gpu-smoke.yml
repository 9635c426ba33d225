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
    # GPU_RUNNER is the runner's label, and `true` stands for gpu. Without a runner, the job would wait for a day.
    if: vars.GPU_RUNNER != '' && vars.GPU_RUNNER != 'false'
    runs-on: ${{ vars.GPU_RUNNER == 'true' && 'gpu' || vars.GPU_RUNNER }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          clean: false  # keeps .venv
      - id: clear
        run: rm -f runs/smoke.xml  # or a failed install would leave the last run's report to be uploaded
      - run: make smoke DEVICE=cuda
      - if: always() && steps.clear.outcome == 'success'
        uses: actions/upload-artifact@v7
        with:
          name: smoke-cuda
          path: runs/smoke.xml
