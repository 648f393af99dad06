"""Users' files: the forms that are read, and the errors for those that are not."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

import mutfuzz
from mutfuzz.inputs import files
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model import limits
from tests.helpers import Lambda

torch.manual_seed(0)
NET = nn.Sequential(nn.Conv2d(3, 7, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(7)).eval()
IMAGES = torch.randn(10, 3, 6, 6)
LABELS = NET(IMAGES).argmax(1)
FAST = ("--route", "onnx", "--opt", 0)


def saved(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def written(write, *args, **kwargs):
    buffer = io.BytesIO()
    write(buffer, *args, **kwargs)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "top1"),
    [
        (saved(IMAGES), None),
        (saved(list(IMAGES)), None),
        (saved((IMAGES, LABELS)), 1),
        (saved([IMAGES, nn.functional.one_hot(LABELS, 7).float()]), 1),
        (saved([(x, int(y)) for x, y in zip(IMAGES, LABELS, strict=True)]), 1),
        (saved(TensorDataset(IMAGES, LABELS)), 1),
        (saved({"pixel_values": IMAGES, "labels": LABELS}), 1),
        (written(np.save, IMAGES.double().numpy()), None),
        (written(np.savez, x_test=IMAGES.permute(0, 2, 3, 1).numpy(), y_test=LABELS[:, None].numpy()), 1),
    ],
    ids=["tensor", "samples", "pair", "one-hot", "rows", "dataset", "dict", "npy", "npz channels-last"],
)
def test_data_forms_with_a_short_last_batch(data, top1, cli, warm):
    Path("data").write_bytes(data)
    torch.save(NET, "model.pt")
    accuracy = cli("check", "model.pt", "--data", "data", *FAST, "--json").json["results"][0]["accuracy"]
    assert (accuracy["samples"], accuracy["top1"], accuracy["reference_top1"], accuracy["disagreements"]) == (
        10,
        top1,
        top1,
        0,
    )


def test_a_folder_of_images_by_class(cli, warm):
    for name, colour in (("blue", (0, 0, 250)), ("red", (250, 0, 0))):
        Path("images", name).mkdir(parents=True)
        for i in range(3):
            Image.new("RGB", (20 + i, 30), colour).save(f"images/{name}/{i}.png")
    model = Lambda(lambda x: x.mean((2, 3))[:, [2, 0]])
    result = mutfuzz.check(model, data="images", resize=8, mean=[0.5], std=[0.5], route="onnx", opt=0)
    assert (result.results[0].accuracy.samples, result.results[0].accuracy.top1) == (6, 1)
    Path("images/red/1.png").write_text("not a picture")
    with pytest.raises(mutfuzz.MutfuzzError, match=r"red/1\.png: not a readable image"):
        mutfuzz.check(model, data="images", resize=8)


def test_onnx_with_two_inputs_a_symbolic_batch_and_external_data(cli, warm):
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = NET

        def forward(self, a, b):
            return self.net(a) - b

    axes = {"a": {0: "n"}, "b": {0: "n"}}
    torch.onnx.export(
        Two().eval(), (IMAGES, NET(IMAGES)), "m.onnx", dynamo=False, input_names=["a", "b"], dynamic_axes=axes
    )
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    np.savez("data.npz", b=np.zeros((10, 7), "float32"), a=IMAGES.numpy(), labels=LABELS.numpy())
    assert cli("check", "m.onnx", "--data", "data.npz", *FAST, "--json").json["results"][0]["accuracy"]["top1"] == 1
    Path("weights").unlink()
    with pytest.raises(mutfuzz.MutfuzzError, match=r"m\.onnx: its external data"):
        load(ModelSource("m.onnx"))


def test_training_mode_and_data_parallel_are_handled_with_a_note(cli, warm):
    torch.save(nn.DataParallel(nn.Sequential(nn.Conv2d(3, 2, 1), nn.Dropout())), "model.pt")
    run = cli("check", "model.pt", "--shape", "1,3,4,4", *FAST)
    assert run.status == 0
    assert "DataParallel" in run.out
    assert "training mode" in run.out


def test_a_traced_archive_gives_its_own_input(tmp_path):
    torch.jit.trace(NET, IMAGES[:2].clone()).save(tmp_path / "traced.pt")
    assert [x.shape for x in load(ModelSource(str(tmp_path / "traced.pt"))).inputs] == [(2, 3, 6, 6)]


def test_a_timm_pickle_loads_without_trust(tmp_path):
    torch.save(timm.create_model("deit_tiny_patch16_224", depth=1, img_size=16), tmp_path / "deit.pt")
    assert type(load(ModelSource(str(tmp_path / "deit.pt"), shapes=((1, 3, 16, 16),))).net).__name__.startswith(
        "Vision"
    )


def test_a_file_saved_on_a_gpu_loads(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(NET, tmp_path / "gpu.pt")
    assert b"cuda:0" in (tmp_path / "gpu.pt").read_bytes()
    subject = load(ModelSource(str(tmp_path / "gpu.pt"), shapes=((1, 3, 6, 6),)))
    assert torch.equal(subject.net(IMAGES), NET(IMAGES))


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran").resolve(),)


def with_entry(archive, suffix, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, content if name.endswith(suffix) else old.read(name))
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["pickle", "pt2"])
def test_a_strangers_code_runs_only_with_trust(form, cli, warm):
    content = saved(Touch())
    if form == "pt2":
        program = written(lambda file: torch.export.save(torch.export.export(NET, (IMAGES,)), file))
        content = with_entry(program, "sample_inputs/model.pt", content)
    Path("model").write_bytes(content)
    run = cli("check", "model")
    assert (run.status, "--trust-pickle" in run.err, Path("ran").exists()) == (2, True, False)
    cli("check", "model", "--trust-pickle", *FAST)
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (b"", (), "empty"),
        (saved(NET)[:900], (), "truncated"),
        (written(lambda f: torch.onnx.export(NET, (IMAGES,), f, dynamo=False))[:500], (), "truncated"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", (), "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", (), "Git LFS pointer"),
        (saved(NET.state_dict()), (), "state_dict"),
        (saved({"format": "mutfuzz-model", "version": 99}), (), "upgrade"),
        (saved(NET), (), "--shape"),
        (saved(NET), ("--shape", "1,5,6,6"), "wrong shape"),
        (with_entry(saved(NET), "data.pkl", b"\x80\x02cmodels\nNet\n."), (), "models.Net"),
        (with_entry(saved(NET), "data.pkl", b"\x80\x02cmodels\nNet\n."), ("--trust-pickle",), "missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_gets_one_message(content, flags, cause, cli, warm):
    Path("bad.pt").write_bytes(content)
    run = cli("check", "bad.pt", *flags)
    message = run.err.splitlines()[-1]
    assert (run.status, run.out) == (2, "")
    assert message.startswith("mutfuzz: bad.pt: ")
    assert cause in message
    assert "Traceback" not in run.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [(torch.ones(4, 5, 6, 6), "wrong shape"), ((IMAGES, LABELS[:3]), "same number"), (["a", "b"], "numbers")],
)
def test_bad_data_gets_one_message(content, cause, cli, warm):
    torch.save(NET, "model.pt")
    torch.save(content, "data.pt")
    run = cli("check", "model.pt", "--data", "data.pt")
    assert run.status == 2
    assert run.err.splitlines()[-1].startswith("mutfuzz: data.pt: ")
    assert cause in run.err


def test_limits(tmp_path, monkeypatch):
    torch.save(NET, tmp_path / "model.pt")
    with pytest.raises(mutfuzz.MutfuzzError, match="elements"):
        load(ModelSource(str(tmp_path / "model.pt"), shapes=((1, 3, 10**5, 10**5),)))
    for module, limit in ((limits, "MAX_NODES"), (files, "MAX_FILE_BYTES")):
        monkeypatch.setattr(module, limit, 2)
        with pytest.raises(mutfuzz.MutfuzzError, match=r"model\.pt: .* past the limit"):
            load(ModelSource(str(tmp_path / "model.pt"), shapes=((1, 3, 6, 6),)))
