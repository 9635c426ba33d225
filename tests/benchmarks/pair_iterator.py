"""Pairs a second from PairIter at 256x256: in the first epoch, with checking and decoding, and later."""

import json
import sys
import time
from pathlib import Path

from trainbook.common.config.compose import compose_settings
from trainbook.common.training.backends import use_the_whole_machine
from trainbook.recipes.image_pair import RECIPE
from trainbook.recipes.image_pair.iterator import PairIter
from trainbook.recipes.image_pair.pair_list import read_labelled
from trainbook.recipes.image_pair.reading import decode


def main(pair_list):
    use_the_whole_machine()
    config, ends = compose_settings(RECIPE, []), [time.perf_counter()]
    listed = read_labelled(Path(pair_list), config.data, None)[0]
    store, pairs, _ = decode([listed], (256, 256), None, None)
    iterator = PairIter(store.pixels, pairs, listed.targets, 32, shuffle=True)
    for _ in range(4):
        iterator.reset()
        for batch in iterator:
            batch.data[0].wait_to_read()
        ends.append(time.perf_counter())
    print(json.dumps([len(pairs) / (ends[1] - ends[0]), 3 * len(pairs) / (ends[4] - ends[1])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
