"""`make bench`: runs each recipe on real data beside its yardstick, and rewrites its part of docs/results.md."""

import argparse
import sys
import time
from pathlib import Path

from trainbook.common.paths import ROOT
from trainbook.common.training.backends import use_the_whole_machine, why_unusable

from . import convert, crepe, export, gpu, image_finetune, images, linreg, text_finetune
from .page import machine, replace_section
from .runs import Bench

SECTIONS = {
    "crepe": crepe.section,
    "image_pair": images.pair_section,
    "gluon_module": images.gluon_section,
    "astro_npy": images.astro_section,
    "image_finetune": image_finetune.section,
    "text_finetune": text_finetune.section,
    "linreg": linreg.section,
    "export": export.section,
    "convert": convert.section,
}


def main():
    use_the_whole_machine()
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="laid out as docs/results.md says")
    parser.add_argument("--recipe", choices=SECTIONS)
    parser.add_argument("--seeds", type=int, choices=range(1, 11), default=3, metavar="1..10")
    parser.add_argument("--out", type=Path, help="for the run folders; those that it already holds are used again")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda writes the GPU's table alone")
    arguments = parser.parse_args()
    sections = {arguments.recipe: SECTIONS[arguments.recipe]} if arguments.recipe else SECTIONS
    if arguments.device == "cuda":
        if arguments.recipe:
            parser.error("The GPU's table has every recipe, so leave out RECIPE.")
        if reason := why_unusable("torch", "cuda"):
            parser.error(reason)
        sections = {"gpu": gpu.section}
    out = arguments.out or Path("runs/bench", time.strftime("%Y-%m-%d_%H-%M-%S"))
    bench = Bench(arguments.data.absolute(), out.absolute(), arguments.seeds, arguments.device)
    missing = []
    for recipe, section in sections.items():
        try:
            text = section(bench)
        except FileNotFoundError as error:
            missing.append(f"{recipe} was not measured, and its figures were left as they are: {error}")
        else:
            replace_section(ROOT / "docs/results.md", recipe, f"{text}\n\n{machine(bench.device)}")
            print(f"\n{text}\n", flush=True)
    sys.exit("\n".join(missing) or None)


if __name__ == "__main__":
    main()
