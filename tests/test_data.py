"""Data as users keep it. Unless a test says otherwise, each form holds the same 12 labelled pictures."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, Subset, SubsetRandomSampler, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

import mutfuzz
from mutfuzz.diagnose.labels import LabelRange
from mutfuzz.inputs.data import open_data
from mutfuzz.inputs.samples import Wanted
from mutfuzz.inputs.source import DataSource
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import Lambda, real_defect

CLASSES = ["ant", "bee", "cat"]
STEPS = [transforms.Resize(16), transforms.ToTensor(), transforms.Normalize(DataSource.mean, DataSource.std)]
IMAGE = Wanted(1, shapes=[(1, 3, 16, 16)])
X, Y = torch.arange(12.0 * 48).reshape(12, 3, 4, 4), torch.arange(12) % 3
SMALL = Wanted(1, shapes=[(1, 3, 4, 4)])
FAST = {"route": "onnx", "opt": 0}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def classifier():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return net.eval(), (torch.randn(1, 3, 16, 16),)


def folder(name="data", suffix=".png", convert=lambda pixels: pixels, classes=CLASSES, **options):
    for i in range(12):
        Path(name, classes[i % 3]).mkdir(parents=True, exist_ok=True)
        pixels = np.full((20, 20), 10 + 20 * i, np.uint8)
        Image.fromarray(convert(pixels)).save(Path(name, classes[i % 3], f"{i}{suffix}"), **options)
    return Path(name)


def saved(content):
    torch.save(content, "data")


def read(wanted=IMAGE, path="data"):
    """Five at a time, which fits no batch size in these tests."""
    data = open_data(DataSource(path), wanted, trust=True)
    parts = [part for start in range(0, 40, 5) if (part := data.read(start, start + 5))]
    inputs = [torch.cat(column) for column in zip(*(part.inputs for part in parts), strict=True)]
    labels = None if parts[0].labels is None else torch.cat([part.labels for part in parts]).tolist()
    return inputs, labels, " ".join(data.notes)


def linked_class():
    (folder() / "bee").rename("bees")
    Path("data/bee").symlink_to(Path("bees").resolve())


def image_folder():
    return ImageFolder(folder("plain").resolve(), transforms.Compose(STEPS))


def tensors():
    images = image_folder()
    return TensorDataset(torch.stack([x for x, _ in images]), torch.tensor(images.targets))


USERS = {
    "plain": folder,
    "sixteen_bit": lambda: folder(convert=lambda pixels: pixels.astype(np.uint16) * 257),
    "float_tiff": lambda: folder(suffix=".tif", convert=lambda pixels: pixels.astype(np.float32) / 255),
    "linked_class": linked_class,
    "stray_file": lambda: shutil.copy(folder() / "ant/0.png", "data/preview.png"),
    "split": lambda: (folder("data/train"), folder("data/val")),
    "jfif": lambda: folder(suffix=".jfif", format="JPEG", quality=100),
    "image_folder": lambda: saved(image_folder()),
    "subset": lambda: saved(Subset(tensors(), range(12))),
    "loader": lambda: saved(DataLoader(tensors(), batch_size=4)),
}


@pytest.mark.parametrize("form", USERS)
def test_every_form_gives_the_same_accuracy(form, warm):
    USERS[form]()
    accuracy = mutfuzz.check(classifier(), data="data", trust_pickle=True, **FAST).results[0].accuracy
    assert (accuracy.samples, accuracy.reference_top1, accuracy.labels_from_one) == (12, 5 / 12, False)


def with_files(*names):
    for name in names:
        (folder() / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy("data/ant/0.png", Path("data", name))


@pytest.mark.parametrize(
    ("write", "note"),
    [
        (USERS["sixteen_bit"], "divided by 65535"),
        (USERS["float_tiff"], ""),
        (USERS["stray_file"], "no class folder: data/preview.png"),
        (lambda: folder(suffix=".pgm", convert=lambda pixels: pixels.astype(np.uint16) * 257), "divided by 65535"),
        (lambda: folder(suffix=".JPEG", quality=100), ""),
        (lambda: with_files(".ipynb_checkpoints/0.png", "__MACOSX/ant/0.png", "ant/._0.png", "ant/Thumbs.db"), ""),
        (lambda: with_files("annotations/0.xml", "labels.csv"), "not images: data/annotations/0.xml and 1 more"),
        (lambda: folder("data/unpacked"), "data/unpacked were used"),
        (lambda: (folder("data/Train", classes="xyz"), folder("data/Validation")), "data/Validation were used"),
        (lambda: (folder("data/seg_train/a", classes="xyz"), folder("data/seg_test/a")), "data/seg_test/a were used"),
        (lambda: (folder("data/train"), folder("data/val"), folder("data/test", classes="...")), "data/val were"),
        (lambda: folder(classes=["bus", "test_tube", "train"]), ""),
        (lambda: saved(ImageFolder(folder("bare"))), ""),
    ],
)
def test_a_folder_gives_what_torchvision_gives_for_a_clean_one(write, note):
    write()
    (images,), labels, notes = read()
    expected = tensors().tensors
    torch.testing.assert_close(images, expected[0])
    assert labels == expected[1].tolist()
    assert note in notes if note else not notes


def test_labels_of_flat_numbered_and_empty_folders():
    folder("flat", classes="...")
    assert (len(read(path="flat")[0][0]), read(path="flat")[1]) == (12, None)
    folder("numbered", classes=["2", "10", "7"])
    assert set(read(path="numbered")[1]) == {2, 7, 10}
    (folder() / "bat").mkdir()
    _, labels, notes = read()
    assert (set(labels), "data/bat" in notes) == ({0, 2, 3}, True)


def test_a_photo_is_turned_as_its_exif_says():
    upright = Image.fromarray(np.arange(600, dtype=np.uint8).reshape(20, 30))
    exif = Image.Exif()
    exif[0x0112] = 6
    Path("data").mkdir()
    upright.save("data/a.png")
    upright.rotate(90, expand=True).save("data/b.png", exif=exif)
    assert torch.equal(*read()[0][0])


class Stream(IterableDataset):
    def __iter__(self):
        return ((x.numpy(), int(y)) for x, y in zip(X, Y, strict=True))


class Once(IterableDataset):
    def __init__(self):
        self.rows = iter(list(zip(X, Y, strict=True)))

    def __iter__(self):
        return self.rows


class Doubling(DataLoader):
    def __iter__(self):
        return ((2 * x, y) for x, y in super().__iter__())


def as_dict(rows):
    return {"pixel_values": torch.stack([x for x, _ in rows]), "labels": torch.stack([y for _, y in rows])}


PAIRS = TensorDataset(X, Y)


@pytest.mark.parametrize(
    "content",
    [
        Stream(),
        DataLoader(Stream(), batch_size=7, drop_last=True),
        DataLoader(PAIRS, batch_size=7, shuffle=True, drop_last=True, num_workers=2),
        DataLoader(PAIRS, batch_size=7, collate_fn=as_dict, shuffle=True),
        DataLoader(PAIRS, batch_size=None),
        DataLoader(PAIRS, batch_sampler=[range(3), range(3, 12)]),
        DataLoader(PAIRS + PAIRS, batch_size=3, sampler=SubsetRandomSampler(range(12, 24))),
        Doubling(TensorDataset(X / 2, Y), batch_size=3),
        list(DataLoader(PAIRS, batch_size=3)),
        list(DataLoader(PAIRS, batch_size=1)),
        [{"id": i, "image": x.tolist(), "label": int(y), "file": "a.png"} for i, (x, y) in enumerate(PAIRS)],
        [(x, torch.eye(3)[y], "a.png") for x, y in PAIRS],
        {"train": Subset(PAIRS, [0]), "val": Subset(PAIRS, range(12))},
    ],
)
@pytest.mark.parametrize("wanted", [SMALL, Wanted(1)], ids=["shaped", "shapeless"])
def test_any_data_set_or_loader_gives_each_sample_once(content, wanted):
    saved(content)
    (images,), labels, _ = read(wanted)
    assert (torch.equal(images, X), labels) == (True, Y.tolist())


@pytest.mark.parametrize("wrap", [lambda data: data, DataLoader])
def test_python_takes_a_data_set_itself_also_one_that_allows_a_single_pass(wrap, warm):
    result = mutfuzz.check(classifier()[0], data=wrap(Once()), route="onnx", opt=[0, 1])
    assert [r.accuracy.samples for r in result.results] == [12, 12]


def test_the_keys_of_a_batch_are_matched_to_the_models_inputs():
    ids = torch.arange(60).reshape(12, 5)
    rows = [{"attention_mask": x % 2, "token_type_ids": x * 0, "input_ids": x, "labels": x} for x in ids]
    wanted = Wanted(2, ["input_ids", "attention_mask"], [(1, 5), (1, 5)])
    saved(DataLoader(rows, batch_size=4))
    inputs, labels, notes = read(wanted)
    torch.testing.assert_close(inputs, [ids, ids % 2])
    assert (labels, "no accuracy" in notes) == (None, True)
    with pytest.raises(MutfuzzError, match="takes position_ids, but the data has only attention_mask"):
        read(Wanted(2, ["input_ids", "position_ids"]))


def test_a_function_is_read_lazily_and_gives_the_same_random_samples_every_time():
    Path("mine.py").write_text(
        "import itertools, random, numpy, torch\n"
        "def endless():\n"
        "    for i in itertools.count():\n"
        "        yield torch.rand(3, 4, 4) + random.random() + numpy.random.rand(), i\n"
    )
    data = open_data(DataSource("mine.py:endless"), SMALL, False)
    later, first, again = data.read(20, 24), data.read(0, 4), data.read(20, 24)
    assert (later.labels.tolist(), first.labels.tolist()) == ([20, 21, 22, 23], [0, 1, 2, 3])
    assert torch.equal(later.inputs[0], again.inputs[0])
    assert len(later.inputs[0][:, 0, 0, 0].unique()) == 4


def test_check_streams_the_loader_of_a_function(cli, warm):
    torch.save(tensors().tensors, "tensors.pt")
    torch.save(classifier()[0], "model.pt")
    Path("mine.py").write_text(
        "import torch\ndef data():\n    yield from zip(*(x.split(5) for x in torch.load('tensors.pt')))"
    )
    run = cli("check", "model.pt", "--data", "mine.py", "--route", "onnx", "--opt", 0, "--opt", 1, "--json")
    assert [(r["accuracy"]["samples"], r["accuracy"]["top1"]) for r in run.json["results"]] == [(12, 5 / 12)] * 2
    assert "would overwrite" in cli("check", "model.pt", "--data", "mine.py:data", "--save", "mine.py").err


def moved_away():
    saved(image_folder())
    shutil.rmtree("plain")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (
            lambda: folder(suffix=".tif", convert=lambda pixels: pixels.astype(np.float32)),
            r"0\.tif: .* not within 0\.\.1",
        ),
        (lambda: (folder() / "ant/again").symlink_to(".."), "ant/again: this link leads back"),
        (lambda: (folder() / "bat").symlink_to("unmounted"), "bat: the link is broken"),
        (moved_away, "data: sample 0 cannot be read: FileNotFoundError"),
        (lambda: saved([(x[:, :i], 0) for i, x in enumerate(X, 1)]), r"sample 1 has \(3, 2, 4\)"),
        (lambda: saved((DataLoader(PAIRS), DataLoader(PAIRS))), "give only the one"),
        (lambda: saved(nn.ReLU()), "found ReLU"),
    ],
)
def test_data_that_cannot_be_used_is_refused_with_the_cause(write, cause):
    write()
    with pytest.raises(MutfuzzError, match=cause):
        read()


@pytest.mark.parametrize(
    ("content", "cause"), [(Subset(PAIRS, []), "is empty"), ([(X[0], 0)] * 8 + [(X[0, :, :2], 0)], "sample 8 has")]
)
def test_an_empty_data_set_and_a_later_batch_of_another_shape(content, cause, warm):
    saved(content)
    with pytest.raises(MutfuzzError, match=cause):
        mutfuzz.check(classifier()[0], data="data", trust_pickle=True, **FAST)


def test_labels_that_start_at_one_get_a_hint(warm):
    folder(classes="123")
    assert "labels seem to start at 1" in mutfuzz.check(classifier(), data="data", **FAST).diagnosis.text


@pytest.mark.parametrize(
    ("labels", "predictions", "expected"),
    [
        ([1, 2, 3], [0, 1, 2], True),
        ([1, 2, 3], [1, 2, 3], False),
        ([0, 2, 3], [0, 1, 2], False),
        ([1, 1], [0, 0], False),
    ],
)
def test_labels_of_a_few_classes_start_at_one_if_the_predictions_say_so(labels, predictions, expected):
    seen = LabelRange()
    seen.add(torch.tensor(labels), torch.tensor(predictions))
    assert seen.start_at_one(1000) == expected


@real_defect
def test_the_next_command_keeps_the_preprocessing(warm):
    folder("my data")
    flags = {"batch_size": 2, "resize": 8, "mean": [-0.5], "std": [0.5, 0.25, 1.0]}
    result = mutfuzz.check(Lambda(nn.functional.selu), data="my data", route="export", opt=0, **flags)
    expected = "--data 'my data' --batch-size 2 --resize 8 --mean -0.5 --std 0.5,0.25,1.0"
    assert shlex.split(result.diagnosis.next)[3:13] == shlex.split(expected)
