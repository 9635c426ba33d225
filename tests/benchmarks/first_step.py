"""trainbook, which exits once it has taken one training step."""

import os

import trainbook
from trainbook.common.training.run import Run


def one_step(run, loader, steps=Run.steps):
    yield next(steps(run, loader))
    os._exit(0)


if __name__ == "__main__":
    Run.steps = one_step
    trainbook.main()
    raise SystemExit("No step was taken.")
