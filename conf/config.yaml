# What every run starts from, over the defaults in recipes/<name>/config.py. docs/settings.md gives the layers.
defaults:
  - _self_
  - override hydra/hydra_logging: none  # trainbook prints its own progress
  - override hydra/job_logging: none

hydra:
  run:
    dir: ""  # the default for --out; empty is runs/<recipe>/<time>
  sweep:
    dir: ""  # the same with -m; empty is runs/<recipe>/<time>_sweep
