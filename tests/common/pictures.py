"""Reading pictures without a recipe."""

from types import SimpleNamespace

from trainbook.common.data.examples import list_examples
from trainbook.common.data.image.pictures import PictureSpec
from trainbook.common.data.listing import Query
from trainbook.common.data.reading import read_training_rows
from trainbook.common.data.settings import PictureSettings, Task


def examples_in(data, test_data=None, task=Task.classification, **settings):
    config = SimpleNamespace(data=PictureSettings(**settings))
    query = Query(config.data, task, is_training_set=bool(task))
    return list_examples(data, test_data, PictureSpec.inputs(config, None), query)


def rows_in(data, test_data=None, spec=PictureSpec, **settings):
    config = SimpleNamespace(data=PictureSettings(**settings))
    return read_training_rows(spec, config, Task.classification, data, test_data)


def labels_of(examples):
    return [examples.targets[row] for row in range(len(examples))]
