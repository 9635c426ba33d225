import numpy as np
import pytest

from trainbook.common.data.class_folders import class_files, folder_labels
from trainbook.common.data.settings import DataSettings
from trainbook.common.data.splits import split_by_class
from trainbook.common.errors import UserError


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def split_of(labels, given):
    classes, numbers = folder_labels(labels, given).numbered()
    return split_by_class(np.arange(len(labels)), numbers, classes, given, {}, DataSettings(), 0)


def classes_of(root, test_root=None):
    files = class_files(root, test_root, (".png",))
    split = split_of(files.labels, files.given)
    return split, {files.names[row]: split.classes[split.labels[row]] for row in split.test}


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
    files = class_files(tmp_path / "unpacked", None, (".png",))
    assert files.names == ["set/a/1.png", "set/a/deep/2.PNG", "set/b/1.Png"] and files.labels == ["a", "a", "b"]
    assert capsys.readouterr().out.endswith(": b/notes.txt.\n")


def test_classes_are_numbered_once_and_a_test_side_may_lack_one(tmp_path):
    touch(tmp_path, ["Train/ant/1.png", "Train/bee/1.png", "Train/cat/1.png", "val/bee/2.png", "test/Cat/3.png"])
    split, tested = classes_of(tmp_path)
    assert split.classes == ["ant", "bee", "cat"] and tested == {"test/Cat/3.png": "cat"}
    assert list(split.counts().values()) == [3, 1, 1, 0]
    assert classes_of(tmp_path / "Train", tmp_path / "test")[1] == {"Cat/3.png": "cat"}
    with pytest.raises(UserError, match="no training row has: dog"):
        classes_of(touch(tmp_path, ["test/dog/4.png"]))


def test_folders_that_training_keeps_apart_stay_apart():
    labels, given = ["a", "A", "null", "10", "A"], np.array([0, 0, 0, 0, 2])
    split = split_of(labels, given)
    assert [split.classes[label] for label in split.labels] == labels


def test_each_side_may_have_its_own_wrapper(tmp_path):
    touch(tmp_path, [f"seg_{side}/seg_{side}/{name}/1.png" for side in ("train", "test") for name in "ab"])
    for roots in ([tmp_path], [tmp_path / "seg_train", tmp_path / "seg_test"]):
        assert list(classes_of(*roots)[1].values()) == ["a", "b"]


def test_a_test_set_among_the_classes(tmp_path):
    with pytest.raises(UserError, match="would itself be taken for a class"):
        classes_of(touch(tmp_path, ["a/1.png", "b/1.png", "test/a/2.png"]))


def test_a_folder_without_classes(tmp_path):
    with pytest.raises(UserError, match="a folder for each class.*It holds: 1.png"):
        class_files(touch(tmp_path, ["1.png"]), None, (".png",))


def test_a_class_with_no_file_of_a_known_type_stops_the_run(tmp_path):
    with pytest.raises(UserError, match=r"c holds only 2 x \.dng"):
        class_files(touch(tmp_path, ["a/1.png", "b/1.png", "c/1.dng", "c/2.DNG"]), None, (".png",))


def test_a_folder_of_annotations_is_named_and_is_no_class(tmp_path, capsys):
    touch(tmp_path, ["a/1.png", "b/1.png", "annotations/1.xml", "annotations/all.json", "docs/LICENSE"])
    assert class_files(tmp_path, None, (".png",)).labels == ["a", "b"]
    assert capsys.readouterr().out.endswith(": annotations, docs.\n")


def test_sidecars_do_not_hide_unread_pictures(tmp_path, capsys):
    touch(tmp_path, ["a/1.png", "b/1.png", "b/2.dng", *(f"a/{index}.json" for index in range(9))])
    class_files(tmp_path, None, (".png",))
    assert "9 x .json, 1 x .dng" in capsys.readouterr().out
