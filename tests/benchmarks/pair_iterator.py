"""Pairs a second from PairIter at 256x256: in the first epoch, with checking, decoding and splitting, and later."""

import json
import sys
import time
from pathlib import Path

from trainbook.common.config.compose import compose_settings
from trainbook.common.runs.prepare import load_data
from trainbook.common.training.backends import use_the_whole_machine
from trainbook.recipes.image_pair import RECIPE
from trainbook.recipes.image_pair.iterator import PairIter


def main(pair_list):
    use_the_whole_machine()
    config, ends = compose_settings(RECIPE, ["data.size=256"]), [time.perf_counter()]
    data = load_data(RECIPE, config, Path(pair_list))
    iterator = PairIter(data.rows.store.pixels, data.rows.pairs, data.targets, 32, shuffle=True)
    for _ in range(4):
        iterator.reset()
        for batch in iterator:
            batch.data[0].wait_to_read()
        ends.append(time.perf_counter())
    print(json.dumps([len(data.rows.pairs) / (ends[1] - ends[0]), 3 * len(data.rows.pairs) / (ends[4] - ends[1])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
