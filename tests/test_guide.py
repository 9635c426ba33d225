"""Follows docs/your-own-recipe.md: each command, and each edit in the file that the text last named."""

import re
import shlex

import numpy as np

from trainbook.common.paths import ROOT

from .astro_npy.conftest import source
from .helpers import copy_of_the_project, make_in, read_csv


def test_the_guide(tmp_path):
    project = copy_of_the_project(tmp_path / "project")
    for index in range(60):
        name, width = [("extended", 5), ("point", 1.5)][index % 2]
        (project / "sky" / name).mkdir(parents=True, exist_ok=True)
        np.savez(project / "sky" / name / f"{index}.npz", mask=np.zeros((24, 24)), flux=source(width, index))

    guide = (ROOT / "docs/your-own-recipe.md").read_text(encoding="utf-8")
    for named, kind, block in re.findall(r"`(recipes/\w+/\w+\.py)`|```(sh|diff)\n(.*?)```", guide, re.DOTALL):
        lines = block.splitlines(keepends=True)
        if named:
            file = project / named
        elif kind == "sh":
            for line in lines:
                make_in(project, *shlex.split(line)[1:])
        else:
            old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
            assert file.read_text().count(old) == 1, old
            file.write_text(file.read_text().replace(old, new))

    rows = read_csv(project / "sky.csv")
    assert len(rows) == 60 and np.mean([row["input"].startswith(row["prediction"]) for row in rows]) > 0.9
    assert "shufflenet" in (project / "runs/first/model.json").read_text()
    assert "shufflenet" not in (project / "recipes/astro_npy/train_torch.py").read_text()
