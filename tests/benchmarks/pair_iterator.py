"""Pairs a second from PairIter at 256x256: in the first epoch, with checking and decoding, and later."""

import json
import sys
import time
from pathlib import Path

from trainbook.common.config.compose import compose_settings
from trainbook.common.data.examples import list_examples
from trainbook.common.data.listing import Query
from trainbook.common.training.backends import use_the_whole_machine
from trainbook.recipes.image_pair import RECIPE
from trainbook.recipes.image_pair.data import PairSpec
from trainbook.recipes.image_pair.iterator import PairIter


def main(pair_list):
    use_the_whole_machine()
    config = compose_settings(RECIPE, ["data.size=256"])
    ends = [time.perf_counter()]
    query = Query(config.data, RECIPE.task, is_training_set=True)
    examples = list_examples(Path(pair_list), None, PairSpec.inputs(config, None), query)
    store = PairSpec.store(examples, config, None)
    pairs = store.items
    iterator = PairIter(store.arrays.pixels, pairs, examples.targets, 32, shuffle=True)
    for _ in range(4):
        iterator.reset()
        for batch in iterator:
            batch.data[0].wait_to_read()
        ends.append(time.perf_counter())
    print(json.dumps([len(pairs) / (ends[1] - ends[0]), 3 * len(pairs) / (ends[4] - ends[1])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
