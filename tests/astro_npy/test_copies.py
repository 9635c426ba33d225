import cv2
import numpy as np
import pytest

from .conftest import load, save, source


def test_keys_and_groups_follow_from_the_files_alone(folders):
    first = np.load(folders / "extended/00.npy")
    for name, array in {"02": first.astype("<f8"), "04": np.rot90(first)[::-1], "06": np.ones((24, 24))}.items():
        save(folders / f"extended/{name}.npy", array)
    rows = load(folders, "data.on_bad=skip").rows
    assert (
        rows.store.keys[0] == rows.store.keys[1] == rows.store.keys[2]
        and len(set(rows.store.keys)) == len(set(rows.relations.copies[:, 0])) == 58
    )
    for settings in (["data.size=12", "data.resample=true"], ["data.noise=3", "data.rotate=false", "data.flip=true"]):
        other = load(folders, "data.on_bad=skip", *settings).rows
        assert np.array_equal(rows.store.keys, other.store.keys) and np.array_equal(
            rows.relations.copies[:, 0], other.relations.copies[:, 0]
        )


@pytest.mark.parametrize("side", [32, 128])
def test_copies_stay_together_and_sources_that_look_alike_do_not(tmp_path, side):
    for index in range(30):
        cutout = source(side / [6, 16][index % 2], index, side, peak=300)
        forms = {
            "plain": cutout,
            "turned_in_other_units": np.rot90(cutout) * 3.7e-5 + 2,
            "mirrored_and_rounded": (cutout[::-1] * 10).round().astype(np.int16),
            "smaller": cv2.resize(cutout, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA),
            "larger_and_turned": np.rot90(cv2.resize(cutout, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)),
        }
        for name, array in forms.items():
            save(tmp_path / f"sky/{index % 2}/{index}-{name}.npy", array)
    data = load(tmp_path / "sky", "data.rotate=false")
    origins = np.array([name.partition("-")[0] for name in data.rows.names])
    assert (
        len(set(zip(origins, data.rows.relations.copies[:, 0], strict=True)))
        == len(set(data.rows.relations.copies[:, 0]))
        == 30
    )
    assert len(data.split.test) and not set(origins[data.split.train]) & set(origins[data.split.test])
