"""Every form of the same generated cutouts must give the rows that class folders of .npy files give."""

import sys
import tracemalloc

import h5py
import imagecodecs
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from PIL import Image

import trainbook
from trainbook.common.data.array.files import read_array
from trainbook.common.data.array.stacks import Stack
from trainbook.common.errors import UserError

from ..helpers import chances, column, exported, read_csv, write_csv
from .conftest import RECIPE, TINY, module, save, source
from .conftest import load as load_with_defaults

COUNT = 12
CODES = np.arange(COUNT) % 2
IDS = [str(100_003 + 7 * row) for row in range(COUNT)]
# (rows, height, width, bands), with values over 255, so that 8 bits would not hold them.
CUBES = np.array(
    [np.dstack([source(2 + 3 * code, 3 * row + band) for band in range(3)]) for row, code in enumerate(CODES)]
)
CUBES = (100 * CUBES + 20_000).astype(np.uint16)


def load(path, *settings, test=None):
    return load_with_defaults(path, "data.rotate=true", *settings, test=test)


def expected(cubes=CUBES):
    return [module("cutouts").prepare(cube.transpose(2, 0, 1), (24, 24)).astype(np.float16) for cube in cubes]


def assert_are_the_cutouts(data):
    np.testing.assert_array_equal(data.rows.inputs.pixels, expected())
    assert data.task.spell(data.truth) == list(map(str, CODES))


def save_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip", chunks=(5, *np.shape(array)[1:]))
    return path


@pytest.fixture
def zoo(tmp_path):
    """16-bit pictures that are named by ID, in a folder beside where the catalogue will be."""
    (tmp_path / "images").mkdir()
    for name, cube in zip(IDS, CUBES, strict=True):
        (tmp_path / f"images/{name}.png").write_bytes(imagecodecs.png_encode(cube))
    return tmp_path


def catalogue(folder, **columns):
    pd.DataFrame({"GalaxyID": IDS} | columns).to_csv(folder / "catalogue.csv", index=False)
    return folder / "catalogue.csv"


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "00{}", "{}.png", "images/{}.png", "images\\{}.png", "images/{}"])
def test_a_catalogue_names_its_files_in_any_usual_way(zoo, spelling):
    rows = [(10.5 + row, spelling.format(IDS[row]), CODES[row]) for row in range(COUNT)]
    assert_are_the_cutouts(load(write_csv(zoo / "a.csv", [("ra", "GalaxyID", "class"), *rows])))


def test_a_fits_catalogue_with_long_ids_and_a_null(zoo):
    ids = 1237648720693755918 + np.arange(COUNT)  # which float64 would round to one value
    for old, new in zip(IDS, ids, strict=True):
        (zoo / f"images/{old}.png").rename(zoo / f"images/{new}.png")
    counts = np.ma.masked_equal(np.arange(COUNT) * 10, 30)
    Table({"objid": ids, "kind": CODES.astype(str), "n": counts, "mags": np.ones((COUNT, 5))}).write(zoo / "a.fits")
    assert_are_the_cutouts(load(zoo / "a.fits", "data.label=kind"))
    np.testing.assert_array_equal(load(zoo / "a.fits", "data.target=n").truth, counts.astype(float).filled(np.nan))


@pytest.mark.parametrize(("name", "kind"), [("c.ecsv", "ascii.ecsv"), ("c.vot", "votable"), ("c.txt", "ascii")])
def test_astronomers_text_tables(zoo, name, kind):
    Table({"name": IDS, "label": CODES}).write(zoo / name, format=kind)
    assert_are_the_cutouts(load(zoo / name))


def test_a_catalogue_in_the_second_fits_table(zoo):
    head = fits.BinTableHDU(Table({"Field Header Card": ["END"]}), name="LDAC_IMHEAD")
    objects = fits.BinTableHDU(Table({"name": IDS, "label": CODES}), name="LDAC_OBJECTS")
    fits.HDUList([fits.PrimaryHDU(), head, objects]).writeto(zoo / "a.fits")
    for settings in ([], ["data.hdu=2"]):
        assert_are_the_cutouts(load(zoo / "a.fits", *settings))


def test_nulls_in_an_ascii_fits_table_are_no_class_and_no_number(zoo):
    columns = [
        fits.Column("name", "A6", array=IDS, ascii=True),
        fits.Column("label", "I4", array=np.where(np.arange(COUNT) == 5, -99, CODES + 1), ascii=True, null="-99"),
    ]
    fits.TableHDU.from_columns(columns).writeto(zoo / "a.fits")
    data = load(zoo / "a.fits")
    assert data.task.classes == ["1", "2"] and list(data.split.skipped) == [5]
    assert list(load(zoo / "a.fits", "data.target=label").split.skipped) == [5]


def test_a_stack_from_matlab(tmp_path):
    with h5py.File(tmp_path / "row.h5", "w") as file:
        file.update(images=CUBES, labels=CODES[None].astype(float))
    assert load(tmp_path / "row.h5").truth.tolist() == CODES.tolist()
    with h5py.File(tmp_path / "last.h5", "w") as file:
        file.update(images=np.zeros((24, 24, 40)), labels=np.arange(40) % 2)
    with pytest.raises(UserError, match="40 labels.*first axis.*has 24"):
        load(tmp_path / "last.h5")


def test_classes_are_not_taken_for_ids_and_doubt_names_the_setting(tmp_path):
    for row, cube in enumerate(CUBES):
        save(tmp_path / f"g/{row}.npy", cube)
    path = write_csv(tmp_path / "a.csv", [("kind", "n"), *zip(CODES, range(COUNT), strict=True)])
    assert_are_the_cutouts(load(path))
    twice = write_csv(tmp_path / "b.csv", [("label", "n", "rank"), *((CODES[n], n, 11 - n) for n in range(COUNT))])
    with pytest.raises(UserError, match="with data.image"):
        load(twice)
    save(tmp_path / "r/3.npy", CUBES[0])
    with pytest.raises(UserError, match=r"3 may be any of .*data.root"):
        load(path)
    assert_are_the_cutouts(load(path, f"data.root={tmp_path / 'g'}"))


def test_a_missing_file_is_named_by_its_line_and_groups_stay_together(zoo):
    path = catalogue(zoo, label=CODES, field=np.arange(COUNT) // 2)
    split = load(path, "data.group=field").split
    assert len(split.test) and not set(split.test // 2) & set(split.train // 2)
    (zoo / f"images/{IDS[4]}.png").unlink()
    with pytest.raises(UserError, match=f"line 6: .*{IDS[4]} does not exist"):
        load(path)
    assert list(load(path, "data.on_bad=skip").split.skipped) == [4]


def test_pictures_in_class_folders_and_previews_beside_arrays(tmp_path):
    greys = (CUBES[..., 0] // 100).astype(np.uint8)
    for row, grey in enumerate(greys):
        (folder := tmp_path / f"sky/{row // 6}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey).convert("RGB" if row == 2 else "L").save(folder / f"{row:02}.{'jpg' if row else 'png'}")
    decoded = [np.asarray(Image.open(path).convert("L"))[..., None] for path in sorted(tmp_path.glob("sky/*/*"))]
    np.testing.assert_allclose(load(tmp_path / "sky").rows.inputs.pixels, expected(decoded), atol=0.02)
    for row, cube in enumerate(CUBES):
        save(tmp_path / f"sky/{row // 6}/{row:02}.npy", cube)
    np.testing.assert_array_equal(load(tmp_path / "sky").rows.inputs.pixels, expected())


def test_each_kind_of_stack(tmp_path):
    first = CUBES.transpose(0, 3, 1, 2)
    np.savez_compressed(tmp_path / "a.npz", x=first, mask=first * 0, y=np.eye(2)[CODES], ids=np.array(IDS, object))
    save(tmp_path / "b/x_train.npy", np.asfortranarray(CUBES))
    save(tmp_path / "b/y_train.npy", CODES[:, None])
    save(tmp_path / "b/y_test.npy", 1 - CODES)
    save(tmp_path / "c/galaxies.npy", first.astype(">f4"))
    write_csv(tmp_path / "c/labels.csv", [("name", "class"), *zip(IDS, CODES, strict=True)])
    save_h5(tmp_path / "d.h5", images=CUBES, ans=CODES.astype(np.uint8), redshift=np.linspace(0, 1, COUNT))
    for name in ("a.npz", "b/x_train.npy", "c/galaxies.npy", "d.h5"):
        assert_are_the_cutouts(load(tmp_path / name))
    np.testing.assert_array_equal(load(tmp_path / "d.h5", "data.target=redshift").truth, np.linspace(0, 1, COUNT))

    np.savez(tmp_path / "e.npz", images=np.asfortranarray(CUBES), kind=CODES, spectra=np.ones((COUNT, 4000)))
    assert_are_the_cutouts(load(tmp_path / "e.npz"))

    save(tmp_path / "b/x_test.npy", CUBES[:, 1:])
    data = load(tmp_path / "b/x_train.npy", "data.on_bad=skip", test=tmp_path / "b/x_test.npy")
    assert data.truth.tolist() == [*CODES, *1 - CODES]


def test_a_folder_of_stacks_is_a_given_split(tmp_path):
    for name, rows in {"train": slice(6), "val": slice(6, 8), "test": slice(8, 12)}.items():
        save(tmp_path / f"stacks/x_{name}.npy", CUBES[rows]), save(tmp_path / f"stacks/y_{name}.npy", CODES[rows])
    data = load(tmp_path / "stacks")
    assert_are_the_cutouts(data)
    assert data.split.validation.tolist() == [6, 7] and data.split.test.tolist() == [8, 9, 10, 11]
    (tmp_path / "stacks/y_test.npy").unlink()  # which leaves that stack for predict
    assert len(load(tmp_path / "stacks").rows.names) == 8


def test_the_test_array_of_a_keras_file_is_named_and_can_be_evaluated(tmp_path, capsys):
    np.savez(path := tmp_path / "set.npz", x_train=CUBES[:8], y_train=CODES[:8], x_test=CUBES[8:], y_test=CODES[8:])
    model = trainbook.train(RECIPE, path, *TINY, "data.image=x_train", "data.label=y_train", out=tmp_path / "run")
    assert "set.npz: x_test." in capsys.readouterr().out
    scored = model.evaluate(path, "data.image=x_test", "data.label=y_test")
    assert (scored["rows"]["test"], scored["trained_on"]) == (4, 0)


def test_a_stack_never_gets_the_wrong_labels(tmp_path):
    stack, _ = save(tmp_path / "test_images.npy", CUBES), save(tmp_path / "train_labels.npy", CODES)
    with pytest.raises(UserError, match="data.catalogue"):
        load(stack)
    assert_are_the_cutouts(load(stack, f"data.catalogue={tmp_path / 'train_labels.npy'}"))
    save(tmp_path / "test_labels.npy", CODES[1:])
    with pytest.raises(UserError, match="12 images .* 11 rows"):
        load(stack)
    save(tmp_path / "test_labels.npy", CODES)
    with pytest.raises(UserError, match="no column 'z'"):
        load(stack, "data.target=z")
    save(tmp_path / "test_z.npy", np.arange(COUNT) / 8)
    assert load(stack, "data.target=z").truth.tolist() == (np.arange(COUNT) / 8).tolist()


def test_a_table_in_another_order_than_its_stack_is_refused(tmp_path):
    stack = save_h5(tmp_path / "images.h5", images=CUBES, ids=np.array(IDS, "S"))
    for name, ids in (("objid", IDS), ("index", range(COUNT))):
        rows = list(zip(ids, CODES, strict=True))
        write_csv(tmp_path / "labels.csv", [(name, "label"), *rows])
        assert_are_the_cutouts(load(stack))
        write_csv(tmp_path / "labels.csv", [(name, "label"), *sorted(rows, key=lambda row: row[1])])
        with pytest.raises(UserError, match="in another order"):
            load(stack)


def test_a_bad_stack_is_named_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", images=CUBES, labels=CODES.astype(object))
    np.savez(tmp_path / "b.npz", g=CUBES, r=CUBES, labels=CODES)
    save(tmp_path / "labels.npy", CODES)
    for path in (save(tmp_path / "c.npy", CUBES), save_h5(tmp_path / "d.h5", images=CUBES)):
        path.write_bytes(path.read_bytes()[:-3000])
    messages = {"a.npz": "pickled", "b.npz": "data.image", "c.npy": "cut short", "d.h5": "cut short"}
    for name, message in messages.items():
        with pytest.raises(UserError, match=message):
            load(tmp_path / name)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_a_stack_is_read_in_little_memory(tmp_path, name):
    images, path = np.ones((400, 64, 64), np.float32), tmp_path / name
    {".npy": lambda path, x: np.save(path, x), ".npz": np.savez_compressed, ".h5": save_h5}[path.suffix](path, x=images)
    tracemalloc.start()
    total = sum(image.sum() for image in Stack(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == images.size and peak < images.nbytes / 10


def write_units(path, *units):
    """Each unit is a name, its pixels, and perhaps a header."""
    path.parent.mkdir(exist_ok=True)
    images = [fits.ImageHDU(pixels, fits.Header(*header), name) for name, pixels, *header in units]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("names", "read"),
    [
        ("G R Z", [0, 1, 2]),
        ("SCI_G IVAR_G SCI_R IVAR_R", [0, 2]),
        ("HSC-G G_MASK HSC-I PSF", [0, 2]),
        ("F606W F814W WHT", [0, 1]),
        ("BAND_1 BAND_2", [0, 1]),
        ("IMAGE MASK VARIANCE", [0]),
        ("WEIGHT SCI ERR DQ VAR_POISSON", [1]),
        ("SCI SCI", None),
        ("SCI MODEL", None),
        ("G R EXTRA", None),
        ("G G_MODEL", None),
        ("CHIP1 CHIP2", None),
        ("MASK VAR", None),
    ],
)
def test_only_units_that_say_so_are_bands(tmp_path, names, read):
    path = write_units(tmp_path / "a.fits", *((name, np.full((4, 4), n)) for n, name in enumerate(names.split())))
    assert read_array(path, "2,1")[:, 0, 0].tolist() == [1, 0]
    assert read_array(path, None)[:, 0, 0].tolist() == [0]  # as runs of earlier versions did
    if read:
        assert read_array(path)[:, 0, 0].tolist() == read
    else:
        with pytest.raises(ValueError, match="several images.*data.hdu"):
            read_array(path)


def test_bands_go_by_name_whatever_their_order(tmp_path):
    for row, cube in enumerate(CUBES):
        units = [("SCI", cube[..., band], {"FILTER": name}) for band, name in enumerate("gri")]
        units = [("VAR", cube[..., 0] * 0, {"FILTER": "g"}), *(units[::-1] if row == 3 else units)]
        write_units(tmp_path / f"units/{IDS[row]}.fits.gz", *units)
    assert_are_the_cutouts(load(catalogue(tmp_path, label=CODES)))


def test_only_fits_and_hdf5_need_the_extra(zoo, monkeypatch):
    stack, image = save_h5(zoo / "a.h5", images=CUBES, ans=CODES), write_units(zoo / "a.fits", ("SCI", source(2)))
    for name in ("h5py", "astropy.io"):
        monkeypatch.setitem(sys.modules, name, None)
    assert_are_the_cutouts(load(catalogue(zoo, label=CODES)))
    for read, path in ((load, stack), (read_array, image)):
        with pytest.raises(UserError, match="extra fits"):
            read(path)


def test_numbers_and_classes_are_never_confused(zoo, capfd):
    redshifts = np.linspace(0.05, 0.6, COUNT).round(3)
    path = catalogue(zoo, label=CODES, z=redshifts, kind=np.array(["disc", "round"])[CODES])
    assert load(path).task.classes == ["0", "1"]
    with pytest.raises(UserError, match="set data.target=z"):
        load(path, "data.label=z")
    with pytest.raises(UserError, match="use data.label"):
        load(path, "data.target=kind")
    assert load(path, "data.target=z").truth.tolist() == redshifts.tolist()
    assert load(path, "data.target=z,label").truth.tolist() == np.column_stack([redshifts, CODES]).tolist()
    capfd.readouterr()
    assert load(path, "data.target=label").task.outputs == 1 and "use data.label" in capfd.readouterr().out


@pytest.mark.parametrize("setting", ["data.target=z", "data.label=kind"])
def test_a_sentinel_stops_the_run_until_it_is_declared(zoo, setting):
    is_known = np.arange(COUNT) != 5
    path = catalogue(zoo, z=np.where(is_known, np.linspace(0, 1, COUNT), -99), kind=np.where(is_known, CODES, -99))
    with pytest.raises(UserError, match="data.missing=-99"):
        load(path, setting)
    assert list(load(path, setting, "data.missing=-99").split.skipped) == [5]


def test_a_model_predicts_and_evaluates_every_form(zoo):
    path, stack = catalogue(zoo, label=CODES), save_h5(zoo / "a.h5", pixels=CUBES, ans=CODES)
    model = trainbook.train(RECIPE, stack, *TINY, "data.image=pixels", "data.rotate=true", out=zoo / "run")
    answers = model.predict(CUBES).filter(like="p_").to_numpy()
    assert np.ptp(answers[:, 0]) > 1e-3
    for form in (path, stack, zoo / "images", save(zoo / "stack.npy", CUBES)):
        np.testing.assert_allclose(model.predict(form).filter(like="p_"), answers, atol=1e-6)
    assert model.predict(save(zoo / "one.npy", CUBES[0])).input.tolist() == ["one.npy"]
    assert model.predict(pd.read_csv(path), f"data.root={zoo}", keep="GalaxyID").GalaxyID.tolist() == IDS
    for number, form in enumerate((path, stack)):
        with pytest.warns(UserWarning, match="was trained on"):
            scores = model.evaluate(form, out=zoo / f"scored{number}")
        assert scores["test"]["accuracy"] == np.mean(answers.argmax(axis=1) == CODES)
        np.testing.assert_allclose(chances(read_csv(zoo / f"scored{number}/predictions.csv")), answers, atol=1e-6)


def test_it_learns_a_number_and_exports_it(cli, train, tmp_path):
    widths = np.random.default_rng(0).uniform(1.5, 6, 100)
    images = np.array([source(width, seed) for seed, width in enumerate(widths)])
    stack, _ = save(tmp_path / "images.npy", images), save(tmp_path / "width.npy", 1000 * widths)
    run = train(stack, "data.target=width", "train.epochs=12", "train.lr=0.01", "baseline.classical=true")
    model, rows = trainbook.load(run), read_csv(run / "predictions.csv")
    tested = column(rows, "input").astype(int) - 1
    assert column(rows, "truth").tolist() == (1000 * widths[tested]).tolist()
    assert model.metrics["test"]["r2"] > 0.8 and model.metrics["baselines"]["classical"]["r2"] > 0.5
    assert "RMSE" in (run / "report.html").read_text(encoding="utf-8")
    predictions = model.predict(stack).prediction.to_numpy()
    np.testing.assert_allclose(predictions[tested], column(rows, "prediction"), rtol=1e-5)
    with pytest.warns(UserWarning, match="was trained on"):
        assert model.evaluate(stack)["test"]["mae"] == pytest.approx(np.abs(predictions - 1000 * widths).mean())
    answer, described = exported(cli, run)
    inputs = [module("cutouts").prepare(image[None], (24, 24), noise=described["noise"]) for image in images[:5]]
    np.testing.assert_allclose(answer(np.array(inputs, np.float16)), predictions[:5], rtol=1e-4)
    assert "data.target" in cli("run", RECIPE, "--data", stack, "--init", run, status=2).err


def test_rotation_is_kept_from_erasing_an_angle(tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:24, :24] - 11.5
    angles, lengths = rng.uniform(0, np.pi, (100, 1, 1)), rng.uniform(4, 9, (100, 1, 1))
    along, across = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    images = 30 * np.exp(-((along / lengths) ** 2) - (across / 2) ** 2) + rng.normal(size=along.shape)
    np.savez(tmp_path / "a.npz", images=images, angle=angles.ravel(), length=lengths.ravel())
    for target, rotates in (("angle", False), ("length", True)):
        assert load_with_defaults(tmp_path / "a.npz", f"data.target={target}").spec.reading.rotate == rotates


def test_saved_batch_norm_statistics_are_those_of_the_saved_weights(train, folders):
    import torch
    from safetensors.torch import load_file

    run = train(folders, "data.rotate=false", "train.epochs=1", "train.batch_size=64", "precision=fp32")
    weights, data = load_file(run / "model.safetensors"), load(folders)
    cutouts = torch.tensor(data.rows.inputs.pixels[data.split.train]).float()
    features = torch.conv2d(cutouts, weights["0.weight"], stride=2, padding=2)
    np.testing.assert_allclose(weights["1.running_var"], features.var((0, 2, 3)), rtol=1e-3)


def test_a_missing_file_does_not_cost_the_colour_pictures_among_grey_ones(zoo):
    for name, cube in zip(IDS[2:], CUBES[2:], strict=True):
        (zoo / f"images/{name}.png").write_bytes(imagecodecs.png_encode(cube[:, :, 0].copy()))
    (zoo / f"images/{IDS[-1]}.png").unlink()
    data = load(catalogue(zoo, label=CODES), "data.on_bad=skip")
    assert list(data.rows.unusable) == [COUNT - 1]


def test_a_number_in_the_labels_name_does_not_give_a_part_the_labels_of_the_whole(tmp_path):
    np.save(tmp_path / "x_1.npy", CUBES)
    pd.DataFrame({"class1": CODES}).to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(UserError, match="no file with a matching name"):
        load(tmp_path / "x_1.npy", "data.label=class1")
