"""The search for near-copies, on generated texts and pictures whose true groups are known."""

import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from trainbook.common.data.copies import find_copies, join
from trainbook.common.data.image.copies import image_copies
from trainbook.common.data.image.images import thumbnail
from trainbook.common.data.text.copies import text_copies


def same_groups(found, expected):
    return len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


def words(rng, count, letters="abcdefghijklmnopqrstuvwxyz", space=" "):
    return space.join("".join(rng.choice(list(letters), 5)) for _ in range(count))


def groups_of(texts):
    return text_copies(texts, np.array([len(text) for text in texts]))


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


def recompressed(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=25)
    return Image.open(file)


def test_flipped_turned_resized_recompressed_and_brightened_pictures_are_near_copies():
    rng = np.random.default_rng(0)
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
    originals = [Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((80, 60)) for _ in range(60)]
    thumbnails = [thumbnail(np.array(change(image)).transpose(2, 0, 1)) for image in originals for change in changes]
    assert same_groups(image_copies(np.array(thumbnails)), np.repeat(range(60), len(changes)))


def test_pictures_of_one_kind_and_blank_ones_are_not_near_copies():
    rng, (y, x) = np.random.default_rng(0), np.indices((16, 16))
    shirts = 200.0 * ((np.abs(x - 7.5) < 4) & (y > 2)) + rng.normal(0, 12, (300, 16, 16))
    thumbnails = np.concatenate([shirts, np.zeros((3, 16, 16)), np.full((3, 16, 16), 200)]).astype(np.float32)
    assert len(set(image_copies(thumbnails))) == 306


def test_the_comparisons_grow_with_the_rows_and_not_with_their_pairs():
    signatures, compared = np.random.default_rng(0).integers(3, size=(20_000, 64), dtype=np.uint16), []

    def never(first, second):
        compared.append(len(first))
        return np.zeros(len(first), bool)

    assert len(set(find_copies(signatures, never))) == 20_000 and 0 < sum(compared) <= 16 * 20_000


def test_groupings_join_through_one_another():
    assert join(np.array([9, 9, 5, 7, 8]), np.array([0, 1, 1, 2, 3])).tolist() == [0, 0, 0, 1, 2]
