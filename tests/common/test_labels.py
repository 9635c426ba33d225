import numpy as np
import pytest

from trainbook.common.data.labels import NO_LABEL, Labels
from trainbook.common.errors import UserError


def numbered(spellings, exact=False):
    different = list(dict.fromkeys(spellings))
    classes, labels = Labels(different, np.array([different.index(each) for each in spellings]), exact).numbered()
    return classes, labels.tolist()


def test_integers_are_any_integers_in_numeric_order():
    assert numbered(["10", "-1", "2", "NA", ""]) == (["-1", "2", "10"], [2, 0, 1, NO_LABEL, NO_LABEL])


def test_na_among_names_is_a_name():
    assert numbered(["NA", "EU", "None", "NaN", "#N/A"])[0] == ["EU", "NA", "None"]
    assert numbered(["*", "**"])[0] == ["*", "**"]
    assert numbered(["1", "none"], exact=True)[0] == ["1", "none"]


def test_spellings_of_one_label_are_one_class():
    assert numbered(["spam", "Spam", "Spam", "ham"]) == (["Spam", "ham"], [0, 0, 0, 1])
    assert numbered(["5", "5.0", "5.00e+00", "5", "1.1", "1.10"])[0] == ["1.1", "1.10", "5"]
    assert numbered(["a", "A"], exact=True)[0] == ["A", "a"]


def test_too_many_classes():
    with pytest.raises(UserError, match="limit is 1,000 classes"):
        numbered([str(number) for number in range(1001)])
