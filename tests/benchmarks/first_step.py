"""trainbook, which exits once it has taken one training step."""

import os

from trainbook.cli import main
from trainbook.common.training.run import Run


def one_step(run, *arguments, track=Run.track, **options):
    yield next(track(run, *arguments, **options))
    os._exit(0)


if __name__ == "__main__":
    Run.track = one_step
    main()
    raise SystemExit("No step was taken.")
