"""Timed processes, and the data that they read."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from trainbook.common.paths import ROOT

from ..helpers import TRAINBOOK


def timed(*command, cache=None):
    """The whole process's seconds and peak resident gigabytes, and what it printed."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    start = time.perf_counter()
    with subprocess.Popen(map(str, command), cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{printed}\nThis failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return {"seconds": time.perf_counter() - start, "gigabytes": usage.ru_maxrss * unit / 1e9, "printed": printed}


def probe(module, *arguments):
    """What a module of this folder prints as JSON, from a process of its own and an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        printed = timed(sys.executable, "-m", f"{__package__}.{module}", *arguments, cache=cache)["printed"]
    return json.loads(printed.splitlines()[-1])


@dataclass
class Bench:
    data: Path
    out: Path
    seeds: int
    device: str = "cpu"

    def find(self, name, *elsewhere):
        """A file or folder of the data. A folder may also be packed, as NAME.tar.xz."""
        for path in (self.data / name, *map(Path, elsewhere)):
            if path.exists():
                return path
        archive, unpacked = self.data / f"{name}.tar.xz", self.out / "data" / name
        if not archive.exists():
            raise FileNotFoundError(f"there is no {self.data / name}")
        shutil.rmtree(unpacked, ignore_errors=True)
        with tarfile.open(archive) as packed:
            packed.extractall(unpacked, filter="data")
        return next(unpacked.iterdir())

    def run(self, name, recipe, data, *settings):
        """metrics.json and the cost of one run, from an empty cache."""
        folder = self.out / recipe / name
        record = folder.with_name(f"{name}.json")
        if not record.exists():
            print(f"Running {recipe}: {name}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            with tempfile.TemporaryDirectory() as cache:
                command = [*TRAINBOOK, "run", recipe, "--data", data, "--out", folder, f"device={self.device}"]
                record.write_text(json.dumps(timed(*command, *settings, cache=cache)))
        return json.loads(record.read_text()) | json.loads((folder / "metrics.json").read_text()) | {"folder": folder}

    def over_seeds(self, name, recipe, data, *settings, once=()):
        seeds = range(1 if name in once else self.seeds)
        return [self.run(f"{name}_{seed}", recipe, data, *settings, f"seed={seed}") for seed in seeds]
