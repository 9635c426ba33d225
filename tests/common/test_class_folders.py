import numpy as np
import pytest

from trainbook.common.data.labels import Labels
from trainbook.common.errors import UserError

from .pictures import examples_in, labels_of


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def classes_of(root, test_root=None):
    """The classes, and that of each test file."""
    examples = examples_in(root, test_root)
    classes, numbers = examples.targets.numbered()
    return classes, {examples.names[row]: classes[numbers[row]] for row in np.flatnonzero(examples.given == 2)}


def write_table(path, header, rows):
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def test_litter_is_ignored_at_any_depth_and_extensions_match_in_any_case(tmp_path, capsys):
    litter = [
        "__MACOSX/a/1.png",
        ".git/1.png",
        "a/._1.png",
        "a/deep/Thumbs.db",
        "a/.ipynb_checkpoints/1.png",
        ".DS_Store",
    ]
    touch(tmp_path / "unpacked/set", ["a/1.png", "a/deep/2.PNG", "b/1.Png", "b/notes.txt", *litter])
    files = examples_in(tmp_path / "unpacked")
    assert list(files.names) == ["set/a/1.png", "set/a/deep/2.PNG", "set/b/1.Png"] and labels_of(files) == [
        "a",
        "a",
        "b",
    ]
    assert capsys.readouterr().out.endswith(": b/notes.txt.\n")


def test_classes_are_numbered_once_and_a_test_side_may_lack_one(tmp_path):
    touch(tmp_path, ["Train/ant/1.png", "Train/bee/1.png", "Train/cat/1.png", "val/bee/2.png", "test/Cat/3.png"])
    classes, tested = classes_of(tmp_path)
    assert classes == ["ant", "bee", "cat"] and tested == {"test/Cat/3.png": "cat"}
    assert examples_in(tmp_path).given.tolist() == [0, 0, 0, 1, 2]
    assert classes_of(tmp_path / "Train", tmp_path / "test")[1] == {"Cat/3.png": "cat"}
    assert classes_of(touch(tmp_path, ["test/dog/4.png"]))[1]["test/dog/4.png"] == "dog"


def test_folders_that_training_keeps_apart_stay_apart():
    labels = ["a", "A", "null", "10", "A"]
    classes, numbers = Labels.of_folders(labels, np.arange(5) < 4).numbered()
    assert [classes[number] for number in numbers] == labels


def test_each_side_may_have_its_own_wrapper(tmp_path):
    touch(tmp_path, [f"seg_{side}/seg_{side}/{name}/1.png" for side in ("train", "test") for name in "ab"])
    for roots in ([tmp_path], [tmp_path / "seg_train", tmp_path / "seg_test"]):
        assert list(classes_of(*roots)[1].values()) == ["a", "b"]


def test_a_test_set_among_the_classes(tmp_path):
    with pytest.raises(UserError, match="would itself be taken for a class"):
        classes_of(touch(tmp_path, ["a/1.png", "b/1.png", "test/a/2.png"]))


def test_a_folder_without_classes(tmp_path):
    with pytest.raises(UserError, match="a folder for each class.*It holds: 1.png"):
        examples_in(touch(tmp_path, ["1.png"]))


def test_a_class_with_no_file_of_a_known_type_stops_the_run(tmp_path):
    with pytest.raises(UserError, match=r"c holds only 2 x \.dng"):
        examples_in(touch(tmp_path, ["a/1.png", "b/1.png", "c/1.dng", "c/2.DNG"]))


def test_a_folder_of_annotations_is_named_and_is_no_class(tmp_path, capsys):
    touch(tmp_path, ["a/1.png", "b/1.png", "annotations/1.xml", "annotations/all.json", "docs/LICENSE"])
    assert labels_of(examples_in(tmp_path)) == ["a", "b"]
    assert capsys.readouterr().out.endswith(": annotations, docs.\n")


def test_sidecars_do_not_hide_unread_pictures(tmp_path, capsys):
    touch(tmp_path, ["a/1.png", "b/1.png", "b/2.dng", *(f"a/{index}.json" for index in range(9))])
    examples_in(tmp_path)
    assert "9 x .json, 1 x .dng" in capsys.readouterr().out


def test_a_test_folder_without_classes_is_left_for_predict(tmp_path, capsys):
    touch(tmp_path, ["train/a/1.png", "train/b/2.png", "test/3.png"])
    assert list(examples_in(tmp_path).names) == ["train/a/1.png", "train/b/2.png"]
    assert "left for predict" in capsys.readouterr().out
    with pytest.raises(UserError, match="a folder for each class"):
        examples_in(tmp_path / "train", tmp_path / "test")


@pytest.mark.parametrize(
    ("image", "mask"), [("{}.jpg", "{}_mask.png"), ("images/{}.png", "masks/{}.png"), ("{}.png", "{}-seg.png")]
)
def test_masks_are_not_taken_for_photographs(tmp_path, capsys, image, mask):
    photographs = [f"{name}/{image.format(number)}" for name in ("mask", "no_mask") for number in range(3)]
    touch(tmp_path, photographs + [f"{name}/{mask.format(n)}" for name in ("mask", "no_mask") for n in range(3)])
    assert list(examples_in(tmp_path).names) == photographs
    assert "Taken for masks" in "".join(capsys.readouterr())


def test_a_name_that_only_sounds_like_a_mask_is_read(tmp_path):
    names = ["a/1_mask.jpg", "a/2_mask.jpg", "b/1.jpg", "b/2.jpg"]
    assert list(examples_in(touch(tmp_path, names)).names) == names


def test_each_name_with_two_extensions_stops_the_run(tmp_path):
    touch(tmp_path, [f"{name}/{number}.{kind}" for name in "ab" for number in range(3) for kind in ("jpg", "png")])
    with pytest.raises(UserError, match="two extensions"):
        examples_in(tmp_path)


def test_folders_are_no_classes_if_a_table_beside_them_has_other_labels(tmp_path):
    names = [f"part_{row // 6}/{row:02}.png" for row in range(12)]
    rows = [f"{name},{'abc'[row % 3]}" for row, name in enumerate(names)]
    table = write_table(touch(tmp_path, names) / "metadata.csv", "file_name,label", rows)
    with pytest.raises(UserError, match="metadata.csv names these images"):
        examples_in(tmp_path)
    assert labels_of(examples_in(table)) == labels_of(examples_in(tmp_path, label="label")) == list("abc" * 4)
    write_table(table, "file_name,label", [f"{name},{name[5]}" for name in names])
    assert set(labels_of(examples_in(tmp_path))) == {"part_0", "part_1"}


def test_a_table_in_a_flat_folder_with_a_column_for_each_class(tmp_path):
    touch(tmp_path, [f"{row}.jpg" for row in range(6)])
    rows = [f"{row}.jpg, " + ", ".join(str(int(row % 3 == place)) for place in range(3)) for row in range(6)]
    table = write_table(tmp_path / "_classes.csv", "filename, oak, elm, fir", rows)
    for found in (examples_in(tmp_path), examples_in(table), examples_in(table, label="oak,elm,fir")):
        assert labels_of(found) == ["oak", "elm", "fir"] * 2


def test_ids_find_their_files_in_the_folder_that_the_table_is_named_after(tmp_path):
    touch(tmp_path, [f"{folder}/{row:03}.jpg" for folder in ("train", "test") for row in range(12)])
    write_table(tmp_path / "train.csv", "id,label", [f"{row},{row % 2}" for row in range(12)])
    write_table(tmp_path / "test.csv", "id", [f"{row:03}" for row in range(12)])
    assert list(examples_in(tmp_path).items()) == [(tmp_path / f"train/{row:03}.jpg",) for row in range(12)]


def test_a_missing_path_is_not_looked_for_in_another_folder(tmp_path):
    touch(tmp_path, ["1.jpg", "2.jpg", "other/3.jpg"])
    table = write_table(tmp_path / "list.csv", "path,label", ["1.jpg,a", "2.jpg,b", "3.jpg,a"])
    assert list(examples_in(table).items())[2] == (tmp_path / "3.jpg",)


def test_prices_are_not_taken_for_classes(tmp_path):
    touch(tmp_path, [f"{row}.jpg" for row in range(60)])
    table = write_table(
        tmp_path / "homes.csv", "path,price", [f"{row}.jpg,{200_000 + row // 2 * 7000}" for row in range(60)]
    )
    with pytest.raises(UserError, match="holds numbers"):
        examples_in(table, label="price")
    assert len(set(labels_of(examples_in(table, label="price", exact_labels=True)))) == 30
