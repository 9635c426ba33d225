"""The search for near-copies, on generated texts, pictures and tables whose true groups are known."""

import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from trainbook.common.data.copies import find_copies, join
from trainbook.common.data.image.copies import ImageSearch
from trainbook.common.data.image.images import thumbnail
from trainbook.common.data.table.copies import TableSearch
from trainbook.common.data.text.copies import TextSearch


def count_copies(groups: np.ndarray) -> int:
    """How many rows share their group with another."""
    sizes = np.bincount(groups)
    return int(sizes[sizes > 1].sum())


def same_groups(found, expected):
    return len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


def words(rng, count, letters="abcdefghijklmnopqrstuvwxyz", space=" "):
    return space.join("".join(rng.choice(list(letters), 5)) for _ in range(count))


def text_search(texts):
    return TextSearch(texts, np.array([len(text) for text in texts], np.int64))


def table_search(cells):
    """A search of whole numbers, of which 0 is a missing cell."""
    return TableSearch(cells.astype(np.uint32), [f"x{column}" for column in range(cells.shape[1])])


def groups_of(texts):
    return text_search(texts).copies()


def recognised(search, learnt, new):
    return search(new).recognised(search(learnt).memory(np.arange(len(learnt))))


@pytest.mark.parametrize("length", [8, 30, 400])
@pytest.mark.parametrize(
    "change",
    [
        lambda text, rng: f"{text} #{rng.integers(10**9)}",
        lambda text, rng: text.upper().replace(" ", ", "),
        lambda text, rng: (
            text + " -- This message and its attachments are confidential, and for the addressee alone" * 3
        ),
        lambda text, rng: f"{text} {words(rng, 1)}",
    ],
    ids=["number", "spelling", "signature", "word"],
)
def test_a_changed_text_is_a_near_copy(length, change):
    rng = np.random.default_rng(0)
    texts = [words(rng, length) for _ in range(200)]
    groups = groups_of(texts + [change(text, rng) for text in texts])
    assert len(set(groups[:200])) == 200 and np.mean(groups[:200] == groups[200:]) > 0.9
    known = recognised(text_search, texts[:100], [change(text, rng) for text in texts])
    assert known[:100].all() and not known[100:].any()


def test_only_a_table_has_more_to_its_rows_than_their_inputs():
    assert text_search(["a", "b"]).whole_rows() is None
    cells = np.array([[1, 2], [1, 3], [1, 2]], np.uint32)
    whole = TableSearch(cells, ["a", "b"]).whole_rows()
    assert same_groups(whole.hashes, [0, 1, 0])
    np.testing.assert_equal(TableSearch(cells[:, ::-1], ["b", "a"]).whole_rows(), whole)


def test_near_copies_without_spaces():
    rng, letters = np.random.default_rng(0), "".join(map(chr, range(0x4E00, 0x5000)))
    texts = [words(rng, 6, letters, "") for _ in range(100)]
    assert same_groups(groups_of(texts + [text[:-1] + "。" for text in texts]), [*range(100)] * 2)


def test_a_shared_notice_and_short_texts_link_nothing():
    rng = np.random.default_rng(0)
    notice = words(rng, 200)
    texts = [f"{notice} {words(rng, 6)}" for _ in range(100)] + [words(rng, 6) for _ in range(300)]
    texts += ["", "yes", "no", *map(str, range(50))]
    assert len(set(groups_of(texts))) == len(texts)


def test_a_shared_notice_makes_no_text_known():
    rng = np.random.default_rng(0)
    notice = words(rng, 200)
    texts = [notice, *(f"{notice} {words(rng, 10)}" for _ in range(100))]
    assert recognised(text_search, texts[:-3], [f"{texts[1]} (2)", *texts[-3:]]).tolist() == [True, False, False, False]


@pytest.mark.parametrize("times", [5, 40])
@pytest.mark.parametrize("form", ["Dear {0} {1}, {letter}", "Dear {0} {1}, {letter} Yours, {2} {3}"])
def test_form_letters_are_near_copies_however_often_they_were_sent(times, form):
    rng = np.random.default_rng(0)
    letters = [words(rng, 80) for _ in range(10)]
    texts = [form.format(*words(rng, 4).split(), letter=letter) for letter in letters * times]
    assert same_groups(groups_of(texts), [*range(10)] * times)
    learnt = [text for row, text in enumerate(texts[10:]) if row % 10 < 6]
    assert recognised(text_search, learnt, texts[:10]).tolist() == [True] * 6 + [False] * 4


def test_short_texts_that_differ_by_a_digit_are_copies_and_texts_without_letters_are_not():
    learnt, new = ["room 12", "", "12"], ["Room 13", "roof 12", "", "13"]
    assert recognised(text_search, learnt, new).tolist() == [True, False, False, False]
    assert same_groups(groups_of(learnt + new), [0, 1, 2, 0, 3, 4, 5])


def pictures(count):
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((80, 60)) for _ in range(count)]


def thumbnails_of(images):
    return np.array([thumbnail(np.array(image).transpose(2, 0, 1)) for image in images])


def shirts(count):
    """Different pictures of one kind, any two of which correlate by about 0.95."""
    y, x = np.indices((16, 16))
    shirt = 200.0 * ((np.abs(x - 7.5) < 4) & (y > 2))
    return np.float32(shirt + np.random.default_rng(0).normal(0, 8, (count, 16, 16)))


def recompressed(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=25)
    return Image.open(file)


def test_flipped_turned_resized_recompressed_and_brightened_pictures_are_near_copies():
    changes = [
        lambda image: image,
        ImageOps.mirror,
        ImageOps.flip,
        recompressed,
        lambda image: image.rotate(90, expand=True),
        lambda image: image.resize((25, 33), Image.Resampling.NEAREST),
        lambda image: ImageEnhance.Brightness(image).enhance(1.25),
        lambda image: image.convert("L").convert("RGB"),
    ]
    thumbnails = thumbnails_of(change(image) for image in pictures(60) for change in changes)
    origins = np.repeat(range(60), len(changes))
    assert same_groups(ImageSearch(thumbnails).copies(), origins)
    known = recognised(ImageSearch, thumbnails_of(pictures(30)), thumbnails)
    assert known[origins < 30].mean() > 0.97 and not known[origins >= 30].any()


@pytest.mark.parametrize("are_equal", [True, False], ids=["placeholders", "crowd"])
def test_a_large_group_changes_nothing_for_other_pictures(are_equal):
    rng = np.random.default_rng(1)
    originals = rng.normal(size=(100, 16, 16))
    noisy = np.float32(originals + rng.normal(0, 0.25, originals.shape))  # correlated by 0.97, too little for a crowd
    large = shirts(1).repeat(60, axis=0) if are_equal else shirts(60)
    learnt = np.concatenate([np.float32(originals), large])
    groups = ImageSearch(np.concatenate([learnt, noisy])).copies()
    assert same_groups(groups, [*range(100), *([100] * 60 if are_equal else range(100, 160)), *range(100)])
    assert recognised(ImageSearch, learnt, noisy).mean() > 0.95


def test_a_later_run_on_the_same_pictures_makes_its_memory_without_searching(monkeypatch):
    thumbnails, rows = shirts(200), np.arange(100)
    first = ImageSearch(thumbnails).memory(rows)
    monkeypatch.setattr(ImageSearch, "_search", lambda *_: pytest.fail("searched again"))
    assert np.array_equal(ImageSearch(thumbnails).memory(rows)["hashes"], first["hashes"])


def test_only_close_copies_are_known_in_a_crowd():
    thumbnails = shirts(200)
    known = recognised(ImageSearch, thumbnails[:100], thumbnails[:, ::-1].round())
    assert known[:100].all() and known[100:].mean() < 0.1


def test_pictures_of_one_kind_and_blank_ones_are_not_near_copies():
    rng, (y, x) = np.random.default_rng(0), np.indices((16, 16))
    shirts = 200.0 * ((np.abs(x - 7.5) < 4) & (y > 2)) + rng.normal(0, 12, (300, 16, 16))
    thumbnails = np.concatenate([shirts, np.zeros((3, 16, 16)), np.full((3, 16, 16), 200)]).astype(np.float32)
    assert len(set(ImageSearch(thumbnails).copies())) == 306


@pytest.mark.parametrize("columns", [3, 4, 8, 30])
def test_a_row_is_known_with_any_one_cell_changed(columns):
    rng = np.random.default_rng(0)
    cells = rng.integers(1, 10_000, (600, columns))
    changed = cells.copy()
    changed[np.arange(600), np.arange(600) % columns] += 1
    known = recognised(table_search, cells[:300], changed)
    assert known[:300].all() and not known[300:].any()


def test_a_row_is_known_by_its_columns_names_and_not_their_order():
    cells = np.random.default_rng(0).integers(1, 10_000, (100, 5), np.uint32)
    memory = TableSearch(cells, list("abcde")).memory(np.arange(100))
    assert TableSearch(cells[:, ::-1], list("edcba")).recognised(memory).all()
    assert TableSearch(cells[:, :4], list("abcd")).recognised(memory).all()  # as when the target is left out
    assert not TableSearch(cells, list("edcba")).recognised(memory).any()


def test_columns_that_describe_a_store_count_once():
    rng = np.random.default_rng(0)
    stores = rng.integers(1, 10_000, (40, 14))
    days = 1 + np.arange(2000) // 4
    sales = np.column_stack([days, stores[rng.integers(40, size=2000)], rng.normal(5000, 300, 2000)])
    assert count_copies(table_search(sales).copies()) == 0
    assert recognised(table_search, sales[:1600], sales[1600:]).mean() < 0.05
    assert same_groups(table_search(sales[[*range(2000), 7]]).copies()[[6, 7, 2000]], [0, 1, 1])


def test_nothing_is_remembered_of_a_single_cell_or_of_a_few_categories():
    rng = np.random.default_rng(0)
    for cells in (np.arange(1, 401)[:, None], rng.integers(1, 5, (400, 3))):
        search = table_search(cells)
        assert count_copies(search.copies()) == len(search.memory(np.arange(400))["hashes"]) == 0


@pytest.mark.parametrize("rows", [0, 1, 2])
@pytest.mark.parametrize(
    ("search", "data", "has_content"),
    [
        (text_search, ["The parcel never arrived, and nobody answers", "Please reset my password today"], True),
        (text_search, ["", ""], False),
        (ImageSearch, np.random.default_rng(0).random((2, 16, 16), np.float32), True),
        (ImageSearch, np.full((2, 16, 16), 7, np.float32), False),
        (table_search, np.array([[1, 2], [3, 4]]), False),
        (table_search, np.zeros((2, 3)), False),
        (table_search, np.zeros((2, 0)), False),
    ],
    ids=["texts", "empty texts", "pictures", "flat pictures", "tiny table", "missing cells", "no columns"],
)
def test_the_smallest_inputs(search, data, has_content, rows):
    assert search(data[:rows]).copies().tolist() == list(range(rows))
    expected = [has_content and row < rows for row in range(2)]
    assert search(data).recognised(search(data).memory(np.arange(rows))).tolist() == expected
    assert recognised(search, data[:rows], data).tolist() == expected
    assert recognised(search, data, data[:rows]).tolist() == [has_content] * rows


def test_the_comparisons_grow_with_the_rows_and_not_with_their_pairs():
    signatures, compared = np.random.default_rng(0).integers(3, size=(20_000, 64), dtype=np.uint16), []

    def never(first, second):
        compared.append(len(first))
        return np.zeros(len(first), bool)

    assert len(set(find_copies(signatures, never))) == 20_000 and 0 < sum(compared) <= 16 * 20_000


def test_groupings_join_through_one_another():
    assert join(np.array([9, 9, 5, 7, 8]), np.array([0, 1, 1, 2, 3])).tolist() == [0, 0, 0, 1, 2]
