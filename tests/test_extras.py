"""What a missing extra says. tests/test_installed.py has the same from a real install."""

import json
import os
import shlex
import sys
from importlib.metadata import PathDistribution

import pytest
from PIL import Image

from trainbook.common import extras
from trainbook.common.errors import UserError, needing
from trainbook.common.paths import ROOT

METADATA = """Name: trainbook
Requires-Dist: numpy>=1
Requires-Dist: astropy>=6; extra == 'fits'
Requires-Dist: h5py>=3; extra == 'fits'
Requires-Dist: onnx>=1; extra == 'onnx'
"""


def arguments(command):
    words = [word.strip('"') for word in shlex.split(command, posix=os.name != "nt")]
    assert sys.executable in words
    return [word for word in words[words.index("install") + 1 :] if word not in ("--python", sys.executable)]


def test_a_clone_names_its_own_folder():
    with pytest.raises(UserError, match="needs no_such_library, which comes with") as error, needing("fits"):
        import no_such_library  # noqa: F401
    assert arguments(str(error.value).partition("Run: ")[2]) == ["-e", f"{ROOT}[fits]"]


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        (
            {"url": "ssh://git@host/t.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "in"},
            ["trainbook[fits] @ git+ssh://git@host/t.git@abc#subdirectory=in"],
        ),
        (
            {"url": ROOT.as_uri(), "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            [f"trainbook[fits] @ git+file://localhost{ROOT.as_uri().removeprefix('file://')}@abc"],
        ),
        ({"url": "https://host/t.whl", "archive_info": {}}, ["trainbook[fits] @ https://host/t.whl"]),
        ({"url": ROOT.as_uri(), "dir_info": {}}, [f"trainbook[fits] @ {ROOT.as_uri()}"]),
        ({"url": (ROOT / "deleted.whl").as_uri(), "archive_info": {}}, ["astropy>=6", "h5py>=3"]),
        (None, ["astropy>=6", "h5py>=3"]),
    ],
)
def test_an_installed_copy_names_where_it_came_from(tmp_path, monkeypatch, origin, expected):
    (tmp_path / "METADATA").write_text(METADATA)
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(extras, "IS_INSTALLED", True)
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: PathDistribution(tmp_path))
    assert arguments(extras.install_command("fits")) == expected


def test_convert_writes_nothing_that_it_cannot_finish(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "trainbook.common.convert.onnx_graph", raising=False)
    saved = ROOT / "tests/convert/saved/classifier"
    convert = ["convert", saved / "model-symbol.json", saved / "model-0000.params", "--out", "out"]
    assert extras.install_command("onnx") in cli(*convert, "--input", "data:1x3x16x16", status=2).err
    assert not (tmp_path / "out").exists()
    cli(*convert)
    assert (tmp_path / "out/model.py").exists()


def test_a_class_of_heic_files_asks_for_its_extra_and_is_not_skipped(cli, tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").register_heif_opener()
    for name, extension in {"cat": "png", "dog": "png", "fox": "heic"}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(8):
            Image.effect_noise((32, 32), 50).save(tmp_path / "photos" / name / f"{number}.{extension}")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    refusal = cli("check", "astro_npy", "--data", "photos", "data.on_bad=skip", status=2).err
    assert extras.install_command("heic") in refusal
